// Most road-network matrices are nearly symmetric. A search on the symmetrised matrix can reverse
// segments, which a directed search cannot, and gives the directed search a good initial tour.
#pragma once

#include "tsp/cpu/neighbours.h"
#include "tsp/cpu/nodes.h"

namespace ptrnet::tsp {

// Returns whether two thirds of a sample of small triangles cost about the same in both directions.
bool is_nearly_symmetric(const Metric& metric);

// Returns both arcs of each edge of `symmetrised_graph`. The penalties also cancel any difference
// between a city's arrival and departure offsets.
Graph make_directed_graph(const Graph& symmetrised_graph, const Nodes& directed_nodes);

}  // namespace ptrnet::tsp
