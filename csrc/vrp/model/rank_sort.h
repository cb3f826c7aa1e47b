// A branch-free sort of a few items: the rank of each is the number of smaller keys.
#pragma once

#include "common/packed_keys.h"

namespace ptrnet::vrp {

constexpr int kMaxRankSortSize = 64;

// Returns a key with approximately the order of `value`. Its low bits are free for an index.
inline int32_t make_rank_key(double value) {
  return (make_sort_key(value, 0) >> 33) & ~(kMaxRankSortSize - 1);
}

// `get_key(item)` returns a key from `make_rank_key`. The sort is stable.
template <class GetKey>
void rank_sort(int* items, int count, GetKey get_key) {
  constexpr int kLanes = 16;
  int32_t keys[kMaxRankSortSize];
  int32_t unsorted[kMaxRankSortSize];
  int32_t ranks[kMaxRankSortSize];
  for (int block = 0; block < count; block += kLanes) std::fill_n(keys + block, kLanes, 0);
  for (int i = 0; i < count; ++i) {
    unsorted[i] = items[i];
    keys[i] = get_key(items[i]) | i;
  }
  for (int block = 0; block < count; block += kLanes) {
    int32_t smaller_counts[kLanes] = {};
    for (int i = 0; i < count; ++i) {
      for (int lane = 0; lane < kLanes; ++lane)
        smaller_counts[lane] += keys[i] < keys[block + lane];
    }
    std::copy_n(smaller_counts, kLanes, ranks + block);
  }
  for (int i = 0; i < count; ++i) items[ranks[i]] = unsorted[i];
}

}  // namespace ptrnet::vrp
