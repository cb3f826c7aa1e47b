// A bounding-box tree with kFanout children per node, laid out for vector loads.
//
// Cities are in k-d order, so that every aligned range of kFanout^l cities is spatially compact.
// Level 0 holds the cities, and entry i of level l bounds the i-th group of kFanout entries of
// level l - 1. The levels are concatenated in each array, each padded to a whole node.
#pragma once

#include <cstdint>

#include "decode/common/sectors.h"

namespace ptrnet::cpu {

constexpr int kFanoutBits = 4;
constexpr int kFanout = 1 << kFanoutBits;
constexpr int kMaxLevels = 5;
constexpr int kCityBits = kFanoutBits * kMaxLevels;
constexpr int kNoCity = (1 << kCityBits) - 1;

struct CityTree {
  int city_count;
  int level_count;
  int offsets[kMaxLevels + 1];  // of each level, and the end of the last
  bool has_sectors;
  float* low[2 + kBorderCount];  // along x, y and, with sectors, the border normals
  float* high[2 + kBorderCount];
  int* min_cities;  // the lowest city index under each entry, or kNoCity
  int* positions;   // [city_count]: each city's position in level 0

  PTRNET_INLINE Point2 get_point(int position) const {
    return {low[0][position], low[1][position]};
  }
  PTRNET_INLINE int get_axis_count() const { return has_sectors ? 2 + kBorderCount : 2; }
  PTRNET_INLINE int get_entry_count() const { return offsets[level_count]; }
};

// Returns the maximum entry count of a tree with up to `city_count` cities.
int count_tree_entries(int city_count);

// Fills a tree whose arrays are allocated and whose `has_sectors` is set.
void build_tree(const Point2* points, int city_count, CityTree& tree);

}  // namespace ptrnet::cpu
