#pragma once

#include "tsp/cpu/neighbours.h"
#include "tsp/cpu/nodes.h"

namespace ptrnet::tsp {

// Greedy-edge construction: repeatedly adds the cheapest edge that keeps the chosen edges a set of
// paths, until one path remains. Takes the sorted `graph.edges` first, then edges between
// endpoints.
Order make_greedy_edge_tour(const Nodes& nodes, const Graph& graph, Budget& budget);

}  // namespace ptrnet::tsp
