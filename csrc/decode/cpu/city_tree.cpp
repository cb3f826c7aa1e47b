#include "decode/cpu/city_tree.h"

#include <algorithm>
#include <cmath>
#include <functional>

namespace ptrnet::cpu {
namespace {

void compute_tree_shape(int city_count, CityTree& tree) {
  tree.city_count = city_count;
  tree.level_count = tree.offsets[0] = 0;
  int node_count = city_count;
  do {
    node_count = (node_count + kFanout - 1) / kFanout;
    tree.offsets[tree.level_count + 1] = tree.offsets[tree.level_count] + node_count * kFanout;
    ++tree.level_count;
  } while (node_count > 1);
}

float get_coordinate(const Point2& point, int axis) { return axis ? point.y : point.x; }

// Splits the cities along their longer axis, at a node boundary of the highest level that they
// span. Equal coordinates are ordered by index, so that a search among duplicate points can stop
// early.
void sort_kd_order(const Point2* points, int* cities, int count) {
  if (count <= kFanout) return;
  float extents[2];
  for (int axis = 0; axis < 2; ++axis) {
    float low = INFINITY;
    float high = -INFINITY;
    for (int i = 0; i < count; ++i) {
      low = std::min(low, get_coordinate(points[cities[i]], axis));
      high = std::max(high, get_coordinate(points[cities[i]], axis));
    }
    extents[axis] = high - low;
  }
  const int axis = extents[1] > extents[0];
  int node_size = kFanout;
  while (node_size * kFanout < count) node_size *= kFanout;
  const int middle = (count + node_size - 1) / node_size / 2 * node_size;
  std::nth_element(cities, cities + middle, cities + count, [&](int a, int b) {
    const float first = get_coordinate(points[a], axis);
    const float second = get_coordinate(points[b], axis);
    return (first < second) | ((first == second) & (a < b));
  });
  sort_kd_order(points, cities, middle);
  sort_kd_order(points, cities + middle, count - middle);
}

// Sets each entry above level 0 to the minimum of its children's values under `order`.
template <class Value, class Order>
void fill_parents(const CityTree& tree, Value* values, Order order) {
  for (int level = 1; level < tree.level_count; ++level) {
    Value* parent = values + tree.offsets[level];
    for (int first = tree.offsets[level - 1]; first < tree.offsets[level]; first += kFanout) {
      Value best = values[first];
      for (int i = 1; i < kFanout; ++i) best = std::min(best, values[first + i], order);
      *parent++ = best;
    }
  }
}

}  // namespace

int count_tree_entries(int city_count) {
  CityTree tree;
  compute_tree_shape(city_count, tree);
  return tree.get_entry_count();
}

void build_tree(const Point2* points, int city_count, CityTree& tree) {
  compute_tree_shape(city_count, tree);
  std::fill_n(tree.min_cities, tree.get_entry_count(), kNoCity);
  for (int city = 0; city < city_count; ++city) tree.min_cities[city] = city;
  sort_kd_order(points, tree.min_cities, city_count);

  for (int position = 0; position < city_count; ++position)
    tree.positions[tree.min_cities[position]] = position;
  for (int axis = 0; axis < tree.get_axis_count(); ++axis) {
    std::fill_n(tree.low[axis], tree.get_entry_count(), INFINITY);
    std::fill_n(tree.high[axis], tree.get_entry_count(), -INFINITY);
    for (int position = 0; position < city_count; ++position) {
      const Point2 point = points[tree.min_cities[position]];
      tree.low[axis][position] = tree.high[axis][position] =
          axis < 2 ? get_coordinate(point, axis) : project_on_normal(point, axis - 2);
    }
    fill_parents(tree, tree.low[axis], std::less<>());
    fill_parents(tree, tree.high[axis], std::greater<>());
  }
  fill_parents(tree, tree.min_cities, std::less<>());
}

}  // namespace ptrnet::cpu
