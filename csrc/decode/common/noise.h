// Counter-based Gumbel noise. C++ port of `ptrnet_fast/model/noise.py`.
#pragma once

#include <math.h>

#include <cstdint>

#include "common/inline.h"

namespace ptrnet {

PTRNET_INLINE uint32_t hash_uint32(uint32_t word) {
  for (int round = 0; round < 2; ++round) word = (word ^ word >> 16) * 0x45d9f3bu;
  return word ^ word >> 16;
}

// The noise of one step of one tour. Adding it to the logits turns the argmax into a sample.
struct Noise {
  float temperature;
  uint32_t key;

  static PTRNET_INLINE Noise for_step(float temperature, uint32_t seed, int step) {
    return {temperature, hash_uint32(hash_uint32(seed) + step)};
  }

  PTRNET_INLINE float compute_for_city(int city) const {
    if (temperature == 0) return 0;
    const float uniform = ((hash_uint32(key + city) >> 9) + 0.5f) * 0x1p-23f;
#ifdef __CUDA_ARCH__
    // The fast logarithm is inaccurate near 1, which yields the largest noise values.
    return -temperature * logf(-log1pf(uniform - 1));
#else
    return -temperature * logf(-logf(uniform));
#endif
  }
};

}  // namespace ptrnet
