#pragma once

#include <array>
#include <utility>

#include "common/memory_pool.h"

namespace ptrnet::tsp {

// A graph of maximum degree 2: each node's neighbours, unordered, padded with -1.
using Links = Vector<std::array<int, 2>>;

// Branch-free, because the innermost loop of the search calls it.
inline bool has_link(const Links& links, int a, int b) {
  return (links[a][0] == b) | (links[a][1] == b);
}

// Both nodes must have degree below 2. Entry 0 is filled first.
inline void add_link(Links& links, int a, int b) {
  links[a][links[a][0] >= 0] = b;
  links[b][links[b][0] >= 0] = a;
}

// Appends to `nodes` the path that has `first` as an endpoint, or the cycle through `first`.
inline void append_linked_nodes(const Links& links, int first, Vector<int>& nodes) {
  int node = first;
  int previous = links[first][1];
  do {
    nodes.push_back(node);
    previous = std::exchange(node, links[node][0] ^ links[node][1] ^ previous);
  } while (node != first && node >= 0);
}

}  // namespace ptrnet::tsp
