// The first kernel of a decode. One block per augmented instance reflects and normalises it and, if
// the model needs them, merges duplicate points and builds the tree. Threads stride over the
// cities. Sorts use shared memory up to kMaxSharedSortItems cities, and global scratch above that.
// Additional blocks convert the weights to tensor-core fragments.
#pragma once

#include "decode/common/normaliser.h"
#include "decode/cuda/city_tree.cuh"
#include "decode/cuda/encoder_weights.cuh"
#include "decode/cuda/warp_weights.cuh"

namespace ptrnet::cuda {

struct RawPoint {
  double coordinates[2];
};

__device__ inline RawPoint load_raw_point(const AugmentedInstance& instance, int city) {
  const Batch& batch = instance.p.batch;
  double reflected[2];
  const int symmetry = instance.index % instance.p.best_of.reflections;
  // Transposing by value keeps the point in registers.
  reflect_point(symmetry % 4, batch.get_coordinate(instance.get_batch_index(), city, 0),
                batch.get_coordinate(instance.get_batch_index(), city, 1), reflected);
  return symmetry < 4 ? RawPoint{reflected[0], reflected[1]} : RawPoint{reflected[1], reflected[0]};
}

// Returns the bounding box of the cities for which is_included(point) is true.
template <class IsIncluded>
__device__ BoundingBox compute_bounding_box(const AugmentedInstance& instance,
                                            IsIncluded is_included) {
  BoundingBox thread_box;
  block_for_each(instance.get_city_count(), [&](int city) {
    const RawPoint raw = load_raw_point(instance, city);
    if (is_included(raw)) {
      thread_box.add_coordinate(0, raw.coordinates[0]);
      thread_box.add_coordinate(1, raw.coordinates[1]);
    }
  });
  return block_reduce_idempotent(thread_box, [](BoundingBox a, const BoundingBox& b) {
#pragma unroll
    for (int axis = 0; axis < 2; ++axis) {
      a.lower_corner[axis] = fmin(a.lower_corner[axis], b.lower_corner[axis]);
      a.upper_corner[axis] = fmax(a.upper_corner[axis], b.upper_corner[axis]);
    }
    return a;
  });
}

__device__ inline BoundingBox compute_box_without_outlier(const AugmentedInstance& instance,
                                                          const BoundingBox& whole) {
  const auto is_upper = [&](RawPoint raw) {
    return whole.get_longer_axis() ? raw.coordinates[1] > whole.get_centre(1)
                                   : raw.coordinates[0] > whole.get_centre(0);
  };
  const BoundingBox lower =
      compute_bounding_box(instance, [&](RawPoint raw) { return !is_upper(raw); });
  return exclude_outlier(whole, lower, compute_bounding_box(instance, is_upper));
}

__device__ inline void normalise_instance(const AugmentedInstance& instance,
                                          const BoundingBox& box) {
  const Normaliser normaliser(box.lower_corner, box.upper_corner);
  block_for_each(instance.get_city_count(), [&](int city) {
    const RawPoint raw = load_raw_point(instance, city);
    if (instance.p.non_finite && !(isfinite(raw.coordinates[0]) && isfinite(raw.coordinates[1]))) {
      *instance.p.non_finite = 1;
    }
    instance.get_points()[city] = normaliser.normalise_point(
        box.clamp_coordinate(0, raw.coordinates[0]), box.clamp_coordinate(1, raw.coordinates[1]));
  });
}

// Writes the seeds and first cities of the candidate tours of `best_decode`.
__device__ inline void write_sampling_params(const AugmentedInstance& instance, SortItem* items) {
  const TourParams& p = instance.p;
  const int city_count = instance.get_city_count();
  if (p.best_of.starts > 1) {
    block_sort(items, city_count, [&](int city) {
      return to_sort_key((instance.get_points()[city] - get_corner()).squared_norm());
    });
  }
  block_for_each(p.sampling.sample_count, [&](int sample) {
    const int64_t tour = int64_t{instance.index} * p.sampling.sample_count + sample;
    const int rank = p.best_of.get_start_rank(sample);
    p.seeds[tour] = p.best_of.get_seed(sample);
    p.first_cities[tour] = rank >= 0 && rank < city_count ? items[rank].index : -1;
  });
}

// Replaces the points with the distinct ones, sorted by x and then y. Returns their count.
__device__ inline int merge_locations(const AugmentedInstance& instance, SortItem* items) {
  const int city_count = instance.get_city_count();
  Point2* points = instance.get_points();
  block_sort(items, city_count, [&](int city) {
    return pack_key_index(to_sort_key(points[city].x), to_sort_key(points[city].y));
  });
  int count = 0;
  for (int base = 0; base < city_count; base += blockDim.x) {
    const int i = base + threadIdx.x;
    const bool is_new = i < city_count && (i == 0 || items[i].key != items[i - 1].key);
    const int location = block_exclusive_count(is_new, count) + is_new - 1;
    if (i >= city_count) continue;
    const auto [key, city] = items[i];
    instance.get_row(instance.p.arrays.members)[i] = city;
    instance.get_row(instance.p.arrays.locations)[city] = location;
    if (is_new) {
      instance.get_location_offsets()[location] = i;
      points[location] = {from_sort_key(key >> 32), from_sort_key(static_cast<unsigned>(key))};
    }
  }
  if (threadIdx.x == 0) instance.get_location_offsets()[count] = city_count;
  return count;
}

PTRNET_INLINE int count_weight_parts(const TourParams& p) {
  return EncoderBlocks::count_blocks(p.weights) + (p.plan.is_warp_per_tour ? kWeightPartCount : 0);
}

__device__ inline void convert_weights(const TourParams& p, int part) {
  const int block_count = EncoderBlocks::count_blocks(p.weights);
  if (part < block_count) return split_encoder_block(p, part);
  if (p.weights.is_bfloat16)
    return WarpWeights<true>::get_in_scratch(p).fill(p, part - block_count);
  WarpWeights<false>::get_in_scratch(p).fill(p, part - block_count);
}

__global__ void __launch_bounds__(kMaxInstanceThreads, 1)
    prepare_kernel(const __grid_constant__ TourParams p, int) {
  __shared__ SortItem shared_items[kMaxSharedSortItems];
  if (blockIdx.x >= p.augmented_count) return convert_weights(p, blockIdx.x - p.augmented_count);
  const AugmentedInstance instance{p, blockIdx.x};
  SortItem* items =
      p.batch.city_count > kMaxSharedSortItems ? instance.get_row(p.arrays.items) : shared_items;

  const BoundingBox whole = compute_bounding_box(instance, [](RawPoint) { return true; });
  normalise_instance(instance, whole);
  if (p.is_best_of()) write_sampling_params(instance, items);
  int node_count = instance.get_city_count();
  if (p.weights.has_sectors()) {
    normalise_instance(instance, compute_box_without_outlier(instance, whole));
    node_count = merge_locations(instance, items);
  }
  if (threadIdx.x == 0) instance.get_node_count() = node_count;
  if (p.weights.has_attention_encoder() && !p.plan.is_sorted)
    build_tree(instance, node_count, items);
}

}  // namespace ptrnet::cuda
