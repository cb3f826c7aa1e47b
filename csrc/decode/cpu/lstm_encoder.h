// The LSTM encoder. One thread runs one direction for all rows of a tile in lockstep, so that they
// share each pass over the weights. Rows are sorted by descending length, so the unfinished rows
// are a prefix.
#pragma once

#include "decode/cpu/attention.h"
#include "decode/cpu/lstm.h"

namespace ptrnet::cpu::PTRNET_ISA {

// Both directions store their keys by step, so the backward keys are in reverse city order.
inline void encode_direction(const Weights& w, const Tile& tile, LstmId direction) {
  const int64_t h = w.hidden_size;
  const LstmState& state = tile.states[direction - kForward];
  std::memset(state.gates, 0, tile.row_count * 4 * h * sizeof(float));
  std::memset(state.hidden, 0, tile.row_count * h * sizeof(float));
  std::memset(state.cell, 0, tile.row_count * h * sizeof(float));

  for (int step = 0, row_count = tile.row_count; step < tile.lengths[0]; ++step) {
    while (tile.lengths[row_count - 1] <= step) --row_count;
    if (step > 0) multiply_recurrent_weights(w, direction, state, row_count);
    for (int row = 0; row < row_count; ++row) {
      const int city = direction == kForward ? step : tile.lengths[row] - 1 - step;
      update_cell(w, direction, state, row, tile.points[row * tile.capacity + city]);
    }
    project_hidden_state(w, direction, state, row_count,
                         {tile.keys[direction - kForward] + step * h, tile.capacity * h});
  }
}

// Adds the backward keys to the forward ones and prepares them for attention.
inline void merge_directions(const Weights& w, Tile& tile) {
  for (int row = 0; row < tile.row_count; ++row) {
    const int64_t h = w.hidden_size;
    const int64_t city_count = tile.lengths[row];
    float* keys = tile.keys[0] + row * tile.capacity * h;
    const float* backward = tile.keys[1] + row * tile.capacity * h;
    for (int64_t city = 0; city < city_count; ++city) {
      for (int j = 0; j < h; j += kLanes) {
        store(keys + city * h + j,
              load(keys + city * h + j) + load(backward + (city_count - 1 - city) * h + j));
      }
    }
    tile.is_factored[row] = can_factor(keys, city_count * h);
    if (tile.is_factored[row]) exponentiate_in_place(keys, city_count * h);
  }
}

}  // namespace ptrnet::cpu::PTRNET_ISA
