// A view of one augmented instance's rows of the arrays in `params.h`.
#pragma once

#include "common/cuda/block.cuh"
#include "decode/cuda/params.h"

namespace ptrnet::cuda {

struct AugmentedInstance {
  const TourParams& p;
  unsigned index;

  __device__ int64_t get_batch_index() const { return index / p.best_of.reflections; }
  __device__ int get_city_count() const { return p.batch.get_length(get_batch_index()); }
  __device__ int& get_node_count() const { return p.arrays.node_counts[index]; }

  // Returns the chunk-wide index of the first city, which fits in 32 bits.
  __device__ unsigned get_city_offset() const { return index * p.batch.city_count; }

  // Returns the row of an array with `per_city` elements per city.
  template <class T>
  __device__ T* get_row(T* array, int64_t per_city = 1) const {
    return array + get_city_offset() * per_city;
  }

  __device__ Point2* get_points() const { return get_row(p.arrays.points); }
  __device__ int* get_location_offsets() const { return get_row(p.arrays.starts) + index; }
  __device__ ListPart* get_sorted_list(int origin) const {
    return p.arrays.sorted_lists + (get_city_offset() + index + origin) * kWarpSize;
  }
  __device__ Point2* get_leaf_points() const {
    return p.arrays.leaf_points + int64_t{index} * p.tree.leaf_entry_count;
  }
  // `entry` must be above level 0.
  __device__ BoundingVolume& get_volume(int entry) const {
    const int first = p.tree.leaf_entry_count;
    return p.arrays.volumes[int64_t{index} * (p.tree.entry_count - first) + (entry - first)];
  }
  __device__ unsigned* get_min_cities() const {
    return p.arrays.min_cities + int64_t{index} * p.tree.entry_count;
  }

  // Returns the forced first city of `tour`, a chunk-wide index, or -1.
  __device__ int get_first_city(unsigned tour) const {
    return p.sampling.get_first_city(tour, get_city_count());
  }

  // Returns the node of the forced first city, or -1.
  __device__ int get_first_node(unsigned tour) const {
    const int city = get_first_city(tour);
    return city >= 0 && p.weights.has_sectors() ? get_row(p.arrays.locations)[city] : city;
  }
};

// One warp converts a tour of locations to a tour of cities, in place. The cities of a location are
// in index order, except that a forced first city comes first. It iterates backwards, so that it
// overwrites only entries that it has read.
__device__ inline void expand_locations(const AugmentedInstance& instance, unsigned tour) {
  int64_t* output = instance.p.tours + int64_t{tour} * instance.p.batch.city_count;
  const int* members = instance.get_row(instance.p.arrays.members);
  const int* offsets = instance.get_location_offsets();
  const int node_count = instance.get_node_count();
  const int first_city = instance.get_first_city(tour);
  int end = instance.get_city_count();
  for (int base = (node_count - 1) / kWarpSize * kWarpSize; base >= 0; base -= kWarpSize) {
    const int step = base + get_lane_id();
    int first = 0;
    int count = 0;
    if (step < node_count) {
      first = offsets[output[step]];
      count = offsets[output[step] + 1] - first;
    }
    __syncwarp();
    const int inclusive_count = warp_scan(count, Plus());
    end -= shuffle_from_lane(inclusive_count, kWarpSize - 1);
    for (int i = 0; i < count; ++i) {
      const int city = members[first + i];
      const int position = end + inclusive_count - count + i;
      output[city == first_city ? 0 : position + (step == 0 && city < first_city)] = city;
    }
  }
}

}  // namespace ptrnet::cuda
