#include "decode/cpu/locations.h"

#include <algorithm>
#include <numeric>

#include "decode/common/normaliser.h"

namespace ptrnet::cpu {
namespace {

template <class Real>
void normalise_typed_points(const Real* raw, int city_count, Point2* points, bool clamp_outlier) {
  BoundingBox box;
  for (int city = 0; city < city_count; ++city) {
    for (int axis = 0; axis < 2; ++axis) box.add_coordinate(axis, raw[2 * city + axis]);
  }
  if (clamp_outlier) {
    const int longer_axis = box.get_longer_axis();
    const double centre = box.get_centre(longer_axis);
    BoundingBox halves[2];
    for (int city = 0; city < city_count; ++city) {
      BoundingBox& half = halves[raw[2 * city + longer_axis] > centre];
      for (int axis = 0; axis < 2; ++axis) half.add_coordinate(axis, raw[2 * city + axis]);
    }
    box = exclude_outlier(box, halves[0], halves[1]);
  }
  const Normaliser normaliser(box.lower_corner, box.upper_corner);
  for (int city = 0; city < city_count; ++city) {
    points[city] = normaliser.normalise_point(box.clamp_coordinate(0, raw[2 * city]),
                                              box.clamp_coordinate(1, raw[2 * city + 1]));
  }
}

bool is_less(const Locations::City& a, const Locations::City& b) {
  if (a.point.x != b.point.x) return a.point.x < b.point.x;
  return a.point.y != b.point.y ? a.point.y < b.point.y : a.index < b.index;
}

// Bucket sort by x with `city_count` buckets, most of which then need no sorting. `ends` is scratch
// for city_count + 1 integers.
void sort_cities(const Point2* points, int city_count, Locations::City* sorted, int* ends) {
  const auto get_bucket = [&](int city) {
    return std::clamp(static_cast<int>((points[city].x + 1) * (0.5f * city_count)), 0,
                      city_count - 1);
  };
  std::fill_n(ends, city_count + 1, 0);
  for (int city = 0; city < city_count; ++city) ++ends[get_bucket(city) + 1];
  std::partial_sum(ends, ends + city_count, ends);
  for (int city = 0; city < city_count; ++city)
    sorted[ends[get_bucket(city)]++] = {points[city], city};
  for (int bucket = 0, first = 0; bucket < city_count; first = ends[bucket++]) {
    if (ends[bucket] - first > 1) std::sort(sorted + first, sorted + ends[bucket], is_less);
  }
}

}  // namespace

void normalise_instance(const Batch& batch, int64_t instance, int city_count, Point2* points,
                        bool clamp_outlier) {
  dispatch_coordinates(batch, instance, [&](const auto* raw) {
    normalise_typed_points(raw, city_count, points, clamp_outlier);
  });
}

void Locations::merge_duplicates(Point2* points, int city_count) {
  sort_cities(points, city_count, sorted, offsets);
  count = 0;
  for (int i = 0; i < city_count; ++i) {
    const auto [point, city] = sorted[i];
    if (count == 0 || point.x != points[count - 1].x || point.y != points[count - 1].y) {
      points[count] = point;
      offsets[count++] = i;
    }
    city_locations[city] = count - 1;
  }
  offsets[count] = city_count;
}

void Locations::expand_tour(int64_t* tour, int first_city) const {
  // Iterate backwards, so that no location is overwritten before it is read.
  int64_t* next = tour + offsets[count];
  for (int step = count - 1; step >= 0; --step) {
    const int64_t location = tour[step];
    for (int i = offsets[location + 1] - 1; i >= offsets[location]; --i) {
      if (sorted[i].index != first_city) *--next = sorted[i].index;
    }
  }
  if (first_city >= 0) tour[0] = first_city;
}

}  // namespace ptrnet::cpu
