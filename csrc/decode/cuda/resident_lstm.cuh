// An LSTM of 128 units with bfloat16 weights, as in the classic model, held in a block's registers.
//
// A warp has 16 units, whose four gates and output are the rows of its five tensor-core tiles. The
// eight columns of a product hold the high and low halves of four hidden states, which pass through
// shared memory. A lane receives the gates of two units for one row of the task's tile, and stores
// their cells.
#pragma once

#include "decode/cuda/lstm.cuh"
#include "decode/cuda/tensor_cores.cuh"

namespace ptrnet::cuda {

static_assert(kResidentThreads / kWarpSize * kDepthStep == kResidentSize && kMaxRows == 4);

class ResidentLstm {
 public:
  static constexpr int kSize = kResidentSize;
  static constexpr int kGates = 4;
  static constexpr int kSteps = kSize / kDepthStep;

  // The hidden states in float16. Its rows are padded against bank conflicts.
  struct alignas(16) Halves {
    uint16_t columns[2 * kMaxRows][kSize + 2 * kDepthStep];
  };

  struct State {
    float2 hidden;
    float2 cell;
  };

  // Hidden states, keys and queries are stored in the column order of a packed panel, so that one
  // weight word serves both of a lane's units. Returns the unit at `position` in that order.
  static __device__ int get_unit(int position) {
    return position / kPanelWidth * kPanelWidth + position % kPanelWidth / 2 +
           position % 2 * (kPanelWidth / 2);
  }

  // Return this lane's row of the tile, and the position of its first unit.
  static __device__ int get_row() { return get_lane_slice(); }
  static __device__ int get_unit_position() {
    return get_warp_id() * kDepthStep + 2 * get_lane_group();
  }

  __device__ ResidentLstm(const Weights& w, LstmId lstm) {
    constexpr int kRowWords = kPanelWidth / 2;
    const unsigned* words =
        static_cast<const unsigned*>(w.matrices) + w.get_gates_offset(lstm) / 2 +
        get_unit_position() / kPanelWidth * kSize * kRowWords +
        get_unit_position() % kPanelWidth / 2 + get_unit(get_first_input(0)) * kRowWords;
#pragma unroll
    for (int tile = 0; tile <= kGates; ++tile) {
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        const auto load_pair = [&](int k) {
          return words[tile * kSize * kSize / 2 + get_unit(k) * kRowWords];
        };
        const auto get_first_weight = [&](int k) { return __uint_as_float(load_pair(k) << 16); };
        const auto get_second_weight = [&](int k) {
          return __uint_as_float(load_pair(k) & 0xffff0000u);
        };
        const int k = get_first_input(step) - get_first_input(0);
        tiles_[tile][step] = interleave_rows(split_weights(k, get_first_weight).high,
                                             split_weights(k, get_second_weight).high);
      }
    }
  }

  // Writes this lane's hidden units to shared memory. A barrier must follow.
  static __device__ void store_hidden_state(float2 hidden, Halves& halves) {
    const SplitSlice halves_pair = split_floats({hidden.x, hidden.y, 0, 0});
    *reinterpret_cast<unsigned*>(&halves.columns[2 * get_row()][get_unit_position()]) =
        halves_pair.high.x;
    *reinterpret_cast<unsigned*>(&halves.columns[2 * get_row() + 1][get_unit_position()]) =
        halves_pair.low.x;
  }

  // Computes the recurrent part of the next gates, and returns the output projection of the lane's
  // units.
  __device__ float2 multiply_hidden_state(const Halves& halves) {
    float sums[kGates + 1][4] = {};
#pragma unroll
    for (int step = 0; step < kSteps; step += 2) {
      const uint4 slices =
          *reinterpret_cast<const uint4*>(&halves.columns[get_lane_group()][get_first_input(step)]);
#pragma unroll
      for (int tile = 0; tile <= kGates; ++tile) {
        mma(sums[tile], tiles_[tile][step], {slices.x, slices.y});
      }
#pragma unroll
      for (int tile = 0; tile <= kGates; ++tile) {
        mma(sums[tile], tiles_[tile][step + 1], {slices.z, slices.w});
      }
    }
    const auto sum_halves = [&](int tile, int i) {
      return sums[tile][2 * i] + sums[tile][2 * i + 1];
    };
#pragma unroll
    for (int i = 0; i < 2; ++i)
      gates_[i] = {sum_halves(0, i), sum_halves(1, i), sum_halves(2, i), sum_halves(3, i)};
    return {sum_halves(kGates, 0), sum_halves(kGates, 1)};
  }

  // Before the first `multiply_hidden_state`, the hidden state is treated as zero.
  __device__ void update_cells(const InputWeights<kSize>& input_weights, Point2 position,
                               State& state) const {
    state.hidden = {
        input_weights.update_unit(get_unit(get_unit_position()), gates_[0], position, state.cell.x),
        input_weights.update_unit(get_unit(get_unit_position() + 1), gates_[1], position,
                                  state.cell.y)};
  }

 private:
  // Returns the first input of this lane's slice. The slices of two steps are adjacent, so that one
  // load reads both.
  static __device__ int get_first_input(int step) {
    return step / 2 * 2 * kDepthStep + (2 * get_lane_slice() + step % 2) * kSliceSize;
  }

  uint4 tiles_[kGates + 1][kSteps];
  float4 gates_[2] = {};
};

}  // namespace ptrnet::cuda
