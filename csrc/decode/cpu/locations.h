// Normalisation and deduplication of points. C++ port of `ptrnet_fast/model/locations.py`.
#pragma once

#include <cstdint>

#include "decode/common/batch.h"
#include "decode/common/features.h"

namespace ptrnet::cpu {

// Calls `use` with an instance's coordinates in their own type.
template <class Use>
auto dispatch_coordinates(const Batch& batch, int64_t instance, Use use) {
  const int64_t offset = instance * batch.city_count * 2;
  return batch.is_float64 ? use(static_cast<const double*>(batch.coordinates) + offset)
                          : use(static_cast<const float*>(batch.coordinates) + offset);
}

// Writes an instance's first `city_count` points, scaled into [-1, 1].
void normalise_instance(const Batch& batch, int64_t instance, int city_count, Point2* points,
                        bool clamp_outlier = false);

// An instance's distinct points, sorted by x and then y. They are the nodes of a model with
// sectors.
struct Locations {
  struct City {
    Point2 point;
    int index;
  };

  int count;
  City* sorted;         // [N]: grouped by location, then sorted by index
  int* offsets;         // [N + 1]: each location's offset in `sorted`, then the end
  int* city_locations;  // [N]

  // Replaces the cities' `points` with the distinct locations.
  void merge_duplicates(Point2* points, int city_count);

  // Converts a tour of locations to a tour of cities, which starts at `first_city` unless that is
  // -1.
  void expand_tour(int64_t* tour, int first_city) const;
};

}  // namespace ptrnet::cpu
