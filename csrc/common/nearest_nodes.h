#pragma once

#include <vector>

#include "common/budget.h"
#include "common/metric.h"

namespace ptrnet {

// Returns [nodes.size(), count]: for each of `nodes`, the nearest others of `nodes` by outgoing
// distance, nearest first. A row is padded with -1 if there are fewer nodes or arcs than `count`.
Vector<int> find_nearest_nodes(const Metric& metric, const Vector<int>& nodes, int count,
                               Budget& budget);

inline std::vector<int> find_nearest_nodes(const Metric& metric, const std::vector<int>& nodes,
                                           int count, Budget& budget) {
  const Vector<int> lists =
      find_nearest_nodes(metric, Vector<int>(nodes.begin(), nodes.end()), count, budget);
  return {lists.begin(), lists.end()};
}

}  // namespace ptrnet
