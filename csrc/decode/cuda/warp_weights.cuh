// The decoder's weights in the layout that `warp_tours.cuh` copies to shared memory. The prepare
// kernel writes them to global scratch, with one block per `WeightPart`.
#pragma once

#include "decode/cuda/candidates.cuh"
#include "decode/cuda/lstm.cuh"
#include "decode/cuda/tensor_cores.cuh"

namespace ptrnet::cuda {

// Depth steps: the hidden state, the pooled glimpses, and the context features.
constexpr int kGateSteps = 2 * Channels::kSteps + 1;

// Parts 0 to kGateSteps - 1 are the depth steps of the gates.
enum WeightPart {
  kQueryPart = kGateSteps,
  kFeaturesPart,
  kKeyPart,
  kVectorsPart,
  kWeightPartCount
};

template <bool Bfloat16>
struct WarpWeights {
  static constexpr int kSize = kWarpModelSize;

  GateMatrix<kGateSteps, Bfloat16> gates;
  RowsProduct::Matrix features;
  RowsProduct::Matrix key;
  RowsProduct::Matrix query;
  InputWeights<kSize> input_weights;
  float key_bias[kSize];
  float v[kSize];
  float first_input[kSize];

  static __device__ WarpWeights& get_in_scratch(const TourParams& p) {
    return *reinterpret_cast<WarpWeights*>(p.warp_weights);
  }

  __device__ void fill(const TourParams& p, int part) {
    const Weights& w = p.weights;
    const auto load_weight = [&](int64_t offset, int depth, int k, int column) {
      return k < depth ? load_packed_weight<Bfloat16>(w, offset, depth, k, column) : 0;
    };
    switch (part) {
      case kQueryPart:
        return query.fill(
            [&](int k, int j) { return load_weight(w.get_output_offset(kDecoder), kSize, k, j); });
      case kFeaturesPart:
        return features.fill(
            [&](int k, int j) { return Candidate::get_weight(p.io_layers, k, j); });
      case kKeyPart:
        return key.fill([&](int k, int j) { return p.io_layers.key.get_weight(k, j); });
      case kVectorsPart:
        input_weights.fill(w, kDecoder);
        return block_for_each(kSize, [&](int j) {
          key_bias[j] = p.io_layers.key.bias[j];
          v[j] = w.get_v()[j];
          first_input[j] = p.io_layers.first_input[j];
        });
      default:
        gates.fill(part, [&](int k, int gate, int unit) {
          return load_weight(0, 2 * kSize + kContextFeatureCount, k, gate * kSize + unit);
        });
    }
  }
};

}  // namespace ptrnet::cuda
