// Reductions over a warp or a block. All threads make each call, and all get the result.
#pragma once

#include "common/cuda/block.cuh"
#include "tsp/cuda/plan.h"

namespace ptrnet::tsp::cuda {

__device__ inline double warp_sum(double value) { return warp_reduce(value, Plus()); }

__device__ inline unsigned warp_sum(unsigned value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  return __reduce_add_sync(kAllLanes, value);
#else
  return warp_reduce(value, Plus());
#endif
}

// A branch on the result is one that the compiler knows not to split a warp.
__device__ inline bool warp_any(bool vote) { return warp_ballot(vote) != 0; }

// Includes a block barrier. `value` must not be NaN.
__device__ inline double block_max(double value) {
  return -block_reduce_idempotent(-value, Minimum());
}

// Includes a block barrier.
__device__ inline bool block_any(bool vote) { return warp_any(block_max(vote) > 0); }

}  // namespace ptrnet::tsp::cuda
