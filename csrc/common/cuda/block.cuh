// Block-level collectives. All threads of the block must make each call together.
#pragma once

#include "common/cuda/warp.cuh"

#ifdef __CUDACC__
#include <cuda_pipeline_primitives.h>
#endif

namespace ptrnet::cuda {

#ifdef __CUDACC__
__device__ inline char* get_dynamic_shared() {
  extern __shared__ uint4 words[];
  return reinterpret_cast<char*>(words);
}
#endif

// Calls use(index) for each index below `count`, in a block-stride loop.
template <class Index, class Use>
__device__ inline void block_for_each(Index count, Use use) {
  for (Index index = threadIdx.x; index < count; index += blockDim.x) use(index);
}

// `source`, `destination` and `bytes` must be multiples of 16. A barrier must follow.
__device__ inline void block_copy(const void* source, void* destination, int bytes) {
#pragma unroll 8
  for (int i = threadIdx.x; i < bytes / 16; i += blockDim.x) {
    static_cast<uint4*>(destination)[i] = __ldg(static_cast<const uint4*>(source) + i);
  }
}

// An asynchronous `block_copy` from global to shared memory. `wait_for_block_copy` and a barrier
// must precede any use of `destination`.
__device__ inline void start_block_copy(const void* source, void* destination, int bytes) {
  block_for_each(bytes / 16, [&](int i) {
    __pipeline_memcpy_async(static_cast<uint4*>(destination) + i,
                            static_cast<const uint4*>(source) + i, sizeof(uint4));
  });
  __pipeline_commit();
}

__device__ inline void wait_for_block_copy() { __pipeline_wait_prior(0); }

// Returns a shared array with the `value` of each warp's lane 0. Contains two barriers.
template <class T>
__device__ inline const T* gather_from_warps(T value) {
  alignas(T) __shared__ char memory[kMaxWarps * sizeof(T)];
  T* values = reinterpret_cast<T*>(memory);
  __syncthreads();  // the previous call's readers must finish first
  if (get_lane_id() == 0) values[get_warp_id()] = value;
  __syncthreads();
  return values;
}

// Reduces over the block. `combine` must be idempotent, as a minimum is.
template <class T, class Combine>
__device__ inline T block_reduce_idempotent(T value, Combine combine) {
  return warp_reduce(
      gather_from_warps(warp_reduce(value, combine))[get_lane_id() % get_warp_count()], combine);
}

// Returns `total` plus the number of lower threads whose `vote` is true, and adds the block's
// number of true votes to `total`.
__device__ inline int block_exclusive_count(bool vote, int& total) {
  const unsigned votes = warp_ballot(vote);
  const int* counts = gather_from_warps<int>(__popc(votes));
  int rank = total + __popc(votes & get_lower_lane_mask());
  for (int i = 0; i < get_warp_count(); ++i) {
    if (i < get_warp_id()) rank += counts[i];
    total += counts[i];
  }
  return rank;
}

struct alignas(16) SortItem {
  uint64_t key;
  int index;
};

// Fills `items` with the indices below `count`, sorted by get_key(index) and then by index. Begins
// and ends with a barrier.
//
// All comparisons of this bitonic network have the same direction, so those beyond `count` can be
// skipped.
template <class GetKey>
__device__ void block_sort(SortItem* items, int count, GetKey get_key) {
  __syncthreads();
  block_for_each(count, [&](int index) { items[index] = {get_key(index), index}; });
  for (int size = 2; size / 2 < count; size *= 2) {
    for (int distance = size / 2; distance > 0; distance /= 2) {
      __syncthreads();
      for (int pair = threadIdx.x; pair < count; pair += blockDim.x) {
        const int first = 2 * pair - (pair & (distance - 1));
        const int second = first ^ (distance == size / 2 ? size - 1 : distance);
        if (second >= count) continue;
        const SortItem a = items[first], b = items[second];
        if (b.key < a.key || (b.key == a.key && b.index < a.index)) {
          items[first] = b;
          items[second] = a;
        }
      }
    }
  }
  __syncthreads();
}

}  // namespace ptrnet::cuda
