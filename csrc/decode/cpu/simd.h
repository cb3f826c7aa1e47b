// Vectors of PTRNET_LANES floats, in the namespace PTRNET_ISA so that builds never mix.
//
// Floating-point contraction is off and every fused multiply-add is explicit. A value is therefore
// rounded identically in each unrolling of a loop, which makes tours batch invariant.
#pragma once

#include <cstdint>
#include <cstring>

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "common/inline.h"

namespace ptrnet::cpu::PTRNET_ISA {

constexpr int kLanes = PTRNET_LANES;
using Vec = float __attribute__((vector_size(4 * kLanes)));
using Bits = uint32_t __attribute__((vector_size(4 * kLanes)));
using Ints = int32_t __attribute__((vector_size(4 * kLanes)));

// For operations on at most eight values.
constexpr int kNarrowLanes = kLanes < 8 ? kLanes : 8;
using NarrowVec = float __attribute__((vector_size(4 * kNarrowLanes)));

// Generic versions. The overloads below apply where the processor has the instruction.
template <class V>
PTRNET_INLINE V fma(V a, V b, V c) {
  return a * b + c;
}
template <class V>
PTRNET_INLINE V min(V a, V b) {
  return a < b ? a : b;
}
template <class V>
PTRNET_INLINE V max(V a, V b) {
  return a > b ? a : b;
}

// Returns a bit mask of the true lanes of a comparison.
template <class Mask>
PTRNET_INLINE unsigned to_bit_mask(Mask mask) {
  unsigned bits = 0;
  for (int lane = 0; lane < kLanes; ++lane) bits |= (mask[lane] & 1u) << lane;
  return bits;
}

#if PTRNET_LANES >= 8 && defined(__FMA__)
PTRNET_INLINE NarrowVec fma(NarrowVec a, NarrowVec b, NarrowVec c) {
  return _mm256_fmadd_ps(a, b, c);
}
PTRNET_INLINE NarrowVec min(NarrowVec a, NarrowVec b) { return _mm256_min_ps(a, b); }
PTRNET_INLINE NarrowVec max(NarrowVec a, NarrowVec b) { return _mm256_max_ps(a, b); }
#endif

#if PTRNET_LANES == 16 && defined(__AVX512F__)
constexpr int kRegisterCount = 32;
PTRNET_INLINE Vec fma(Vec a, Vec b, Vec c) { return _mm512_fmadd_ps(a, b, c); }
PTRNET_INLINE Vec min(Vec a, Vec b) { return _mm512_min_ps(a, b); }
PTRNET_INLINE Vec max(Vec a, Vec b) { return _mm512_max_ps(a, b); }
PTRNET_INLINE unsigned to_bit_mask(Ints m) {
  return _mm512_test_epi32_mask(__m512i(m), __m512i(m));
}
#elif PTRNET_LANES == 8 && defined(__FMA__)
constexpr int kRegisterCount = 16;
PTRNET_INLINE unsigned to_bit_mask(Ints mask) { return _mm256_movemask_ps(Vec(mask)); }
#elif PTRNET_LANES == 4 && defined(__aarch64__)
constexpr int kRegisterCount = 32;
PTRNET_INLINE Vec fma(Vec a, Vec b, Vec c) { return vfmaq_f32(c, a, b); }
PTRNET_INLINE Vec min(Vec a, Vec b) { return vminnmq_f32(a, b); }
PTRNET_INLINE Vec max(Vec a, Vec b) { return vmaxnmq_f32(a, b); }
#else
constexpr int kRegisterCount = kLanes == 16 ? 32 : 16;
#endif

template <class To, class From>
PTRNET_INLINE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

template <class V = Vec>
PTRNET_INLINE V broadcast(float x) {
  return x - V{};
}

// Loads `count` 32-bit words and zeroes the other lanes.
template <class V = Vec>
PTRNET_INLINE V load(const void* from, int count = sizeof(V) / sizeof(float)) {
  V x{};
  std::memcpy(&x, from, count * sizeof(float));
  return x;
}

template <class V>
PTRNET_INLINE void store(float* to, V x) {
  std::memcpy(to, &x, sizeof x);
}

// Returns the sum of the lanes of `x`, by pairwise reduction.
template <int Width = kLanes, class V>
PTRNET_INLINE float sum_lanes(V x) {
  if constexpr (Width == 4) {
    return (x[0] + x[2]) + (x[1] + x[3]);
  } else {
    typedef float Half __attribute__((vector_size(2 * Width)));
    Half halves[2];
    std::memcpy(halves, &x, sizeof x);
    return sum_lanes<Width / 2>(halves[0] + halves[1]);
  }
}

constexpr float kLog2e = 1.44269504089f;

// For x above 2^kSaturationExponent, 1 / (1 + x) is zero to float precision. A product of four such
// factors is finite.
constexpr int kSaturationExponent = 30;

// Replaces each x with 2^x, with x clamped to [-limit, limit] and limit <= 126. The relative error
// is below 2e-7. The vectors are interleaved, because a single one is a long dependency chain.
template <int Count>
PTRNET_INLINE void exp2(Vec (&xs)[Count], float limit = kSaturationExponent) {
  constexpr float kRound = 0x1.8p23f;  // adding it leaves the nearest integer in the low bits
  constexpr float kMinimax[] = {0.00132647291f, 0.00967151264f, 0.0555073374f,
                                0.240222421f,   0.693146978f,   1};
  Vec rounded[Count];
  Vec power[Count];
  for (int i = 0; i < Count; ++i) xs[i] = max(min(xs[i], broadcast(limit)), broadcast(-limit));
  for (int i = 0; i < Count; ++i) rounded[i] = xs[i] + kRound;
  for (int i = 0; i < Count; ++i) xs[i] -= rounded[i] - kRound;
  for (int i = 0; i < Count; ++i) power[i] = broadcast(kMinimax[0]);
  for (int term = 1; term < 6; ++term) {
    for (int i = 0; i < Count; ++i) power[i] = fma(power[i], xs[i], broadcast(kMinimax[term]));
  }
  for (int i = 0; i < Count; ++i) xs[i] = Vec(Bits(power[i]) + (Bits(rounded[i]) << 23));
}

// The number of vectors per iteration in a loop over a multiple of 32 floats.
constexpr int kUnrollCount = kLanes == 16 ? 2 : 4;

// out = 2^(factor x) for a multiple of 32 floats.
PTRNET_INLINE void compute_scaled_exp2(float factor, const float* x, float* out, int64_t count,
                                       float limit) {
  for (int64_t j = 0; j < count; j += kUnrollCount * kLanes) {
    Vec group[kUnrollCount];
    for (int i = 0; i < kUnrollCount; ++i) group[i] = load(x + j + i * kLanes) * factor;
    exp2(group, limit);
    for (int i = 0; i < kUnrollCount; ++i) store(out + j + i * kLanes, group[i]);
  }
}

}  // namespace ptrnet::cpu::PTRNET_ISA
