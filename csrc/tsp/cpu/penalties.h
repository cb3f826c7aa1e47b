// Held-Karp node penalties on a sparse graph. Penalties that make the minimum spanning tree nearly
// a path also make the edges of short tours the cheapest, so the gain criterion prunes more moves.
#pragma once

#include "tsp/cpu/neighbours.h"
#include "tsp/cpu/nodes.h"

namespace ptrnet::tsp {

// Improves the graph's penalties by subgradient ascent.
void run_subgradient_ascent(const Nodes& nodes, Graph& graph, int rounds, Budget& budget);

}  // namespace ptrnet::tsp
