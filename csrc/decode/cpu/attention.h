// Additive attention, as a cost to minimise.
//
// v . tanh(k + q) = sum(v) - 2 sum(v / (1 + e^2k e^2q)), so the best city has the smallest last
// sum. With e^2k taken once per city and e^2q once per step, no exponential is left in the inner
// loop.
#pragma once

#include "decode/common/noise.h"
#include "decode/cpu/simd.h"

namespace ptrnet::cpu::PTRNET_ISA {

// Queries are clamped at 2^+-126. That is exact for keys within 2^+-96, whose products with a
// clamped query are saturated anyway; instances with larger keys use `compute_direct_cost`.
constexpr float kQueryLimit = 126;
constexpr float kMaxFactoredKey = (kQueryLimit - kSaturationExponent) / (2 * kLog2e);

inline bool can_factor(const float* keys, int64_t count) {
  Vec max_magnitude{};
  for (int64_t j = 0; j < count; j += kLanes)
    max_magnitude = max(max(load(keys + j), -load(keys + j)), max_magnitude);
  return to_bit_mask(max_magnitude > kMaxFactoredKey) == 0;
}

// Replaces x by e^2x.
inline void exponentiate_in_place(float* x, int64_t count) {
  compute_scaled_exp2(2 * kLog2e, x, x, count, kQueryLimit);
}

// Returns the cost terms of `Count` vectors of unfactored keys and queries, of which `lane_count`
// lanes are loaded.
template <int Count>
PTRNET_INLINE Vec compute_direct_terms(const float* key, const float* query, const float* v,
                                       int lane_count = kLanes) {
  Vec powers[Count];
  Vec total{};
  for (int i = 0; i < Count; ++i) {
    powers[i] =
        (load(key + i * kLanes, lane_count) + load(query + i * kLanes, lane_count)) * (2 * kLog2e);
  }
  exp2(powers);
  for (int i = 0; i < Count; ++i) total += load(v + i * kLanes, lane_count) / (powers[i] + 1);
  return total;
}

// Returns the cost of one city from an unfactored key and query of any size.
PTRNET_INLINE float compute_direct_cost(const float* key, const float* query, const float* v,
                                        int hidden_size) {
  Vec cost{};
  int j = 0;
  for (; j + 4 * kLanes <= hidden_size; j += 4 * kLanes)
    cost += compute_direct_terms<4>(key + j, query + j, v + j);
  for (; j + kLanes <= hidden_size; j += kLanes)
    cost += compute_direct_terms<1>(key + j, query + j, v + j);
  if (j < hidden_size) cost += compute_direct_terms<1>(key + j, query + j, v + j, hidden_size - j);
  return sum_lanes(cost);
}

// u / a + v / b, with one division.
PTRNET_INLINE Vec add_fractions(Vec u, Vec a, Vec v, Vec b) { return fma(u, b, v * a) / (a * b); }

// Writes the costs of the unfactored `keys` [Count, width], and overwrites `keys`. `width` is a
// multiple of kPanelWidth.
template <int Count, class Width>
PTRNET_INLINE void compute_additive_costs(float* keys, const float* query, const float* v,
                                          Width width, float* costs) {
  for (int i = 0; i < Count; ++i) {
    float* key = keys + i * width;
    for (int j = 0; j < width; j += kLanes) store(key + j, load(key + j) + load(query + j));
  }
  compute_scaled_exp2(2 * kLog2e, keys, keys, Count * width, kSaturationExponent);
  for (int i = 0; i < Count; ++i, keys += width) {
    Vec cost{};
    for (int j = 0; j < width; j += 2 * kLanes) {
      cost += add_fractions(load(v + j), load(keys + j) + 1, load(v + j + kLanes),
                            load(keys + j + kLanes) + 1);
    }
    costs[i] = sum_lanes(cost);
  }
}

// A branch-free running argmin that breaks ties by the lowest city. NaN is ordered too, so a city
// is always chosen.
class RunningArgmin {
 public:
  PTRNET_INLINE void update_minimum(int city, float cost, Noise noise) {
    if (noise.temperature != 0) cost -= 0.5f * noise.compute_for_city(city);
    const int32_t bits = bit_cast<int32_t>(cost + 0.0f);  // adding zero maps -0 to +0
    const uint64_t packed = uint64_t{uint32_t(bits ^ (bits >> 31 | INT32_MIN))} << 32 | city;
    min_key_ = packed < min_key_ ? packed : min_key_;
  }

  // Returns -1 before the first update.
  PTRNET_INLINE int get_city() const { return static_cast<int>(min_key_); }

 private:
  uint64_t min_key_ = UINT64_MAX;
};

// One instance's attention at one step.
struct Attention {
  const float* keys;   // [N, H]
  const float* query;  // [H]
  const float* v;      // [H]
  int hidden_size;     // H, a multiple of two vectors
  bool is_factored;    // `keys` and `query` hold e^2k and e^2q

  int find_best_city(const int* cities, int count, Noise noise) const {
    RunningArgmin best;
    int i = 0;
    if (is_factored) {
      for (; i + 4 <= count; i += 4) score_factored<4>(cities + i, noise, best);
      for (; i < count; ++i) score_factored<1>(cities + i, noise, best);
    } else {
      for (; i < count; ++i) {
        best.update_minimum(cities[i],
                            compute_direct_cost(get_key(cities[i]), query, v, hidden_size), noise);
      }
    }
    return best.get_city();
  }

 private:
  const float* get_key(int city) const { return keys + int64_t{city} * hidden_size; }

  template <int Cities>
  PTRNET_INLINE void score_factored(const int* cities, Noise noise, RunningArgmin& best) const {
    const Vec one = broadcast(1);
    const Vec max_denominator = broadcast(1 << kSaturationExponent);
    Vec costs[Cities] = {};
    for (int j = 0; j < hidden_size; j += 2 * kLanes) {
      const Vec q0 = load(query + j);
      const Vec q1 = load(query + j + kLanes);
      const Vec v0 = load(v + j);
      const Vec v1 = load(v + j + kLanes);
#pragma GCC unroll 4
      for (int c = 0; c < Cities; ++c) {
        const float* k = get_key(cities[c]) + j;
        const Vec a = min(fma(load(k), q0, one), max_denominator);
        const Vec b = min(fma(load(k + kLanes), q1, one), max_denominator);
        costs[c] += add_fractions(v0, a, v1, b);
      }
    }
#pragma GCC unroll 4
    for (int c = 0; c < Cities; ++c) best.update_minimum(cities[c], sum_lanes(costs[c]), noise);
  }
};

}  // namespace ptrnet::cpu::PTRNET_ISA
