// Branch-free selection and sorting on keys that pack a value with an index. Branch mispredictions
// would otherwise dominate the setup time.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <vector>

#include "common/inline.h"

namespace ptrnet {

// A finite substitute for infinity, safe in arithmetic. It exceeds any sum of valid distances.
constexpr double kForbiddenCost = 1e300;

constexpr int64_t kPackedIndexMask = (1 << 20) - 1;

// Replaces the low mantissa bits of the finite `value` with `index`, so that min is also argmin.
PTRNET_INLINE double pack_index(double value, int64_t index) {
  int64_t bits;
  std::memcpy(&bits, &value, sizeof bits);
  bits = (bits & ~kPackedIndexMask) | index;
  std::memcpy(&value, &bits, sizeof bits);
  return value;
}

PTRNET_INLINE int unpack_index(double value) {
  int64_t bits;
  std::memcpy(&bits, &value, sizeof bits);
  return static_cast<int>(bits & kPackedIndexMask);
}

// Unlike std::min and std::max these return by value, so that loops over them vectorise.
PTRNET_INLINE double min_value(double a, double b) { return a < b ? a : b; }
PTRNET_INLINE double max_value(double a, double b) { return a > b ? a : b; }

// Inserts `value` into the ascending array `smallest` of `count` entries, and drops the largest.
PTRNET_INLINE void insert_into_smallest(double* smallest, int count, double value) {
  for (int i = count - 1; i > 0; --i) {
    smallest[i] = max_value(smallest[i - 1], min_value(smallest[i], value));
  }
  smallest[0] = min_value(smallest[0], value);
}

constexpr uint64_t kSortKeyIndexMask = (1 << 26) - 1;

// Returns an integer key with the ordering of `value`, and `index` in the low bits to break ties.
inline uint64_t make_sort_key(double value, uint64_t index) {
  int64_t bits;
  std::memcpy(&bits, &value, sizeof bits);
  return ((bits ^ (bits >> 63 | INT64_MIN)) & ~kSortKeyIndexMask) | index;
}

// Stable radix sort of a vector of `make_sort_key` keys by sign, exponent and 12 mantissa bits.
template <class Keys>
void radix_sort_keys(Keys& keys) {
  constexpr int kPassCount = 3;
  constexpr int kLowestBit = 40;
  const auto get_digit = [](uint64_t key, int pass) {
    return key >> (kLowestBit + 8 * pass) & 255;
  };
  uint32_t offsets[kPassCount][257] = {};
  for (const uint64_t key : keys) {
    for (int pass = 0; pass < kPassCount; ++pass) ++offsets[pass][get_digit(key, pass) + 1];
  }
  for (int digit = 0; digit < 256; ++digit) {
    for (auto& pass_offsets : offsets) pass_offsets[digit + 1] += pass_offsets[digit];
  }
  Keys sorted(keys.size());
  for (int pass = 0; pass < kPassCount; ++pass) {
    for (const uint64_t key : keys) sorted[offsets[pass][get_digit(key, pass)]++] = key;
    keys.swap(sorted);
  }
}

}  // namespace ptrnet
