#pragma once

#include "tsp/cpu/neighbours.h"
#include "tsp/cpu/nodes.h"

namespace ptrnet::tsp {

// Returns whether `legs` includes a missing arc or a big-M arc: one that exceeds twice the sum of
// the legs below half its length, although arcs below half its length connect all cities.
bool has_forbidden_leg(const Metric& metric, const Vector<double>& legs);

// Returns the distance from which arcs count as forbidden. Requires `has_forbidden_leg`.
inline double get_forbidden_threshold(const Vector<double>& legs) {
  return *std::max_element(legs.begin(), legs.end()) / 2;
}

// Returns true if the finite arcs are disconnected in a way that rules out every tour.
bool is_disconnected(const Metric& metric, const TourConstraints& constraints);

// Returns true if the node degrees in `graph` rule out every tour.
bool has_degree_deficit(const Nodes& nodes, const Graph& graph);

}  // namespace ptrnet::tsp
