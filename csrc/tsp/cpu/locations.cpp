#include "tsp/cpu/locations.h"

#include <cstring>
#include <numeric>
#include <utility>

#include "common/kd_tree.h"

namespace ptrnet::tsp {
namespace {

constexpr int kMaxCitiesInCache = 4000;

uint64_t hash_point(const Point& point) {
  uint64_t mixed = 0;
  for (const double coordinate : point) {
    const double unsigned_zero = coordinate + 0.0;
    uint64_t bits;
    std::memcpy(&bits, &unsigned_zero, sizeof bits);
    mixed = (mixed ^ mixed >> 29 ^ bits ^ bits >> 32) * 0x9e3779b97f4a7c15;
  }
  return mixed >> 32;
}

}  // namespace

Locations::Locations(const Metric& cities, const TourConstraints& city_constraints)
    : metric{cities.type, 0, cities.norm, {}, nullptr, cities.unit},
      next_city_(cities.size, -1),
      locations_(cities.size) {
  Vector<int> order(cities.size);
  std::iota(order.begin(), order.end(), 0);
  if (cities.size > kMaxCitiesInCache) order = compute_spatial_order(cities.points);

  // An endpoint of the path or of a fixed edge is never merged.
  Vector<char> is_fixed(cities.size);
  for (const auto [from, to] : city_constraints.fixed_edges) is_fixed[from] = is_fixed[to] = true;
  if (!city_constraints.closed && city_constraints.start >= 0)
    is_fixed[city_constraints.start] = true;
  if (city_constraints.end >= 0) is_fixed[city_constraints.end] = true;

  size_t slot_count = 1;
  while (slot_count < 4 * order.size()) slot_count *= 2;
  Vector<int> last_city_at(slot_count, -1);  // open-addressing table: point -> last city
  first_city_.reserve(cities.size);
  metric.points.reserve(cities.size);
  for (const int city : order) {
    const Point& point = cities.points[city];
    size_t slot = hash_point(point) & (slot_count - 1);
    while (last_city_at[slot] >= 0 && cities.points[last_city_at[slot]] != point)
      slot = (slot + 1) & (slot_count - 1);
    if (const int last = is_fixed[city] ? -1 : std::exchange(last_city_at[slot], city); last >= 0) {
      next_city_[last] = city;
      locations_[city] = locations_[last];
      continue;
    }
    locations_[city] = metric.size++;
    first_city_.push_back(city);
    metric.points.push_back(point);
  }

  const auto get_location = [&](int city) { return city < 0 ? -1 : locations_[city]; };
  constraints = {city_constraints.closed, get_location(city_constraints.start),
                 get_location(city_constraints.end)};
  for (const auto [from, to] : city_constraints.fixed_edges) {
    constraints.fixed_edges.push_back({get_location(from), get_location(to)});
  }
  start_ = city_constraints.start;
}

Order Locations::to_locations(const Order& cities) const {
  Order locations;
  Vector<char> seen(metric.size);
  for (const int city : cities) {
    if (!std::exchange(seen[locations_[city]], true)) locations.push_back(locations_[city]);
  }
  return locations;
}

Order Locations::to_cities(const Order& locations) const {
  Order cities;
  cities.reserve(next_city_.size());
  for (const int location : locations) {
    for (int city = first_city_[location]; city >= 0; city = next_city_[city])
      cities.push_back(city);
  }
  if (constraints.closed)
    std::iter_swap(cities.begin(), std::find(cities.begin(), cities.end(), start_));
  return cities;
}

}  // namespace ptrnet::tsp
