// Merges coincident cities into one location, because duplicates would fill each other's neighbour
// lists. Large instances are also renumbered in spatial order, for cache locality.
#pragma once

#include "tsp/cpu/tour_constraints.h"

namespace ptrnet::tsp {

class Locations {
 public:
  // `cities` must have points, not a matrix.
  Locations(const Metric& cities, const TourConstraints& constraints);

  Metric metric;  // between locations
  TourConstraints constraints;

  // Returns the locations in order of their first occurrence in `cities`.
  Order to_locations(const Order& cities) const;
  Order to_cities(const Order& locations) const;

 private:
  int start_;               // as a city index
  Vector<int> first_city_;  // of each location
  Vector<int> next_city_;   // at the same location, or -1
  Vector<int> locations_;   // indexed by city
};

}  // namespace ptrnet::tsp
