#pragma once

#include "common/budget.h"
#include "tsp/cpu/tour_constraints.h"

namespace ptrnet::tsp {

// Completes `partial_order` by cheapest insertion of the missing cities. If trying every position
// would exceed `max_evaluations`, only positions adjacent to a city's neighbours are tried.
Order insert_missing_cities(const Metric& metric, const TourConstraints& constraints,
                            const Order& partial_order, double max_evaluations, Budget& budget);

// For the leg that leaves each city of `leg_starts`, relocates into it the cities whose relocation
// shortens the tour.
Order relocate_into_legs(const Metric& metric, const TourConstraints& constraints,
                         const Order& order, const Vector<int>& leg_starts, Budget& budget);

}  // namespace ptrnet::tsp
