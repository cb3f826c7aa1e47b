// Warp-level collectives. All 32 lanes must make each call together.
#pragma once

#include <cstdint>
#include <cstring>

#include "common/cuda/device.h"

namespace ptrnet::cuda {

constexpr unsigned kAllLanes = 0xffffffffu;
constexpr unsigned kSignBit = 1u << 31;

__device__ inline int get_lane_id() { return threadIdx.x % kWarpSize; }
__device__ inline int get_warp_id() { return threadIdx.x / kWarpSize; }
__device__ inline int get_warp_count() { return blockDim.x / kWarpSize; }

// Returns the `value` of lane `source`.
template <class T>
__device__ inline T shuffle_from_lane(T value, int source) {
  return __shfl_sync(kAllLanes, value, source);
}

// Returns the warp id through a shuffle, which tells the compiler that branches on it are uniform.
__device__ inline unsigned get_uniform_warp_id() { return shuffle_from_lane(get_warp_id(), 0); }

// A lane mask has one bit per lane.
__device__ inline unsigned warp_ballot(bool vote) { return __ballot_sync(kAllLanes, vote); }
__device__ inline unsigned get_lower_lane_mask() { return (1u << get_lane_id()) - 1; }
__device__ inline int find_first_lane(unsigned lanes) { return __ffs(lanes) - 1; }
__device__ inline int find_last_lane(unsigned lanes) { return kWarpSize - 1 - __clz(lanes); }

struct Plus {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

struct Minimum {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return b < a ? b : a;
  }
};

// Reduces the values of lanes that are `Stride` apart in each group of `Lanes` consecutive lanes.
// Every lane gets the result. The size of T must be a multiple of 4 bytes.
template <int Lanes = kWarpSize, int Stride = 1, class T, class Combine>
__device__ inline T warp_reduce(T value, Combine combine) {
  constexpr int kWords = sizeof(T) / sizeof(unsigned);
#pragma unroll
  for (int distance = Lanes / 2; distance >= Stride; distance /= 2) {
    unsigned words[kWords];
    memcpy(words, &value, sizeof value);
#pragma unroll
    for (unsigned& word : words) word = __shfl_xor_sync(kAllLanes, word, distance);
    T other_value;
    memcpy(&other_value, words, sizeof other_value);
    value = combine(value, other_value);
  }
  return value;
}

// Inclusive scan: combines this lane's value with those of all lower lanes.
template <class T, class Combine>
__device__ inline T warp_scan(T value, Combine combine) {
#pragma unroll
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const T lower_value = __shfl_up_sync(kAllLanes, value, distance);
    if (get_lane_id() >= distance) value = combine(lower_value, value);
  }
  return value;
}

// Sums `Count` values across `Count` lanes that are 32 / Count apart, and returns sum i in the i-th
// of these lanes. At each stage a lane keeps half of its sums and sends the other half.
template <int Count>
__device__ inline float warp_reduce_scatter(float (&sums)[Count]) {
  constexpr int kStride = kWarpSize / Count;
#pragma unroll
  for (int half = Count / 2; half > 0; half /= 2) {
    const bool upper = get_lane_id() & (kStride * half);
#pragma unroll
    for (int i = 0; i < half; ++i) {
      const float kept_sum = upper ? sums[i + half] : sums[i];
      const float sent_sum = upper ? sums[i] : sums[i + half];
      sums[i] = kept_sum + __shfl_xor_sync(kAllLanes, sent_sum, kStride * half);
    }
  }
  return sums[0];
}

__device__ inline unsigned warp_min(unsigned value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  return __reduce_min_sync(kAllLanes, value);
#else
  return warp_reduce(value, Minimum());
#endif
}

__device__ inline unsigned warp_or(unsigned value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  return __reduce_or_sync(kAllLanes, value);
#else
  return warp_reduce(value, [](unsigned a, unsigned b) { return a | b; });
#endif
}

// A 32-bit key in the high word and an index in the low word. The minimum of several is their
// argmin, with ties broken by the lowest index.
using PackedKey = unsigned long long;
constexpr PackedKey kMaxPackedKey = ~PackedKey{0};

__device__ inline PackedKey pack_key_index(unsigned key, unsigned index) {
  return PackedKey{key} << 32 | index;
}
__device__ inline int unpack_index(PackedKey packed) {
  return static_cast<int>(packed);
}  // -1 for kNoRank

// Returns an integer with the sort order of `value`, which must not be NaN. Adding zero maps -0 to
// +0.
__device__ inline unsigned to_sort_key(float value) {
  const unsigned bits = __float_as_uint(value + 0.0f);
  return bits & kSignBit ? ~bits : bits | kSignBit;
}

__device__ inline float from_sort_key(unsigned key) {
  return __uint_as_float(key & kSignBit ? key ^ kSignBit : ~key);
}

__device__ inline PackedKey warp_min(PackedKey packed) {
  const unsigned key = packed >> 32;
  const unsigned min_key = warp_min(key);
  return pack_key_index(min_key, warp_min(key == min_key ? static_cast<unsigned>(packed) : ~0u));
}

// Sorts the unsigned or packed keys of all lanes with a bitonic network. Lane 0 gets the `Count`
// lowest.
template <class Key, int Count>
__device__ inline void warp_sort(Key (&keys)[Count]) {
  const auto select_key = [](bool is_lower, Key a, Key b) {
    if constexpr (sizeof(Key) == sizeof(unsigned)) {
      return is_lower ? min(a, b) : max(a, b);  // a single instruction
    } else {
      return (b < a) == is_lower ? b : a;
    }
  };
#pragma unroll
  for (int size = 2; size <= Count * kWarpSize; size *= 2) {
#pragma unroll
    for (int distance = size / 2; distance > 0; distance /= 2) {
#pragma unroll
      for (int i = 0; i < Count; ++i) {
        const int position = get_lane_id() * Count + i;
        const bool keeps_lower = !(position & distance) == !(position & size);
        const Key key = keys[i];
        if (distance >= Count) {
          keys[i] = select_key(keeps_lower, key, __shfl_xor_sync(kAllLanes, key, distance / Count));
        } else if (!(i & distance)) {
          keys[i] = select_key(keeps_lower, key, keys[i ^ distance]);
          keys[i ^ distance] = select_key(!keeps_lower, key, keys[i ^ distance]);
        }
      }
    }
  }
}

}  // namespace ptrnet::cuda
