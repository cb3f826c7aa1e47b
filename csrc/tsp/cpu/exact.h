#pragma once

#include "tsp/cpu/tour_constraints.h"

namespace ptrnet::tsp {

constexpr int kMaxExactCities = 11;

// Returns an optimal tour by Held-Karp dynamic programming. Requires metric.size <=
// kMaxExactCities.
Order solve_exactly(const Metric& metric, const TourConstraints& constraints);

}  // namespace ptrnet::tsp
