// Partition crossover: the symmetric difference of two tours splits into connected components, and
// each component's edges can often be taken from either tour independently.
#pragma once

#include "tsp/cpu/links.h"
#include "tsp/cpu/problem.h"

namespace ptrnet::tsp {

// Returns the nodes of the cycle through node 0, in order.
Vector<int> extract_cycle(const Links& links);

// Copies into `base` the components of `donor` that shorten it, and returns the change in cost.
Cost apply_partition_crossover(const Problem& problem, Links& base, Links donor, Budget& budget);

// The effect of one search iteration on a tour.
struct Change {
  struct NodeChange {
    int node;
    std::array<int, 2> old_neighbours;
    std::array<int, 2> new_neighbours;
  };
  Vector<NodeChange> nodes;
  Cost cost;
};

// Applies `changes` in order to a `tour` that other threads have modified, skipping those whose
// preconditions no longer hold. Returns the change in cost.
Cost replay_changes(const Vector<Change>& changes, Links& tour, Budget& budget);

}  // namespace ptrnet::tsp
