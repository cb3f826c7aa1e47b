// Masked additive attention and argmax, for the step kernel and the tour kernels.
//
// Warps stride over the cities and a warp's lanes split the hidden units, so each unvisited key is
// read once, coalesced, and visited keys are not read. A warp scores four unvisited cities at once,
// which share the query loads and one reduction. Warps combine their results in shared memory.
#pragma once

#include "common/cuda/block.cuh"
#include "decode/common/noise.h"
#include "decode/common/pointer_params.h"
#include "decode/cuda/params.h"

namespace ptrnet::cuda {

constexpr float kLog2e = 1.442695041f;

// Each takes two special-function instructions, and has an absolute error near 2e-7.
__device__ inline float sigmoid(float x, float slope = 1) {
  return __fdividef(1, 1 + exp2f(x * (-slope * kLog2e)));
}
__device__ inline float fast_tanh(float x) { return fmaf(2, sigmoid(x, 2), -1); }

// The highest logit has the lowest key. NaN counts as minus infinity.
__device__ inline PackedKey pack_logit_key(float logit, const Noise& noise, int city) {
  return pack_key_index(~to_sort_key(fmaxf(logit + noise.compute_for_city(city), -INFINITY)), city);
}

struct PointerAttention {
  const float* query;  // [width]
  const float* v;      // [width]
  int width;
  Noise noise;

  // Returns, in every lane, the city's key for the logit v . tanh(key + query) plus noise.
  __device__ PackedKey score_city(int city, const float* key) const {
    return score_keys<1>({key}, 1, city);
  }

  // Returns, in every lane, this warp's best key. `group_size` warps share the cities.
  __device__ PackedKey scan_cities(const float* keys, const uint8_t* visited, int city_count,
                                   int group_size) const {
    constexpr int kCitiesPerPass = 4;
    PackedKey best = kMaxPackedKey;
    for (int first = get_uniform_warp_id() % group_size; first < city_count;
         first += group_size * kWarpSize) {
      const int lane_city = first + get_lane_id() * group_size;
      for (unsigned unvisited = warp_ballot(lane_city < city_count && !visited[lane_city]);
           unvisited;) {
        const int count = min(__popc(unvisited), kCitiesPerPass);
        const int slot = get_lane_id() / (kWarpSize / kCitiesPerPass);
        const float* rows[kCitiesPerPass];
        int city = 0;
#pragma unroll
        for (int i = 0; i < kCitiesPerPass; ++i, unvisited &= unvisited - 1) {
          const int next = unvisited ? first + find_first_lane(unvisited) * group_size : first;
          rows[i] = keys + int64_t{next} * width;
          if (i == slot) city = next;
        }
        const PackedKey packed_key = score_keys(rows, count, city);
        if (slot < count && packed_key < best) best = packed_key;
      }
    }
    return warp_min(best);
  }

 private:
  // Scores the first `count` keys. The lanes form `Slots` groups, and group i returns the result
  // for keys[i].
  template <int Slots>
  __device__ PackedKey score_keys(const float* const (&keys)[Slots], int count, int city) const {
    float sums[Slots] = {};
#pragma unroll 4
    for (int j = get_lane_id(); j < width; j += kWarpSize) {
      const float query_value = query[j];
      const float weight = v[j];
#pragma unroll
      for (int i = 0; i < Slots; ++i) {
        if (i == 0 || i < count)
          sums[i] = fmaf(weight, fast_tanh(keys[i][j] + query_value), sums[i]);
      }
    }
    const float logit = warp_reduce<kWarpSize / Slots>(warp_reduce_scatter(sums), Plus());
    return pack_logit_key(logit, noise, city);
  }
};

// Returns the best city of each group of `group_size` warps, or -1, in all of its threads. The
// whole block calls this, with a barrier between two calls.
__device__ inline int reduce_group_argmax(PackedKey warp_key, int group_size) {
  __shared__ PackedKey keys[kMaxWarps];
  if (get_lane_id() == 0) keys[get_warp_id()] = warp_key;
  __syncthreads();
  return unpack_index(
      warp_min(keys[get_warp_id() / group_size * group_size + get_lane_id() % group_size]));
}

// One block per instance. It writes only the chosen index to global memory.
__global__ void __launch_bounds__(kMaxWarps* kWarpSize, 1) pointer_step_kernel(PointerParams p) {
  const int64_t instance = blockIdx.x;
  const int64_t first = instance * p.city_count;
  const PointerAttention pointer{p.query + instance * p.hidden_size, p.v, p.hidden_size, {}};
  const int best =
      reduce_group_argmax(pointer.scan_cities(p.keys + first * p.hidden_size, p.visited + first,
                                              p.city_count, get_warp_count()),
                          get_warp_count());
  if (threadIdx.x == 0) p.chosen[instance] = best;
}

// Returns the block size, a power of two that is large if the instances do not fill the device.
inline int choose_pointer_step_block_size(const PointerParams& p, int multiprocessor_count) {
  int count = kMaxWarps;
  while (count > 4 && p.instance_count * count > int64_t{2} * kMaxWarps * multiprocessor_count)
    count /= 2;
  while (count > 1 && count / 2 >= p.city_count) count /= 2;
  return count * kWarpSize;
}

}  // namespace ptrnet::cuda
