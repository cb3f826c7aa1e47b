// Feasibility repair: finds a tour that avoids the forbidden arcs of a sparse matrix.
#pragma once

#include "tsp/cpu/neighbours.h"
#include "tsp/cpu/nodes.h"

namespace ptrnet::tsp {

struct RepairResult {
  Order order;         // empty if no tour was found
  bool is_infeasible;  // proved: every tour has an arc of `limit` or more
};

// Searches near `order` for a tour that uses only arcs below `limit`. If there are too many of
// those, it uses only the ones in `graph`. `nodes` must be directed unless the matrix is symmetric.
RepairResult repair_forbidden_arcs(const Nodes& nodes, const Graph& graph, const Order& order,
                                   double limit, uint64_t seed, Budget& budget);

}  // namespace ptrnet::tsp
