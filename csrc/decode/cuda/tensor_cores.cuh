// Small matrix products on tensor cores, at nearly float32 precision.
//
// Every float is split into a high and a low float16 value, which together hold 22 of its bits, for
// magnitudes from 2^-25 to 65,504. Their products are exact and are summed in float32. The low
// halves occupy the rows or columns that a small product would leave empty.
//
// Lane 4g + t of a warp belongs to group g. It holds slice t: four consecutive values of the 16
// that one instruction sums over.
#pragma once

#include "common/cuda/warp.cuh"

#ifdef __CUDACC__
#include <cuda_fp16.h>
#endif

namespace ptrnet::cuda {

constexpr int kDepthStep = 16;
constexpr int kSliceSize = 4;

__device__ inline int get_lane_group() { return get_lane_id() / 4; }
__device__ inline int get_lane_slice() { return get_lane_id() % 4; }
__device__ inline int get_slice_offset() { return get_lane_slice() * kSliceSize; }

__device__ inline float dot(float4 a, float4 b, float start) {
  return fmaf(a.w, b.w, fmaf(a.z, b.z, fmaf(a.y, b.y, fmaf(a.x, b.x, start))));
}

__device__ inline float4 multiply_add(float4 a, float4 b, float4 c) {
  return {fmaf(a.x, b.x, c.x), fmaf(a.y, b.y, c.y), fmaf(a.z, b.z, c.z), fmaf(a.w, b.w, c.w)};
}

#ifdef __CUDACC__
// Rounds two floats to float16, with the first in the low half of the word.
__device__ inline unsigned pack_halves(float first, float second) {
  const __half2 halves = __floats2half2_rn(first, second);
  unsigned word;
  memcpy(&word, &halves, sizeof word);
  return word;
}

__device__ inline float2 unpack_halves(unsigned word) {
  return {__half2float(__ushort_as_half(word)), __half2float(__ushort_as_half(word >> 16))};
}

// sums [16, 8] += a [16, 16] b [16, 8], in the fragments of PTX's mma.m16n8k16:
//   a     the first two values of a slice of rows g and g + 8, then their last two
//   b     a slice of column g
//   sums  columns 2t and 2t + 1 of row g, then of row g + 8
__device__ inline void mma(float (&sums)[4], uint4 a, uint2 b) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
#else  // Turing's instruction has a depth of 8
  const auto accumulate_depth_8 = [&](unsigned upper, unsigned lower, unsigned column) {
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(upper), "r"(lower), "r"(column));
  };
  accumulate_depth_8(a.x, a.y, b.x);
  accumulate_depth_8(a.z, a.w, b.y);
#endif
}
#endif

// A slice, split into float16 halves.
struct alignas(16) SplitSlice {
  uint2 high;
  uint2 low;
};

__device__ inline SplitSlice split_floats(float4 x) {
  const uint2 high{pack_halves(x.x, x.y), pack_halves(x.z, x.w)};
  const float2 first_pair = unpack_halves(high.x);
  const float2 second_pair = unpack_halves(high.y);
  return {high,
          {pack_halves(x.x - first_pair.x, x.y - first_pair.y),
           pack_halves(x.z - second_pair.x, x.w - second_pair.y)}};
}

// `split_scalar` packs both halves of a value into a word; `gather_halves` makes a slice from four
// such words.
__device__ inline unsigned split_scalar(float x) {
  return pack_halves(x, x - unpack_halves(pack_halves(x, 0)).x);
}

__device__ inline SplitSlice gather_halves(uint4 words) {
  constexpr unsigned kFirstHalves = 0x5410;
  constexpr unsigned kSecondHalves = 0x7632;  // bytes of two words
  return {
      {__byte_perm(words.x, words.y, kFirstHalves), __byte_perm(words.z, words.w, kFirstHalves)},
      {__byte_perm(words.x, words.y, kSecondHalves), __byte_perm(words.z, words.w, kSecondHalves)}};
}

// Returns the slice of get_weight(k) that starts at k = `first`.
template <class GetWeight>
__device__ inline SplitSlice split_weights(int first, GetWeight get_weight) {
  return split_floats(
      {get_weight(first), get_weight(first + 1), get_weight(first + 2), get_weight(first + 3)});
}

__device__ inline uint4 interleave_rows(uint2 upper, uint2 lower) {
  return {upper.x, lower.x, upper.y, lower.y};
}

// A lane's part of one row of 32 channels: its slice of each half. The row is its group's.
struct Channels {
  static constexpr int kCount = 32;
  static constexpr int kSteps = kCount / kDepthStep;
  float4 slices[kSteps];

  // `row` points at this lane's first slice.
  static __device__ Channels load(const float* row) {
    const float4* slices = reinterpret_cast<const float4*>(row);
    return {{slices[0], slices[kDepthStep / kSliceSize]}};
  }

  // Takes each value from get_value(channel).
  template <class GetValue>
  static __device__ Channels generate(GetValue get_value) {
    const auto make_slice = [&](int j) {
      return float4{get_value(j), get_value(j + 1), get_value(j + 2), get_value(j + 3)};
    };
    return {{make_slice(get_slice_offset()), make_slice(kDepthStep + get_slice_offset())}};
  }

  __device__ Channels apply_relu() const {
    Channels result = *this;
    result.combine_with(result, [](float x, float) { return fmaxf(x, 0); });
    return result;
  }

  __device__ void store(float* row) const {
    float4* to = reinterpret_cast<float4*>(row);
    to[0] = slices[0];
    to[kDepthStep / kSliceSize] = slices[1];
  }

  // Sets each channel x to combine(x, the same channel of `other`).
  template <class Combine>
  __device__ void combine_with(const Channels& other, Combine combine) {
#pragma unroll
    for (int i = 0; i < kSteps; ++i) {
      const float4 a = slices[i];
      const float4 b = other.slices[i];
      slices[i] = {combine(a.x, b.x), combine(a.y, b.y), combine(a.z, b.z), combine(a.w, b.w)};
    }
  }
};

// Multiplies eight rows, one per group, by [32, 32] matrices. Rows 8 to 15 hold their low halves.
class RowsProduct {
 public:
  static constexpr int kTiles = Channels::kCount / 8;

  struct Matrix {
    SplitSlice fragments[Channels::kSteps][kTiles][kWarpSize];

    // The block fills it from get_weight(k, channel). Columns are permuted across the tiles so that
    // the result has the layout of `Channels`.
    template <class GetWeight>
    __device__ void fill(GetWeight get_weight) {
      for (int i = get_warp_id(); i < Channels::kSteps * kTiles; i += get_warp_count()) {
        const int step = i / kTiles;
        const int tile = i % kTiles;
        const int g = get_lane_group();
        const int channel = tile / 2 * kDepthStep + g / 2 * kSliceSize + tile % 2 * 2 + g % 2;
        fragments[step][tile][get_lane_id()] = split_weights(
            step * kDepthStep + get_slice_offset(), [&](int k) { return get_weight(k, channel); });
      }
    }
  };

  __device__ explicit RowsProduct(const Channels& start) {
#pragma unroll
    for (int i = 0; i < Channels::kSteps; ++i) {
      sums_[2 * i][0] = start.slices[i].x;
      sums_[2 * i][1] = start.slices[i].y;
      sums_[2 * i + 1][0] = start.slices[i].z;
      sums_[2 * i + 1][1] = start.slices[i].w;
    }
  }

  // bfloat16 weights have no low halves.
  template <bool Bfloat16 = false>
  __device__ void accumulate(const SplitSlice (&rows)[Channels::kSteps], const Matrix& matrix) {
#pragma unroll
    for (int step = 0; step < Channels::kSteps; ++step) {
      const uint4 a = interleave_rows(rows[step].high, rows[step].low);
#pragma unroll
      for (int tile = 0; tile < kTiles; ++tile) {
        const SplitSlice weights = matrix.fragments[step][tile][get_lane_id()];
        if (!Bfloat16) mma(sums_[tile], a, weights.low);
        mma(sums_[tile], a, weights.high);
      }
    }
  }

  __device__ void accumulate(const Channels& rows, const Matrix& matrix) {
    accumulate({split_floats(rows.slices[0]), split_floats(rows.slices[1])}, matrix);
  }

  __device__ Channels get_result() const {
    const auto sum_halves = [&](int tile, int i) { return sums_[tile][i] + sums_[tile][2 + i]; };
    return {{{sum_halves(0, 0), sum_halves(0, 1), sum_halves(1, 0), sum_halves(1, 1)},
             {sum_halves(2, 0), sum_halves(2, 1), sum_halves(3, 0), sum_halves(3, 1)}}};
  }

 private:
  float sums_[kTiles][4] = {};
};

// Multiplies an LSTM's [128, 16 * Steps] matrix by one vector, and gives lane j the four gates of
// unit j. Even columns hold the vector's high halves, and odd columns its low halves.
constexpr int kGateTiles = 4 * kWarpSize / 16;

template <int Steps, bool Bfloat16>
struct GateMatrix {
  static constexpr int kHalves = Bfloat16 ? 1 : 2;
  uint4 fragments[Steps][kGateTiles][kHalves][kWarpSize];  // high halves, then any low halves

  // The block fills one depth step from get_weight(k, gate, unit). Tiles 2t and 2t + 1 hold the
  // units 4g + t.
  template <class GetWeight>
  __device__ void fill(int step, GetWeight get_weight) {
    for (int tile = get_warp_id(); tile < kGateTiles; tile += get_warp_count()) {
      const int unit = get_lane_group() * 4 + tile / 2;
      const auto split_row = [&](int gate) {
        return split_weights(step * kDepthStep + get_slice_offset(),
                             [&](int k) { return get_weight(k, gate, unit); });
      };
      const SplitSlice upper = split_row(tile % 2 * 2);
      const SplitSlice lower = split_row(tile % 2 * 2 + 1);
      fragments[step][tile][0][get_lane_id()] = interleave_rows(upper.high, lower.high);
      if constexpr (!Bfloat16)
        fragments[step][tile][1][get_lane_id()] = interleave_rows(upper.low, lower.low);
    }
  }
};

class GateProduct {
 public:
  // Accumulates one depth step.
  template <class Matrix>
  __device__ void accumulate(const Matrix& matrix, int step, SplitSlice slice) {
    const uint2 column = get_lane_group() % 2 ? slice.low : slice.high;
#pragma unroll
    for (int tile = 0; tile < kGateTiles; ++tile) {
#pragma unroll
      for (int half = Matrix::kHalves - 1; half >= 0; --half) {
        mma(sums_[tile], matrix.fragments[step][tile][half][get_lane_id()], column);
      }
    }
  }

  __device__ float4 get_result() const {
    float4 gates{};
#pragma unroll
    for (int t = 0; t < 4; ++t) {
      const float (&first_pair)[4] = sums_[2 * t];
      const float (&second_pair)[4] = sums_[2 * t + 1];
      const float4 lane_gates{first_pair[0] + first_pair[1], first_pair[2] + first_pair[3],
                              second_pair[0] + second_pair[1], second_pair[2] + second_pair[3]};
      if (t == 0 || t == get_lane_slice()) gates = lane_gates;
    }
    return gates;
  }

 private:
  float sums_[kGateTiles][4] = {};
};

}  // namespace ptrnet::cuda
