// The assignment relaxation of the asymmetric TSP: each city gets a successor, and the result may
// have several cycles. Its dual values are good node penalties, and its solution is often close to
// a tour.
#pragma once

#include "common/budget.h"
#include "tsp/cpu/neighbours.h"
#include "tsp/cpu/nodes.h"

namespace ptrnet::tsp {

// Sets `graph.penalties` of the directed `nodes`. Returns the tour obtained by patching the cycles
// (Karp, 1979), or an empty order if `budget` is exhausted first.
Order solve_assignment_relaxation(const Nodes& nodes, Graph& graph, Budget& budget);

}  // namespace ptrnet::tsp
