// Reduces every variant of the problem to a closed, symmetric TSP with fixed edges. A city is an
// index into the metric; a node is a vertex of the reduced problem.
//
// An open path gets a dummy city at distance 0 from all others, with fixed edges to `start` and
// `end`. In a directed problem, each city becomes an arrival node and a departure node joined by a
// fixed edge, and an arc becomes an edge from a departure to an arrival (Jonker and Volgenant,
// 1983). Distances are read from the caller's matrix on demand.
#pragma once

#include "tsp/cpu/links.h"
#include "tsp/cpu/tour_constraints.h"

namespace ptrnet::tsp {

class Nodes {
 public:
  // If `directed` is false, an asymmetric matrix is symmetrised: (d[a][b] + d[b][a]) / 2.
  Nodes(const Metric& metric, const TourConstraints& constraints, bool directed);

  const Metric& metric;
  const TourConstraints& constraints;
  const bool directed;

  int size() const { return static_cast<int>(fixed_edges_.size()); }

  // Nodes with this index or above belong to the dummy city.
  int get_first_dummy() const { return first_dummy_; }

  static int get_arrival_node(int city) { return 2 * city; }
  static int get_departure_node(int city) { return 2 * city + 1; }
  static bool is_departure(int directed_node) { return directed_node & 1; }
  static int get_city(int directed_node) { return directed_node / 2; }

  bool may_join(int a, int b) const { return directed ? (a ^ b) & 1 : a != b; }

  // Requires `may_join(a, b)`.
  double get_distance(int a, int b) const {
    if (std::max(a, b) >= first_dummy_) return 0;
    if (metric.is_symmetric()) return metric(a, b);
    if (!directed) return (metric(a, b) + metric(b, a)) / 2;
    return a & 1 ? metric(a >> 1, b >> 1) : metric(b >> 1, a >> 1);
  }

  const Links& get_fixed_edges() const { return fixed_edges_; }

  Vector<int> to_node_tour(const Order& order) const;

  // `tour` must contain all fixed edges.
  Order to_city_order(Vector<int> tour) const;

  // Converts a successor for each city of a directed problem, the dummy city included, to an order.
  // `successors` must form one cycle.
  Order follow_successors(const Vector<int>& successors) const;

 private:
  int first_dummy_;
  Links fixed_edges_;
};

}  // namespace ptrnet::tsp
