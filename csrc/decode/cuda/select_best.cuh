// The last kernel of `best_decode`. One block per instance measures its candidate tours in global
// memory, one warp per tour, and copies the first shortest to the output.
#pragma once

#include "common/cuda/block.cuh"
#include "decode/cuda/params.h"

namespace ptrnet::cuda {

__device__ inline double compute_closed_length(const Batch& batch, int64_t instance,
                                               const int64_t* tour) {
  const int stop_count = batch.get_length(instance);
  double total = 0;
  for (int stop = get_lane_id(); stop < stop_count; stop += kWarpSize) {
    const int from = tour[stop ? stop - 1 : stop_count - 1];
    const int to = tour[stop];
    total += hypot(batch.get_coordinate(instance, to, 0) - batch.get_coordinate(instance, from, 0),
                   batch.get_coordinate(instance, to, 1) - batch.get_coordinate(instance, from, 1));
  }
  return warp_reduce(total, Plus());
}

__global__ void __launch_bounds__(kMaxInstanceThreads, 1)
    select_best_kernel(const __grid_constant__ TourParams p, int) {
  const int candidate_count = p.best_of.reflections * p.sampling.sample_count;
  const int64_t instance = blockIdx.x;
  const int64_t city_count = p.batch.city_count;
  const int64_t* tours = p.tours + instance * candidate_count * city_count;
  double* lengths = p.lengths + instance * candidate_count;

  double shortest = INFINITY;
  for (int candidate = get_uniform_warp_id(); candidate < candidate_count;
       candidate += get_warp_count()) {
    const double length = compute_closed_length(p.batch, instance, tours + candidate * city_count);
    if (get_lane_id() == 0) lengths[candidate] = length;
    shortest = fmin(shortest, length);
  }
  const double bound = block_reduce_idempotent(shortest, Minimum()) * kLengthTieFactor;

  int best = threadIdx.x;
  while (best < candidate_count && lengths[best] > bound) best += blockDim.x;
  best = block_reduce_idempotent(best, Minimum());
  block_for_each(city_count, [&](int64_t i) {
    p.batch.tours[instance * city_count + i] = tours[best * city_count + i];
  });
}

}  // namespace ptrnet::cuda
