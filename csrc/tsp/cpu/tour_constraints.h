#pragma once

#include <array>

#include "common/metric.h"

namespace ptrnet::tsp {

// A permutation of the cities, in visiting order.
using Order = Vector<int>;

// The constraints that a tour must satisfy: closed or open, its endpoints and its fixed edges.
struct TourConstraints {
  bool closed;
  int start;  // -1 if free; never -1 if `closed`
  int end;    // -1 if free; always -1 if `closed`

  // Pairs of cities that must be adjacent, in this order unless the metric is symmetric. They must
  // be consistent with the other constraints.
  Vector<std::array<int, 2>> fixed_edges = {};

  // Rotates or cuts a closed `tour` to satisfy `closed`, `start` and `end`, changing as few edges
  // as possible.
  Order convert_closed_tour(Order tour, const Metric& metric) const;

  // Returns `order` with `start`, `end` and the cities of `fixed_edges` moved to satisfy the
  // constraints. The other cities keep their relative order, which is cyclic if `closed`.
  Order apply_to(Order order, const Metric& metric) const;

  // Returns `order` reversed, or an empty order if the path has a fixed endpoint.
  Order reverse_order(Order order) const;
};

// Returns whether `legs` has fewer missing arcs than `other_legs`, or as many and a smaller total.
// Small differences are detected even beside outlier legs.
bool is_shorter(Vector<double> legs, Vector<double> other_legs);

}  // namespace ptrnet::tsp
