// One LSTM step for the rows of a tile, and the linear output that follows it.
#pragma once

#include "decode/cpu/kernels.h"
#include "decode/cpu/matmul.h"
#include "decode/cpu/simd.h"

namespace ptrnet::cpu::PTRNET_ISA {

// Multiplies the first `depth` values of each row's state by the matrix at `offset` in
// `w.matrices`.
inline void multiply_state(const Weights& w, int64_t offset, int depth, int column_count,
                           const LstmState& state, int row_count, MatrixView out) {
  const MatrixView in{state.hidden, w.get_depth()};
  if (w.is_bfloat16) {
    const auto* panels = static_cast<const Bfloat16Pair*>(w.matrices) + offset / 2;
    multiply_rows(Product<Bfloat16Pair>{in, panels, nullptr, out, depth, column_count}, row_count);
  } else {
    const auto* panels = static_cast<const float*>(w.matrices) + offset;
    multiply_rows(Product<float>{in, panels, nullptr, out, depth, column_count}, row_count);
  }
}

// gates = W_hh hidden + W_ih inputs
inline void multiply_recurrent_weights(const Weights& w, LstmId lstm, const LstmState& state,
                                       int row_count) {
  multiply_state(w, w.get_gates_offset(lstm), w.get_depth(), 4 * w.hidden_size, state, row_count,
                 {state.gates, 4 * w.hidden_size});
}

// out = W1 hidden for an encoder direction, W2 hidden for the decoder.
inline void project_hidden_state(const Weights& w, LstmId lstm, const LstmState& state,
                                 int row_count, MatrixView out) {
  multiply_state(w, w.get_output_offset(lstm), w.hidden_size, w.width, state, row_count, out);
}

// Adds the contribution of `city` to one row's gates and updates that row's cell and hidden state.
//
// With sigmoid(a) = 1 / (1 + e^-a) and tanh(a) = (e^2a - 1) / (e^2a + 1) over common denominators,
// five activations cost two divisions. Short loops pipeline better than one long loop.
inline void update_cell(const Weights& w, LstmId lstm, const LstmState& state, int row,
                        Point2 city) {
  const int h = w.hidden_size;
  const float* input_weights = w.get_input_weights(lstm);
  float* gates = state.gates + row * 4 * h;
  float* cell = state.cell + row * h;
  float* hidden = state.hidden + row * w.get_depth();

  const Vec x = broadcast(city.x);
  const Vec y = broadcast(city.y);
  for (int j = 0; j < h; j += kLanes) {
    Vec powers[4];  // torch's order of gates: input, forget, candidate, output
    for (int gate = 0; gate < 4; ++gate) {
      const float* gate_weights = input_weights + gate * h + j;
      const Vec input = fma(x, load(gate_weights),
                            fma(y, load(gate_weights + 4 * h), load(gate_weights + 8 * h)));
      powers[gate] = (load(gates + gate * h + j) + input) * (gate == 2 ? 2 * kLog2e : -kLog2e);
    }
    exp2(powers);
    for (int gate = 0; gate < 4; ++gate) store(gates + gate * h + j, powers[gate]);
  }
  for (int j = 0; j < h; j += kLanes) {
    const Vec candidate = load(gates + 2 * h + j);
    const Vec input_denominator = (load(gates + j) + 1) * (candidate + 1);
    const Vec forget_denominator = load(gates + h + j) + 1;
    store(cell + j, fma(load(cell + j), input_denominator, (candidate - 1) * forget_denominator) /
                        (input_denominator * forget_denominator));
  }
  compute_scaled_exp2(2 * kLog2e, cell, hidden, h, kSaturationExponent);
  for (int j = 0; j < h; j += kLanes) {
    const Vec power = load(hidden + j);
    store(hidden + j, (power - 1) / ((power + 1) * (load(gates + 3 * h + j) + 1)));
  }
}

}  // namespace ptrnet::cpu::PTRNET_ISA
