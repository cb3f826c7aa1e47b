// The tour kernel for attention models of any size. One block decodes a tour, with one warp per
// candidate and one lane per channel. Warp 0 also holds the partial tour. `Layout` assigns the
// arrays to shared or global memory.
#pragma once

#include "decode/cuda/candidates.cuh"
#include "decode/cuda/decoder.cuh"

namespace ptrnet::cuda {

class AttentionDecodingState {
 public:
  // Every warp constructs `partial_tour_`, but only warp 0 uses it.
  __device__ AttentionDecodingState(const Task& task, const LstmRunner<1>& lstm)
      : task_(task), instance_(task.get_instance(0)), partial_tour_(instance_, make_candidates()) {
    if (get_uniform_warp_id() == 0) partial_tour_.start_at_corner();
    block_for_each(task.p.weights.hidden_size,
                   [&](int j) { lstm.get_hidden(0)[j] = lstm.get_cell(0)[j] = 0; });
  }

  __device__ LstmId get_input_lstm(int) const { return kDecoder; }

  __device__ void prepare_input(const LstmRunner<1>& lstm, int step) {
    __syncthreads();  // the previous choice must have been recorded
    const int current = get_current_cities()[0];
    float* inputs = lstm.get_hidden(0) + task_.p.weights.hidden_size;
    if (get_uniform_warp_id() == 0) {
      if (step > 0) partial_tour_.visit_city(current, step - 1);
      const Candidate candidate = partial_tour_.compute_candidate(step);
      if (get_lane_id() % kCandidateLanes == 0) get_candidates()[get_candidate_slot()] = candidate;
    }
    __syncthreads();

    compute_glimpse(get_candidates()[get_warp_id()], current);
    block_for_each(kContextFeatureCount, [&](int i) {
      inputs[get_width() + i] = get_candidates()[0].features[Candidate::kContextOffset + i];
    });
    __syncthreads();

    block_for_each(get_width(), [&](int j) {
      float total = 0;
      for (int i = 0; i < kNeighbourCount; ++i) total += get_glimpses(i)[j];
      inputs[j] = total * kPoolingWeight;
    });
    __syncthreads();
  }

  __device__ PackedKey score_candidates(int /* row */, const PointerAttention& pointer) const {
    const Candidate& candidate = get_candidates()[get_warp_id()];
    if (!candidate.is_valid) return kMaxPackedKey;
    // Each lane writes the channels of the key that it then reads.
    const Linear& layer = task_.p.io_layers.key;
    float* key = get_glimpses(kNeighbourCount + get_warp_id());
    for (int j = get_lane_id(); j < layer.column_count; j += kWarpSize) {
      float sum = layer.bias[j];
#pragma unroll 8
      for (int k = 0; k < layer.depth; ++k) {
        sum = fmaf(get_glimpses(get_warp_id())[k], layer.get_weight(k, j), sum);
      }
      key[j] = sum;
    }
    return pointer.score_city(candidate.city, key);
  }

 private:
  static __device__ Candidate* get_candidates() {
    __shared__ Candidate shared_candidates[kNeighbourCount];
    return shared_candidates;
  }

  __device__ TreeCandidates make_candidates() const {
    __shared__ TreeCandidates::SharedStorage storage;
    return {instance_, task_.get_array(task_.get_layout().visit_weights),
            task_.get_array(task_.get_layout().min_cities), storage};
  }

  __device__ int get_width() const { return task_.p.weights.width; }
  __device__ float* get_glimpses(int row) const {
    return task_.get_array(task_.get_layout().glimpses) + row * get_width();
  }

  __device__ void compute_glimpse(const Candidate& candidate, int64_t current) const {
    const TourParams& p = task_.p;
    const int64_t w = get_width();
    const int64_t city = candidate.city;
    const float* roles = instance_.get_row(p.arrays.roles, 4 * w);
    const float* links =
        instance_.get_row(p.arrays.links, kNeighbourCount * w) + city * kNeighbourCount * w;
    const float* current_role =
        current < 0 ? p.io_layers.first_input : roles + (current * 4 + 1) * w;
    for (int j = get_lane_id(); j < w; j += kWarpSize) {
      float sum = roles[city * 4 * w + j] + current_role[j];
#pragma unroll
      for (int i = 0; i < kNeighbourCount; ++i)
        sum = fmaf(candidate.link_weights[i], links[i * w + j], sum);
#pragma unroll 4
      for (int i = 0; i < Candidate::kFeatureCount; ++i) {
        sum = fmaf(candidate.features[i], Candidate::get_weight(p.io_layers, i, j), sum);
      }
      get_glimpses(get_warp_id())[j] = candidate.is_valid ? fmaxf(sum, 0) : 0;
    }
  }

  const Task& task_;
  const AugmentedInstance instance_;
  PartialTour<TreeCandidates> partial_tour_;
};

__global__ void __launch_bounds__(kAttentionThreads, 1)
    attention_tours_kernel(const __grid_constant__ TourParams p, int) {
  for (unsigned index = blockIdx.x; index < p.plan.task_count; index += gridDim.x) {
    Task task{p, index};
    task.load_tile();
    decode_task<1, AttentionDecodingState>(task);
  }
}

}  // namespace ptrnet::cuda
