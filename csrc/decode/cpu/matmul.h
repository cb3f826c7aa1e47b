// Products of a few rows with a packed matrix, on one thread, with the accumulators in registers.
//
// A panel holds kPanelWidth columns for every k. A strip is two vectors of a panel, 16 columns
// apart: the two vectors that one load of bfloat16 pairs unpacks into. Each output is one chain of
// multiply-adds in order of k, regardless of the row count and the element type.
#pragma once

#include "decode/cpu/kernels.h"
#include "decode/cpu/simd.h"

namespace ptrnet::cpu::PTRNET_ISA {

constexpr int kHalfPanel = kPanelWidth / 2;
constexpr int kStripsPerPanel = kHalfPanel / kLanes;
constexpr int kPrefetchRows = 12;

// Column j of a panel in the low half, column j + 16 in the high half.
using Bfloat16Pair = uint32_t;

template <class Word>
constexpr int kPanelWords = kPanelWidth;
template <>
inline constexpr int kPanelWords<Bfloat16Pair> = kHalfPanel;

PTRNET_INLINE void load_strip(const float* from, Vec& low, Vec& high) {
  low = load(from);
  high = load(from + kHalfPanel);
}

PTRNET_INLINE void load_strip(const Bfloat16Pair* from, Vec& low, Vec& high) {
  const Bits pairs = Bits(load(from));
  low = Vec(pairs << 16);
  high = Vec(pairs & 0xffff0000u);
}

// A view of the rows of a matrix.
struct MatrixView {
  float* first;
  int64_t stride;
  int64_t column_stride = 1;  // must be 1 except in a product's input

  PTRNET_INLINE float* operator[](int64_t row) const { return first + row * stride; }
};

// out[rows, columns] = in[rows, depth] * panels[depth, columns] + bias
template <class Word>
struct Product {
  MatrixView in;
  const Word* panels;
  const float* bias;  // or null
  MatrixView out;
  int depth;
  int column_count;
};

// Epilogue flags: add to the existing `out`, and apply ReLU.
constexpr int kAccumulate = 1;
constexpr int kRelu = 2;

// Computes `Strips` strips from strip `first` on, with all the sums in registers.
template <int Flags, int Height, int Strips, class Word>
PTRNET_INLINE void multiply_block(const Product<Word>& p, int first) {
  const int64_t panel_words = int64_t{p.depth} * kPanelWords<Word>;
  const int panel = first / kStripsPerPanel;
  const int lane = first % kStripsPerPanel * kLanes;
  const Word* weights = p.panels + panel * panel_words + lane;

  Vec sums[Height][Strips][2] = {};
  const float* in = p.in.first;
#pragma GCC unroll 2
  for (int k = 0; k < p.depth; ++k, weights += kPanelWords<Word>, in += p.in.column_stride) {
#pragma GCC unroll 6
    for (int s = 0; s < Strips; ++s) {
      const Word* row = weights + s / kStripsPerPanel * panel_words;
      if (s % kStripsPerPanel == 0) __builtin_prefetch(row + kPrefetchRows * kPanelWords<Word>);
      Vec low;
      Vec high;
      load_strip(row + s % kStripsPerPanel * kLanes, low, high);
#pragma GCC unroll 6
      for (int r = 0; r < Height; ++r) {
        const Vec x = broadcast(in[r * p.in.stride]);
        sums[r][s][0] = fma(x, low, sums[r][s][0]);
        sums[r][s][1] = fma(x, high, sums[r][s][1]);
      }
    }
  }

#pragma GCC unroll 6
  for (int s = 0; s < Strips; ++s) {
#pragma GCC unroll 2
    for (int half = 0; half < 2; ++half) {
      const int column = (panel + s / kStripsPerPanel) * kPanelWidth + lane +
                         s % kStripsPerPanel * kLanes + half * kHalfPanel;
      const Vec bias = p.bias ? load(p.bias + column) : Vec{};
#pragma GCC unroll 6
      for (int r = 0; r < Height; ++r) {
        Vec sum = sums[r][s][half] + bias;
        if (Flags & kAccumulate) sum += load(p.out[r] + column);
        store(p.out[r] + column, Flags & kRelu ? max(sum, Vec{}) : sum);
      }
    }
  }
}

// A product of 1 to kTileRows rows.
template <int Flags = 0, int Height = kTileRows, class Word>
void multiply_rows(const Product<Word>& product, int row_count) {
  if constexpr (Height > 1) {
    if (row_count < Height) return multiply_rows<Flags, Height - 1>(product, row_count);
  }
  // To hide the multiply-add latency, use as many strips as fit in registers beside the rows'
  // inputs and one strip of weights.
  constexpr int kMaxStrips = (kRegisterCount - Height - 3) / (2 * Height);
  constexpr int kStrips = kMaxStrips >= 4 ? 4 : kMaxStrips >= 2 ? 2 : 1;
  const Product<Word> p = product;  // a copy that the stores cannot alias
  const int strip_count = p.column_count / (2 * kLanes);
  int s = 0;
  for (; s + kStrips <= strip_count; s += kStrips) multiply_block<Flags, Height, kStrips>(p, s);
  for (; s < strip_count; ++s) multiply_block<Flags, Height, 1>(p, s);
}

// Applies a linear layer to any number of rows. The last two tiles are balanced, because a short
// tile is slow.
template <int Flags = 0>
PTRNET_INLINE void apply_linear(const Linear& layer, MatrixView in, MatrixView out, int row_count) {
  Product<float> product{in, layer.panels, layer.bias, out, layer.depth, layer.column_count};
  for (int height; row_count > 0; row_count -= height) {
    height = row_count <= kTileRows      ? row_count
             : row_count < kTileRows + 4 ? (row_count + 1) / 2
                                         : kTileRows;
    multiply_rows<Flags>(product, height);
    product.in.first = product.in[height];
    product.out.first = product.out[height];
  }
}

}  // namespace ptrnet::cpu::PTRNET_ISA
