// The sparse candidate graph from which the search takes new edges.
#pragma once

#include "common/budget.h"
#include "common/metric.h"

namespace ptrnet::tsp {

struct Edge {
  int a;
  int b;
  double distance;
  bool is_quadrant_neighbour;  // not among the nearest neighbours; kept to connect clusters
};

// Adding penalties[a] + penalties[b] to each edge adds a constant to every tour. Good penalties
// make the edges of short tours the cheapest, and cancel per-node offsets such as service times.
struct Graph {
  Vector<Edge> edges;        // each undirected edge once; endpoints are `Nodes` indices
  Vector<double> penalties;  // of each node

  double get_cost(const Edge& edge) const {
    return edge.distance + penalties[edge.a] + penalties[edge.b];
  }
};

class Nodes;

// Returns the edges from each city to its `count` nearest neighbours and to its quadrant
// neighbours, which connect clusters and lines. `nodes.directed` must be false.
Graph make_neighbour_graph(const Nodes& nodes, int count, Budget& budget);

// Adds each city's `count` cheapest outgoing and incoming arcs under `graph.penalties`.
void add_cheapest_arcs(const Nodes& nodes, int count, Graph& graph, Budget& budget);

// Sorts the edges by ascending penalised cost, compared to 12 mantissa bits.
void sort_edges(Graph& graph);

}  // namespace ptrnet::tsp
