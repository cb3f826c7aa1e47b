// The tour kernel for LSTM encoders of any size. One block processes a tile of instances.
//
// It runs both directions and then the decoder, and copies the weights of each to shared memory in
// turn. If that would leave half the device idle, a first launch runs each direction in its own
// block.
#pragma once

#include "decode/cuda/decoder.cuh"

namespace ptrnet::cuda {

// Returns the address of element [row, city] of a [rows, N + 2, H] array.
__device__ inline float* get_key_address(const Task& task, float* array, int row, int city) {
  return array + (row * int64_t{task.p.batch.city_count + 2} + city) * task.p.weights.hidden_size;
}

template <int Rows>
__device__ void encode_direction(const Task& task, LstmId direction) {
  const int h = task.p.weights.hidden_size;
  const int city_count = task.p.batch.city_count;
  float* partial_keys = task.get_array(task.get_layout().partial_keys[direction == kBackward]);
  const LstmRunner<Rows> lstm(task, direction);
  const auto get_city = [&](int row, int step) {
    return direction == kForward ? step : task.get_length(row) - 1 - step;
  };

  block_for_each(Rows * h, [&](int i) { lstm.get_hidden(0)[i] = lstm.get_cell(0)[i] = 0; });
  __syncthreads();
  lstm.multiply_recurrent_weights();
  for (int step = 0; step < task.max_length; ++step) {
    __syncthreads();
    lstm.update_cells(step, direction,
                      [&](int row) { return task.get_points(row)[get_city(row, step)]; });
    __syncthreads();
    lstm.multiply_recurrent_weights();
    lstm.project_hidden_state([&](int row, int j, float x) {
      if (step < task.get_length(row))
        get_key_address(task, partial_keys, row, get_city(row, step))[j] = x;
    });
  }
  block_for_each(Rows * h, [&](int i) {
    get_key_address(task, partial_keys, i / h, city_count)[i % h] = lstm.get_hidden(0)[i];
    get_key_address(task, partial_keys, i / h, city_count + 1)[i % h] = lstm.get_cell(0)[i];
  });
  __syncthreads();
}

// Sums the keys and the final states of the two directions.
__device__ inline void merge_directions(const Task& task) {
  const int h = task.p.weights.hidden_size;
  float* forward = task.get_array(task.get_layout().partial_keys[0]);
  float* backward = task.get_array(task.get_layout().partial_keys[1], task.p.plan.is_paired);
  for (int row = 0; row < task.p.plan.row_count; ++row) {
    const auto add_keys = [&](int city, int count) {
      const float* a = get_key_address(task, forward, row, city);
      const float* b = get_key_address(task, backward, row, city);
      float* sum = get_key_address(task, task.get_array(task.get_layout().keys), row, city);
      block_for_each(count * h, [&](int i) { sum[i] = a[i] + b[i]; });
    };
    add_keys(0, task.get_length(row));
    add_keys(task.p.batch.city_count, 2);
  }
}

template <int Rows>
struct LstmDecodingState {
  const Task& task;

  __device__ float* get_key(int row, int city) const {
    return get_key_address(task, task.get_array(task.get_layout().keys), row, city);
  }

  __device__ LstmDecodingState(const Task& task, const LstmRunner<Rows>& lstm) : task(task) {
    const int h = task.p.weights.hidden_size;
    const int city_count = task.p.batch.city_count;
    block_for_each(Rows * h, [&](int i) {
      lstm.get_hidden(0)[i] = get_key(i / h, city_count)[i % h] * 0.5f;
      lstm.get_cell(0)[i] = get_key(i / h, city_count + 1)[i % h] * 0.5f;
    });
  }

  __device__ void prepare_input(const LstmRunner<Rows>&, int) const {}
  __device__ LstmId get_input_lstm(int step) const { return step == 0 ? kDecoderStart : kDecoder; }

  __device__ PackedKey score_candidates(int row, const PointerAttention& pointer) const {
    return pointer.scan_cities(get_key(row, 0), task.get_visited(row), task.get_length(row),
                               get_warp_count() / Rows);
  }
};

template <int Rows>
__global__ void __launch_bounds__(kLstmThreads, 1)
    lstm_tours_kernel(const __grid_constant__ TourParams p, int is_decoding) {
  const int blocks_per_task = p.plan.is_paired ? 2 : 1;
  const int pair_index = blockIdx.x % blocks_per_task;
  if (is_decoding && pair_index == 1) return;
  for (unsigned index = blockIdx.x / blocks_per_task; index < p.plan.task_count;
       index += gridDim.x / blocks_per_task) {
    Task task{p, index};
    task.load_tile();
    const int direction_count = !p.plan.is_paired ? 2 : is_decoding ? 0 : 1;
    for (int i = 0; i < direction_count; ++i)
      encode_direction<Rows>(task, LstmId(kForward + pair_index + i));
    if (is_decoding) {
      merge_directions(task);
      decode_task<Rows, LstmDecodingState<Rows>>(task);
    }
  }
}

}  // namespace ptrnet::cuda
