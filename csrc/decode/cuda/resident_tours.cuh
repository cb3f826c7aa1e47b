// The tour kernel for LSTM encoders whose weights fit `ResidentLstm`.
//
// One block runs both directions and the decoder for a tile of up to four instances. The weights
// are in registers, which leaves shared memory for the keys. For attention the warps are divided
// among the rows, and eight lanes score one city from a list of the unvisited cities.
#pragma once

#include "decode/cuda/resident_lstm.cuh"

namespace ptrnet::cuda {

struct ResidentSharedStorage {
  InputWeights<kResidentSize> input_weights;
  ResidentLstm::Halves
      halves[2];  // double-buffered, so that a direction needs one barrier per step
  alignas(16) float queries[kMaxRows][kResidentSize];
  alignas(16) float v[kResidentSize];
  PackedKey warp_keys[kResidentThreads / kWarpSize];
};

static_assert(sizeof(ResidentSharedStorage) == kResidentStorageBytes);

class ResidentTile {
 public:
  using State = ResidentLstm::State;

  __device__ ResidentTile(const Task& task, ResidentSharedStorage& storage)
      : task_(task),
        p_(task.p),
        storage_(storage),
        length_(get_row() < get_row_count() ? task.get_length(get_row()) : 0) {}

  // Returns the direction's final state. The first direction writes the keys, and the second adds
  // to them.
  __device__ State encode_direction(LstmId direction) const {
    ResidentLstm lstm(p_.weights, direction);
    State state{};
    __syncthreads();  // the previous direction's readers must finish first
    storage_.input_weights.fill(p_.weights, direction);
    __syncthreads();
    for (int step = 0; step < task_.max_length; ++step) {
      float2* key = nullptr;
      float2 forward_key{};
      if (step < length_) {
        const int city = direction == kForward ? step : length_ - 1 - step;
        key = reinterpret_cast<float2*>(get_key(get_row(), city) + lstm.get_unit_position());
        if (direction == kBackward) forward_key = *key;
        lstm.update_cells(storage_.input_weights, task_.get_points(get_row())[city], state);
      }
      lstm.store_hidden_state(state.hidden, storage_.halves[step % 2]);
      __syncthreads();
      const float2 partial_key = lstm.multiply_hidden_state(storage_.halves[step % 2]);
      if (key) *key = {forward_key.x + partial_key.x, forward_key.y + partial_key.y};
    }
    return state;
  }

  __device__ void decode_sample(ResidentLstm& lstm, State state, int sample) const {
    const int scored_row = get_uniform_warp_id() % get_row_count();
    const int city_count = p_.batch.city_count;
    const auto get_tour_index = [&](int row) {
      return task_.get_instance(row).index * p_.sampling.sample_count + sample;
    };
    const uint32_t seed =
        task_.has_row(scored_row) ? p_.sampling.get_seed(get_tour_index(scored_row)) : 0;
    const int forced_node =
        length_ > 0 ? task_.get_instance(get_row()).get_first_node(get_tour_index(get_row())) : -1;

    __syncthreads();  // the previous readers must finish first
    storage_.input_weights.fill(p_.weights, kDecoderStart);
    for (int i = 0; i < get_row_count() && task_.has_row(i); ++i) {
      block_for_each(city_count, [&](int city) {
        get_unvisited_cities(i)[city] = city;
        if (city >= task_.get_length(i))
          p_.tours[int64_t{get_tour_index(i)} * city_count + city] = -1;
      });
    }
    lstm.store_hidden_state(state.hidden, storage_.halves[1]);
    __syncthreads();
    lstm.multiply_hidden_state(storage_.halves[1]);

    int current = -1;
#pragma unroll 1
    for (int step = 0; step < task_.max_length; ++step) {
      if (step < length_) {
        lstm.update_cells(storage_.input_weights,
                          step == 0 ? get_corner() : task_.get_points(get_row())[current], state);
      }
      lstm.store_hidden_state(state.hidden, storage_.halves[0]);
      __syncthreads();
      *reinterpret_cast<float2*>(&storage_.queries[get_row()][lstm.get_unit_position()]) =
          lstm.multiply_hidden_state(storage_.halves[0]);
      __syncthreads();
      if (step == 0) storage_.input_weights.fill(p_.weights, kDecoder);

      const Noise noise = Noise::for_step(p_.sampling.get_temperature(sample), seed, step);
      const PackedKey warp_key = score_cities(scored_row, task_.get_length(scored_row) - step,
                                              shuffle_from_lane(current, scored_row), noise);
      if (get_lane_id() == 0) storage_.warp_keys[get_warp_id()] = warp_key;
      __syncthreads();

      const PackedKey other_key = get_lane_group() % get_row_count() == get_row()
                                      ? storage_.warp_keys[get_lane_group()]
                                      : kMaxPackedKey;
      const int best = unpack_index(warp_reduce<kWarpSize, kMaxRows>(other_key, Minimum()));
      current = step == 0 && forced_node >= 0 ? forced_node : best;
      if (threadIdx.x < kMaxRows && step < length_) {
        p_.tours[int64_t{get_tour_index(get_row())} * city_count + step] = current;
      }
    }
  }

 private:
  static constexpr int kSize = kResidentSize;
  static constexpr int kCityLanes = 8;
  static constexpr int kCitiesPerPass = kWarpSize / kCityLanes;

  static __device__ int get_row() { return ResidentLstm::get_row(); }
  __device__ int get_row_count() const { return p_.plan.row_count; }
  __device__ float* get_key(int row, int city) const {
    return task_.get_array(task_.get_layout().keys) + (row * p_.batch.city_count + city) * kSize;
  }
  __device__ int* get_unvisited_cities(int row) const {
    return task_.get_array(task_.get_layout().unvisited_cities) + row * p_.batch.city_count;
  }

  // Returns this warp's best key among a row's `count` unvisited cities. The list still contains
  // `current`, which is replaced here with the entry at index `count`.
  __device__ PackedKey score_cities(int row, int count, int current, const Noise& noise) const {
    int* unvisited = get_unvisited_cities(row);
    PackedKey best = kMaxPackedKey;
    for (int first = get_uniform_warp_id() / get_row_count() * kCitiesPerPass; first < count;
         first += get_warp_count() / get_row_count() * kCitiesPerPass) {
      const int position = first + get_lane_id() / kCityLanes;
      const int listed_city = unvisited[position < count ? position : first];
      const int city = listed_city == current ? unvisited[count] : listed_city;
      __syncwarp();
      if (listed_city == current && position < count && get_lane_id() % kCityLanes == 0)
        unvisited[position] = city;

      float sum = 0;  // (logit + sum(v)) / 2, using tanh(x) + 1 = 2 sigmoid(2x)
#pragma unroll
      for (int j = 0; j < kSize; j += kCityLanes * kSliceSize) {
        const auto load_slice = [&](const float* x) {
          return reinterpret_cast<const float4*>(x + j)[get_lane_id() % kCityLanes];
        };
        const float4 key = load_slice(get_key(row, city));
        const float4 query = load_slice(storage_.queries[row]);
        sum = dot(load_slice(storage_.v),
                  {sigmoid(key.x + query.x, 2), sigmoid(key.y + query.y, 2),
                   sigmoid(key.z + query.z, 2), sigmoid(key.w + query.w, 2)},
                  sum);
      }
      const PackedKey packed_key =
          pack_logit_key(2 * warp_reduce<kCityLanes>(sum, Plus()), noise, city);
      if (packed_key < best) best = packed_key;
    }
    return warp_min(best);
  }

  const Task& task_;
  const TourParams& p_;
  ResidentSharedStorage& storage_;
  const int length_;  // of this lane's row
};

__global__ void __launch_bounds__(kResidentThreads, 1)
    resident_tours_kernel(const __grid_constant__ TourParams p, int) {
  auto& storage = *reinterpret_cast<ResidentSharedStorage*>(get_dynamic_shared());
  block_for_each(kResidentSize,
                 [&](int j) { storage.v[j] = p.weights.get_v()[ResidentLstm::get_unit(j)]; });

  for (unsigned index = blockIdx.x; index < p.plan.task_count; index += gridDim.x) {
    Task task{p, index};
    task.load_tile();
    const ResidentTile tile(task, storage);
    ResidentTile::State mean{};
#pragma unroll 1
    for (int direction = kForward; direction <= kBackward; ++direction) {
      const auto [hidden, cell] = tile.encode_direction(LstmId(direction));
      mean.hidden.x += hidden.x / 2;
      mean.hidden.y += hidden.y / 2;
      mean.cell.x += cell.x / 2;
      mean.cell.y += cell.y / 2;
    }
    ResidentLstm decoder(p.weights, kDecoder);
    for (int sample = index % p.plan.part_count; sample < p.sampling.sample_count;
         sample += p.plan.part_count) {
      tile.decode_sample(decoder, mean, sample);
    }
  }
}

}  // namespace ptrnet::cuda
