// The decoder network of an attention model of width 32, run by one warp with the weights in shared
// memory.
//
// Four lanes process one candidate, with eight channels each. In the LSTM each lane has one unit.
// The three matrix products of a step run on tensor cores. Encodings are read from global memory.
#pragma once

#include "decode/cuda/candidates.cuh"
#include "decode/cuda/warp_weights.cuh"

namespace ptrnet::cuda {

static_assert(kWarpModelSize == Channels::kCount && kCandidateLanes * kSliceSize == kDepthStep);

// Per-warp buffers through which lanes convert between data layouts.
struct alignas(16) WarpSharedStorage {
  float glimpses[kNeighbourCount][kWarpModelSize + kDepthStep];  // padded against bank conflicts
  unsigned pooled[kWarpModelSize];
  unsigned hidden[kWarpModelSize];
  union {
    SortedCandidates::SharedStorage sorted_candidates;
    TreeCandidates::SharedStorage tree_candidates;
  };
};

static_assert(sizeof(WarpWeights<true>) == kBfloat16WeightsBytes &&
              sizeof(WarpWeights<false>) == kFloatWeightsBytes &&
              sizeof(WarpSharedStorage) == kWarpStorageBytes);

// The decoder network for one tour.
template <bool Bfloat16>
class WarpDecoder {
 public:
  __device__ WarpDecoder(const AugmentedInstance& instance, const WarpWeights<Bfloat16>& weights,
                         WarpSharedStorage& storage)
      : weights_(weights),
        storage_(storage),
        arrays_(instance.p.arrays),
        city_offset_(instance.get_city_offset()),
        current_role_(WarpWeights<Bfloat16>::get_in_scratch(instance.p).first_input +
                      get_slice_offset()) {}

  // Computes the part of the gates that needs no candidate.
  __device__ GateProduct multiply_recurrent_weights() const {
    GateProduct gates;
    gates.accumulate(weights_.gates, 0, hidden_[0]);
    gates.accumulate(weights_.gates, 1, hidden_[1]);
    return gates;
  }

  // Returns the logit of this lane's candidate plus sum(v), using tanh(x) + 1 = 2 sigmoid(2x).
  // get_gates() returns the result of `multiply_recurrent_weights`.
  template <class GetGates>
  __device__ float compute_logit(GetGates get_gates, const Candidate& candidate, Point2 position) {
    const SplitSlice features[] = {split_floats(select_feature_slice(candidate, 0)),
                                   split_floats(select_feature_slice(candidate, kDepthStep))};
    const Channels glimpses = compute_glimpse(candidate, features);
    GateProduct gates = get_gates();
    gates.accumulate(weights_.gates, kGateSteps - 1, features[0]);
    SplitSlice pooled[Channels::kSteps];
    const float total = pool_glimpses(glimpses);
    RowsProduct product(Channels::load(weights_.key_bias + get_slice_offset()));
    product.accumulate(glimpses, weights_.key);
    broadcast_vector(total * kPoolingWeight, storage_.pooled, pooled);
    gates.accumulate(weights_.gates, 2, pooled[0]);
    gates.accumulate(weights_.gates, 3, pooled[1]);
    const float output =
        weights_.input_weights.update_unit(get_lane_id(), gates.get_result(), position, cell_);
    set_lstm_state({output, cell_});

    product.accumulate<Bfloat16>(hidden_, weights_.query);
    Channels sums = product.get_result();
    float sum = 0;
    sums.combine_with(Channels::load(weights_.v + get_slice_offset()),
                      [&](float x, float v) { return sum = fmaf(v, sigmoid(x, 2), sum); });
    return 2 * warp_reduce<kCandidateLanes>(sum, Plus());
  }

  // The hidden and cell state of this lane's unit.
  __device__ float2 get_lstm_state() const { return {output_, cell_}; }
  __device__ void set_lstm_state(float2 state) {
    output_ = state.x;
    cell_ = state.y;
    broadcast_vector(output_, storage_.hidden, hidden_);
  }

  __device__ void visit_city(int city) {
    current_role_ = get_slice_address(arrays_.roles, city, 4) + kSize;
  }

 private:
  static constexpr int kSize = kWarpModelSize;

  // Returns this lane's first slice of a city's first row, in an array with `row_count` rows per
  // city.
  __device__ const float* get_slice_address(const float* array, int city, int row_count) const {
    return array + ((city_offset_ + city) * row_count * kSize + get_slice_offset());
  }

  // Returns this lane's slice of the 16 features from `first`. Selecting instead of indexing keeps
  // them in registers.
  static __device__ float4 select_feature_slice(const Candidate& candidate, int first) {
    float4 slice{};
#pragma unroll
    for (int t = 0; t < kCandidateLanes; ++t) {
      const int index = first + t * kSliceSize;
      const float* features = candidate.features;
      if (index < Candidate::kFeatureCount && (t == 0 || t == get_lane_slice())) {
        slice = {features[index], features[index + 1], features[index + 2], features[index + 3]};
      }
    }
    return slice;  // values beyond the last feature have zero weights
  }

  __device__ Channels compute_glimpse(const Candidate& candidate,
                                      const SplitSlice (&features)[2]) const {
    Channels sums = Channels::load(current_role_);
    sums.combine_with(Channels::load(get_slice_address(arrays_.roles, candidate.city, 4)), Plus());
    const float* links = get_slice_address(arrays_.links, candidate.city, kNeighbourCount);
#pragma unroll
    for (int i = 0; i < kNeighbourCount; ++i) {
      sums.combine_with(Channels::load(links + i * kSize), [&](float sum, float link) {
        return fmaf(candidate.link_weights[i], link, sum);
      });
    }
    RowsProduct product(sums);
    product.accumulate(features, weights_.features);
    sums.combine_with(product.get_result(),
                      [&](float, float x) { return candidate.is_valid ? fmaxf(x, 0) : 0; });
    return sums;
  }

  // Broadcasts a vector with one `value` per lane to every group, split into float16 halves.
  static __device__ void broadcast_vector(float value, unsigned* words,
                                          SplitSlice (&vector)[Channels::kSteps]) {
    words[get_lane_id()] = split_scalar(value);
    __syncwarp();
#pragma unroll
    for (int i = 0; i < Channels::kSteps; ++i) {
      vector[i] = gather_halves(
          *reinterpret_cast<const uint4*>(words + i * kDepthStep + get_slice_offset()));
    }
  }

  // Returns the sum of the candidates' glimpses in this lane's channel.
  __device__ float pool_glimpses(const Channels& glimpses) const {
    glimpses.store(storage_.glimpses[get_candidate_slot()] + get_slice_offset());
    __syncwarp();
    float total = storage_.glimpses[0][get_lane_id()];
#pragma unroll
    for (int i = 1; i < kNeighbourCount; ++i) total += storage_.glimpses[i][get_lane_id()];
    return total;
  }

  const WarpWeights<Bfloat16>& weights_;
  WarpSharedStorage& storage_;
  const InstanceArrays& arrays_;
  unsigned city_offset_;
  const float* current_role_;  // this lane's slice of the current city's term in the glimpses
  SplitSlice hidden_[Channels::kSteps] = {};
  float output_ = 0;
  float cell_ = 0;
};

}  // namespace ptrnet::cuda
