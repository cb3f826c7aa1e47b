// The three device functions of `csrc/decode/cuda/tensor_cores.cuh`, as the PTX manual defines
// them.
#pragma once

#include "cuda_on_cpu.h"

namespace emulation {

constexpr int kHalfMantissaBits = 10;
constexpr int kMinHalfExponent = -14;
constexpr unsigned kHalfSign = 0x8000;
constexpr unsigned kHalfInfinity = 0x7c00;

inline unsigned to_half(float x) {
  const unsigned sign = signbit(x) ? kHalfSign : 0;
  if (!isfinite(x)) return sign | kHalfInfinity | isnan(x);
  const int exponent = std::max(ilogbf(x), kMinHalfExponent);
  // The mantissa includes its leading one, which increments the exponent field, as does rounding up
  // to 2.
  const unsigned mantissa = rintf(ldexpf(fabsf(x), kHalfMantissaBits - exponent));
  const unsigned bits = ((exponent - kMinHalfExponent) << kHalfMantissaBits) + mantissa;
  return sign | std::min(bits, kHalfInfinity);
}

inline float from_half(unsigned bits) {
  const unsigned magnitude = bits & (kHalfSign - 1);
  // Move the fields into a float, whose exponent bias is greater by 112.
  float value = __uint_as_float(magnitude << (23 - kHalfMantissaBits)) * 0x1p112f;
  if (magnitude >= kHalfInfinity) value = magnitude == kHalfInfinity ? INFINITY : NAN;
  return bits & kHalfSign ? -value : value;
}

// The manual does not specify the rounding of a product, so this uses the worst case: towards zero.
inline float round_towards_zero(double x) {
  const float nearest = static_cast<float>(x);
  return fabsf(nearest) > fabs(x) ? __uint_as_float(__float_as_uint(nearest) - 1) : nearest;
}

}  // namespace emulation

inline unsigned pack_halves(float first, float second) {
  return emulation::to_half(first) | emulation::to_half(second) << 16;
}

inline float2 unpack_halves(unsigned word) {
  return {emulation::from_half(word & 0xffff), emulation::from_half(word >> 16)};
}

// mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32. It reads nothing that a kernel allocates.
[[gnu::no_sanitize("address", "alignment"), gnu::flatten]] inline void mma(float (&sums)[4],
                                                                           uint4 a, uint2 b) {
  static struct {
    double rows[16][16];
    double columns[8][16];
  } operands[2];  // double-buffered, like `exchange_buffers`
  auto& [rows, columns] = operands[emulation::buffer_index];
  const int group = emulation::get_lane_id() / 4;
  const int pair = emulation::get_lane_id() % 4 * 2;
  const unsigned words[] = {a.x, a.y, a.z, a.w, b.x, b.y};
  double* destinations[] = {&rows[group][pair],     &rows[group + 8][pair],
                            &rows[group][pair + 8], &rows[group + 8][pair + 8],
                            &columns[group][pair],  &columns[group][pair + 8]};
#pragma GCC unroll 6
  for (int i = 0; i < 6; ++i) {
    destinations[i][0] = emulation::from_half(words[i] & 0xffff);
    destinations[i][1] = emulation::from_half(words[i] >> 16);
  }
  emulation::exchange_values(__LINE__);

#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    double sum = sums[i];
#pragma GCC unroll 16
    for (int k = 0; k < 16; ++k) sum += rows[group + i / 2 * 8][k] * columns[pair + i % 2][k];
    sums[i] = emulation::round_towards_zero(sum);
  }
}
