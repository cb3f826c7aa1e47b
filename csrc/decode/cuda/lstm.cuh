// One LSTM, run by a whole block for the rows of a tile.
//
// A warp processes one panel of the matrix, from shared memory if it fits and from global memory
// otherwise. Each lane loads eight columns of one k as 16 bytes of bfloat16, so that the warp reads
// eight whole rows without a bank conflict. A reduce-scatter then leaves each lane with one column.
// The order of a sum depends neither on the tile nor on where the weights are stored.
#pragma once

#include "decode/cuda/pointer.cuh"
#include "decode/cuda/task.cuh"

namespace ptrnet::cuda {

// Updates one unit's cell from its gates, which are in torch's order, and returns its output.
__device__ inline float update_lstm_cell(float input, float forget, float candidate, float output,
                                         float& cell) {
  const float state = fmaf(sigmoid(forget), cell, sigmoid(input) * fast_tanh(candidate));
  cell = state;
  return sigmoid(output) * fast_tanh(state);
}

// The weights of each unit's four gates for the current city's x and y, and their bias.
template <int Size>
struct InputWeights {
  float4 weights[3][Size];

  // Called by the whole block.
  __device__ void fill(const Weights& w, LstmId lstm) {
#pragma unroll 1
    for (int i = threadIdx.x; i < 3 * Size; i += blockDim.x) {
      const float* weight = w.get_input_weights(lstm) + i / Size * 4 * Size + i % Size;
      weights[i / Size][i % Size] = {weight[0], weight[Size], weight[2 * Size], weight[3 * Size]};
    }
  }

  // Adds the contribution of `position` to `recurrent_gates`, and calls `update_lstm_cell`.
  __device__ float update_unit(int unit, float4 recurrent_gates, Point2 position,
                               float& cell) const {
    const float4 x = weights[0][unit];
    const float4 y = weights[1][unit];
    const float4 bias = weights[2][unit];
    const auto compute_gate = [&](float float4::* gate_index) {
      return recurrent_gates.*gate_index +
             fmaf(position.x, x.*gate_index, fmaf(position.y, y.*gate_index, bias.*gate_index));
    };
    return update_lstm_cell(compute_gate(&float4::x), compute_gate(&float4::y),
                            compute_gate(&float4::z), compute_gate(&float4::w), cell);
  }
};

// Returns one weight of the [depth, columns] matrix at `offset` in `w.matrices`.
template <bool Bfloat16>
__device__ inline float load_packed_weight(const Weights& w, int64_t offset, int depth, int k,
                                           int column) {
  const int64_t panel = offset + column / kPanelWidth * depth * kPanelWidth;
  const int j = column % kPanelWidth;
  if (!Bfloat16) return (static_cast<const float*>(w.matrices) + panel + j)[k * kPanelWidth];
  const int position = j % (kPanelWidth / 2) * 2 + j / (kPanelWidth / 2);
  const uint16_t* halves = static_cast<const uint16_t*>(w.matrices) + panel + position;
  return __uint_as_float(unsigned{halves[k * kPanelWidth]} << 16);
}

template <int Rows>
class LstmRunner {
 public:
  // Copies `Layout::matrix_bytes` of the matrices to shared memory. A barrier must follow.
  __device__ LstmRunner(const Task& task, LstmId lstm) : task_(task), lstm_(lstm) {
    block_copy(get_matrices(), task.get_array(task.get_layout().matrices),
               task.get_layout().matrix_bytes);
  }

  __device__ float* get_hidden(int row) const {
    return task_.get_array(task_.get_layout().hidden) + row * get_weights().get_depth();
  }
  __device__ float* get_cell(int row) const {
    return task_.get_array(task_.get_layout().cell) + row * get_weights().hidden_size;
  }

  // gates = W_hh hidden + W_ih inputs
  __device__ void multiply_recurrent_weights() const {
    multiply_matrix(0, get_weights().get_depth(), 4 * get_weights().hidden_size,
                    [&](int row, int j, float x) { get_gates(row)[j] = x; });
  }

  // Calls emit(row, column, value) for each element of W1 hidden or W2 hidden.
  template <class Emit>
  __device__ void project_hidden_state(Emit emit) const {
    multiply_matrix(get_weights().get_output_offset(0), get_weights().hidden_size,
                    get_weights().width, emit);
  }

  // Updates the rows that have a city at `update_unit`. get_position(row) returns a row's input.
  template <class GetPosition>
  __device__ void update_cells(int step, LstmId input_lstm, GetPosition get_position) const {
    const int h = get_weights().hidden_size;
    block_for_each(Rows * h, [&](int i) {
      const int row = Rows == 1 ? 0 : i / h;
      const int j = i - row * h;
      if (step >= task_.get_length(row)) return;
      const Point2 point = get_position(row);
      const auto compute_gate = [&](int gate_index) {
        const float* weight = get_weights().get_input_weights(input_lstm) + gate_index * h + j;
        return get_gates(row)[gate_index * h + j] +
               fmaf(point.x, weight[0], fmaf(point.y, weight[4 * h], weight[8 * h]));
      };
      get_hidden(row)[j] = update_lstm_cell(compute_gate(0), compute_gate(1), compute_gate(2),
                                            compute_gate(3), get_cell(row)[j]);
    });
  }

 private:
  __device__ const Weights& get_weights() const { return task_.p.weights; }
  __device__ int64_t get_word_bytes() const { return get_weights().is_bfloat16 ? 2 : 4; }
  __device__ const char* get_matrices() const {
    return static_cast<const char*>(get_weights().matrices) +
           get_weights().get_gates_offset(lstm_) * get_word_bytes();
  }
  __device__ float* get_gates(int row) const {
    return task_.get_array(task_.get_layout().gates) + row * 4 * get_weights().hidden_size;
  }

  // Loads columns 4q to 4q + 3 and 4q + 16 to 4q + 19 of row `k` of a panel.
  template <bool Bfloat16>
  static __device__ void load_columns(const char* panel, int k, int q, float (&columns)[8]) {
    const auto* row = reinterpret_cast<const uint4*>(panel) + k * (Bfloat16 ? 4 : 8);
    const uint4 low = row[q];
    const uint4 high = row[Bfloat16 ? q : q + 4];
    const unsigned words[] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      columns[i] = __uint_as_float(!Bfloat16 ? words[i]
                                   : i < 4   ? words[i] << 16
                                             : words[i] & 0xffff0000u);
    }
  }

  template <bool Bfloat16>
  __device__ void accumulate_panel(const char* panel, int depth, float (&sums)[Rows][8]) const {
    const float* in = get_hidden(0);
    const int stride = get_weights().get_depth();
#pragma unroll(Rows == 1 ? 4 : 2)
    for (int k = get_lane_id() / 4; k < depth; k += 8) {
      float columns[8];
      load_columns<Bfloat16>(panel, k, get_lane_id() % 4, columns);
#pragma unroll
      for (int row = 0; row < Rows; ++row) {
        const float x = in[row * stride + k];
#pragma unroll
        for (int i = 0; i < 8; ++i) sums[row][i] = fmaf(x, columns[i], sums[row][i]);
      }
    }
  }

  template <class Emit>
  __device__ void multiply_matrix(int64_t offset, int depth, int columns, Emit emit) const {
    const int64_t panel_bytes = depth * kPanelWidth * get_word_bytes();
    for (int panel = get_warp_id(); panel < columns / kPanelWidth; panel += get_warp_count()) {
      const int64_t byte_offset = offset * get_word_bytes() + panel * panel_bytes;
      const bool is_shared = byte_offset + panel_bytes <= task_.get_layout().matrix_bytes;
      const char* words =
          (is_shared ? task_.get_array(task_.get_layout().matrices) : get_matrices()) + byte_offset;
      float sums[Rows][8] = {};
      get_weights().is_bfloat16 ? accumulate_panel<true>(words, depth, sums)
                                : accumulate_panel<false>(words, depth, sums);
      const int column = panel * kPanelWidth + get_lane_id() % 4 * 4 + get_lane_id() / 4 % 4 +
                         (get_lane_id() & 16);
#pragma unroll
      for (int row = 0; row < Rows; ++row) emit(row, column, warp_reduce_scatter(sums[row]));
    }
  }

  const Task& task_;
  LstmId lstm_;
};

}  // namespace ptrnet::cuda
