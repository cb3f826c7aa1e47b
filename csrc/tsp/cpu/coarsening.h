// Coarsening. If a few long legs account for much of a tour, as between clusters or along a line,
// moves over short candidate edges cannot change the tour's global structure. These functions solve
// a small instance that represents only that structure.
#pragma once

#include <functional>

#include "common/budget.h"
#include "tsp/cpu/tour_constraints.h"

namespace ptrnet::tsp {

// Solves a smaller instance, from the given initial order unless that is empty.
using Solver = std::function<Order(const Metric&, const TourConstraints&, const Order&)>;

// Returns the fraction of the tour's length that is in long legs. Missing arcs are excluded.
double compute_long_leg_fraction(const Metric& metric, const Order& order, bool closed);

// Relocates cities into long legs that pass near them; the endpoints of such legs are not in the
// cities' candidate lists.
Order relocate_into_long_legs(const Metric& metric, const TourConstraints& constraints,
                              const Order& order, Budget& budget);

// Cuts the tour at its long legs, and optimises the order and orientation of the segments.
Order solve_coarsened(const Metric& metric, const TourConstraints& constraints, const Order& order,
                      const Solver& solver);

// Solves a tour of a farthest-point sample of the cities, and inserts the others.
Order make_landmark_tour(const Metric& metric, const TourConstraints& constraints,
                         const Solver& solver, Budget& budget);

}  // namespace ptrnet::tsp
