// A bounding-volume tree with 32 children per node, in global memory, for `tree_search.cuh`. A
// block builds it. A warp updates a tour's copy of its `min_cities`, with one lane per child.
//
// The cities are sorted along a Hilbert curve, and a node covers a range of them. Each entry stores
// the lowest eligible city under it, which prunes empty nodes and breaks ties, so duplicate points
// cost no more than others.
#pragma once

#include "decode/cuda/augmented_instance.cuh"

namespace ptrnet::cuda {

constexpr unsigned kNoCity = ~0u;

// Returns the point's index on the Hilbert curve that fills [-1, 1] x [-1, 1].
__device__ inline uint64_t compute_hilbert_index(Point2 point) {
  constexpr double kCells = (1u << 31) - 1;  // cells per unit length
  unsigned x = (fminf(fmaxf(point.x, -1), 1) + 1.0) * kCells;
  unsigned y = (fminf(fmaxf(point.y, -1), 1) + 1.0) * kCells;
  uint64_t index = 0;
#pragma unroll 1
  for (int bit = 31; bit >= 0; --bit) {
    const unsigned right = x >> bit & 1;
    const unsigned top = y >> bit & 1;
    index = index << 2 | (3 * right ^ top);
    if (!top) {  // the curve is transposed in the two lower quadrants
      const unsigned flip = right ? ~0u : 0;
      const unsigned old_x = x;
      x = y ^ flip;
      y = old_x ^ flip;
    }
  }
  return index;
}

__device__ inline BoundingVolume make_point_volume(Point2 point) {
  BoundingVolume volume{{{point.x, point.x}, {point.y, point.y}}};
#pragma unroll
  for (int border = 0; border < kBorderCount; ++border) {
    volume.ranges[2 + border] = {project_on_normal(point, border),
                                 project_on_normal(point, border)};
  }
  return volume;
}

// One block builds the tree of the first `node_count` points.
__device__ inline void build_tree(const AugmentedInstance& instance, int node_count,
                                  SortItem* items) {
  const TreeShape& shape = instance.p.tree;
  Point2* leaf_points = instance.get_leaf_points();
  unsigned* min_cities = instance.get_min_cities();
  block_for_each(shape.entry_count, [&](int entry) {
    min_cities[entry] = kNoCity;
    if (entry < shape.leaf_entry_count) {
      leaf_points[entry] = {};
    } else {
      instance.get_volume(entry) = {};
    }
  });
  block_sort(items, node_count,
             [&](int city) { return compute_hilbert_index(instance.get_points()[city]); });
  block_for_each(node_count, [&](int entry) {
    const int city = items[entry].index;
    min_cities[entry] = city;
    leaf_points[entry] = instance.get_points()[city];
    instance.get_row(instance.p.arrays.positions)[city] = entry;
  });

  for (int level = 1, child_count = node_count; level < shape.level_count; ++level) {
    __syncthreads();
    const int parent_count = divide_round_up(child_count, kWarpSize);
    for (int parent = get_uniform_warp_id(); parent < parent_count; parent += get_warp_count()) {
      const int child =
          shape.offsets[level - 1] + min(parent * kWarpSize + get_lane_id(), child_count - 1);
      const unsigned min_city = warp_min(min_cities[child]);
      const BoundingVolume volume =
          level == 1 ? make_point_volume(leaf_points[child]) : instance.get_volume(child);
      const BoundingVolume merged =
          warp_reduce(volume, [](BoundingVolume a, const BoundingVolume& b) {
#pragma unroll
            for (int axis = 0; axis < BoundingVolume::kAxes; ++axis) {
              a.ranges[axis] = {fminf(a.ranges[axis].low, b.ranges[axis].low),
                                fmaxf(a.ranges[axis].high, b.ranges[axis].high)};
            }
            return a;
          });
      const int entry = shape.offsets[level] + parent;
      if (get_lane_id() == 0) {
        instance.get_volume(entry) = merged;
        min_cities[entry] = min_city;
      }
    }
    child_count = parent_count;
  }
}

// One warp copies the tree's `min_cities` to `min_cities`, keeping only the cities for which
// is_eligible(city) is true.
template <class IsEligible>
__device__ inline void copy_eligible_cities(const AugmentedInstance& instance, unsigned* min_cities,
                                            IsEligible is_eligible) {
  const TreeShape& shape = instance.p.tree;
  for (int entry = get_lane_id(); entry < shape.entry_count; entry += kWarpSize) {
    const unsigned city =
        entry < shape.leaf_entry_count ? instance.get_min_cities()[entry] : kNoCity;
    min_cities[entry] = city != kNoCity && is_eligible(city) ? city : kNoCity;
  }
  for (int level = 1; level < shape.level_count; ++level) {
    int parent = shape.offsets[level];
    for (int first = shape.offsets[level - 1]; first < shape.offsets[level]; first += kWarpSize) {
      const unsigned min_city = warp_min(min_cities[first + get_lane_id()]);
      if (get_lane_id() == parent % kWarpSize) min_cities[parent] = min_city;
      ++parent;
    }
  }
}

// One warp removes `city` from a copy of `min_cities`. Only lane i % 32 accesses entry i.
__device__ inline void remove_city(const AugmentedInstance& instance, unsigned* min_cities,
                                   int city) {
  const TreeShape& shape = instance.p.tree;
  unsigned position = instance.get_row(instance.p.arrays.positions)[city];
  unsigned min_city = kNoCity;
#pragma unroll 1
  for (int level = 0; level < shape.level_count; ++level, position /= kWarpSize) {
    unsigned& entry =
        min_cities[shape.offsets[level] + position / kWarpSize * kWarpSize + get_lane_id()];
    if (get_lane_id() == static_cast<int>(position % kWarpSize)) entry = min_city;
    min_city = warp_min(entry);
  }
}

}  // namespace ptrnet::cuda
