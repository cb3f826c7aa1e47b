#pragma once

#include <cstdint>

#include "common/inline.h"

namespace ptrnet {

// SplitMix64. A search iteration needs dozens of numbers per microsecond, and the output of the
// <random> distributions differs between standard libraries.
class Random {
 public:
  PTRNET_INLINE explicit Random(uint64_t seed) : state_(seed) {}

  // Skips `count` outputs in constant time.
  PTRNET_INLINE void discard(uint64_t count) { state_ += count * 0x9e3779b97f4a7c15; }

  PTRNET_INLINE uint64_t next_bits() {
    discard(1);
    uint64_t word = state_;
    word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9;
    word = (word ^ word >> 27) * 0x94d049bb133111eb;
    return word ^ word >> 31;
  }

  // Returns a value in [0, limit).
  int next_int(int limit) { return static_cast<int>((next_bits() >> 32) * limit >> 32); }

  // Returns a value in the open interval (0, 1).
  double next_uniform() { return (static_cast<int64_t>(next_bits() >> 12) + 0.5) * 0x1p-52; }

  bool next_bernoulli(double probability) { return next_uniform() < probability; }

 private:
  uint64_t state_;
};

}  // namespace ptrnet
