// The decoding loop of the block kernels: one block runs every step of a task's tours.
//
// A `DecodingState` supplies the encoder-specific parts. All threads of the block call each of
// these:
//   its constructor: sets the LSTM's initial state
//   prepare_input(lstm, step): writes any LSTM inputs, followed by a barrier
//   get_input_lstm(step): selects the LSTM's input weights
//   score_candidates(row, pointer): returns the key of this warp's best candidate
#pragma once

#include "decode/cuda/lstm.cuh"

namespace ptrnet::cuda {

// Returns each row's current city, or -1 before the first step.
__device__ inline int* get_current_cities() {
  __shared__ int row_cities[kMaxRows];
  return row_cities;
}

template <int Rows, class DecodingState>
__device__ void decode_task(const Task& task) {
  const TourParams& p = task.p;
  const int city_count = p.batch.city_count;
  const int width = p.weights.width;
  const LstmRunner<Rows> lstm(task, kDecoder);
  float* queries = task.get_array(task.get_layout().queries);

  // For attention the warps form one group per row, whose first thread records the choices.
  const int group_size = get_warp_count() / Rows;
  const int row = get_warp_id() / group_size;
  const int group_thread = threadIdx.x - row * group_size * kWarpSize;
  const bool is_valid = task.has_row(row);

  for (int sample = task.index % p.plan.part_count; sample < p.sampling.sample_count;
       sample += p.plan.part_count) {
    const unsigned index = task.get_instance(row).index * p.sampling.sample_count + sample;
    const auto get_output = [&](int step) -> int64_t& {
      return p.tours[int64_t{index} * city_count + step];
    };
    const uint32_t seed = is_valid ? p.sampling.get_seed(index) : 0;

    __syncthreads();
    for (int city = group_thread; is_valid && city < city_count; city += group_size * kWarpSize) {
      task.get_visited(row)[city] = false;
      if (city >= task.get_length(row)) get_output(city) = -1;
    }
    if (group_thread == 0) get_current_cities()[row] = -1;
    DecodingState state(task, lstm);
    __syncthreads();

    for (int step = 0; step < task.max_length; ++step) {
      state.prepare_input(lstm, step);
      lstm.multiply_recurrent_weights();
      __syncthreads();
      lstm.update_cells(step, state.get_input_lstm(step), [&](int tile_row) {
        return step == 0 ? get_corner() : task.get_points(tile_row)[get_current_cities()[tile_row]];
      });
      __syncthreads();
      lstm.project_hidden_state(
          [&](int tile_row, int j, float x) { queries[tile_row * width + j] = x; });
      __syncthreads();

      const Noise noise = Noise::for_step(p.sampling.get_temperature(sample), seed, step);
      const PointerAttention pointer{queries + row * width, p.weights.get_v(), width, noise};
      const int best = reduce_group_argmax(state.score_candidates(row, pointer), group_size);
      if (group_thread == 0 && step < task.get_length(row)) {
        const int forced_node = step == 0 ? task.get_instance(row).get_first_node(index) : -1;
        const int city = forced_node >= 0 ? forced_node : best;
        get_output(step) = get_current_cities()[row] = city;
        task.get_visited(row)[city] = true;
      }
    }
    if (Rows == 1 && p.weights.has_sectors()) {
      __syncthreads();
      if (get_uniform_warp_id() == 0) expand_locations(task.get_instance(row), index);
    }
  }
}

}  // namespace ptrnet::cuda
