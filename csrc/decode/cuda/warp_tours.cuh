// The tour kernel for attention models of width 32, which include the bundled ones. One warp
// decodes a whole tour, and then takes its next tour in a grid-stride loop.
//
// A block copies the weights to shared memory, after which its warps never synchronise with each
// other. A tour's visited set is in shared memory with sorted lists, and in the warp's workspace in
// global memory with a tree.
#pragma once

#include <type_traits>

#include "decode/cuda/warp_decoder.cuh"

namespace ptrnet::cuda {

// A partial tour and the decoder that extends it.
template <bool Bfloat16, class Candidates, bool HasSpareRegisters>
struct WarpRollout {
  struct Choice {
    int city;
    int candidate;  // the city in this lane's slot, or -1
  };

  __device__ Choice choose_city(int step, const Noise& noise) {
    // An early recurrent product overlaps with the search's latency, but occupies 32 registers.
    GateProduct early_gates;
    if (HasSpareRegisters) early_gates = decoder.multiply_recurrent_weights();
    const auto get_gates = [&] {
      return HasSpareRegisters ? early_gates : decoder.multiply_recurrent_weights();
    };
    const Candidate candidate = partial_tour.compute_candidate(step);
    const float logit = decoder.compute_logit(get_gates, candidate, partial_tour.get_position());
    const PackedKey key = pack_logit_key(logit, noise, candidate.city);
    return {unpack_index(warp_min(candidate.is_valid ? key : kMaxPackedKey)),
            candidate.is_valid ? candidate.city : -1};
  }

  __device__ void visit_city(int city, int step) {
    decoder.visit_city(city);
    partial_tour.visit_city(city, step);
  }

  WarpDecoder<Bfloat16> decoder;
  PartialTour<Candidates> partial_tour;
};

// Pads the output row of `tour`, and converts its nodes to cities.
__device__ inline void finish_tour(const AugmentedInstance& instance, unsigned tour) {
  const TourParams& p = instance.p;
  for (int i = instance.get_node_count() + get_lane_id(); i < p.batch.city_count; i += kWarpSize) {
    p.tours[int64_t{tour} * p.batch.city_count + i] = -1;
  }
  __syncwarp();
  if (p.weights.has_sectors()) expand_locations(instance, tour);
}

template <class Rollout>
__device__ void decode_tour(const AugmentedInstance& instance, unsigned tour, Rollout& rollout) {
  const TourParams& p = instance.p;
  int64_t* output = p.tours + int64_t{tour} * p.batch.city_count;
  const int node_count = instance.get_node_count();
  const int first_node = instance.get_first_node(tour);
  const float temperature = p.sampling.get_temperature(tour % p.sampling.sample_count);
  const uint32_t seed = p.sampling.get_seed(tour);
  rollout.partial_tour.start_at_corner();

#pragma unroll 1
  for (int step = 0; step < node_count; ++step, ++output) {
    const int best = rollout.choose_city(step, Noise::for_step(temperature, seed, step)).city;
    const int city = step == 0 && first_node >= 0 ? first_node : best;
    if (get_lane_id() == 0) *output = city;
    rollout.visit_city(city, step);
  }
  finish_tour(instance, tour);
}

// A tour that has a multiprocessor to itself would wait for L2 three times per step, so the whole
// block first loads the tour's data into L1. Each warp stores the sum of its loads in `sink`, so
// that the compiler keeps them.
template <int Warps>
__device__ inline void prefetch_instance(const AugmentedInstance& instance) {
  constexpr int kThreads = Warps * kWarpSize;
  __shared__ volatile float sink[Warps];
  constexpr int kSectorBytes = 32;
  constexpr int kRowBytes = kWarpModelSize * sizeof(float);
  const InstanceArrays& a = instance.p.arrays;
  const int node_count = instance.get_node_count();
  float sum = 0;
  // Loads the first `bytes` of every `stride` bytes, once per node.
  const auto load_rows = [&](const void* array, int bytes, int stride) {
    const int sector_count = bytes / kSectorBytes;
#pragma unroll 8
    for (int i = threadIdx.x; i < node_count * sector_count; i += kThreads) {
      const int offset = i / sector_count * stride + i % sector_count * kSectorBytes;
      sum += *reinterpret_cast<const float*>(static_cast<const char*>(array) + offset);
    }
  };
  load_rows(instance.get_row(a.links, kNeighbourCount * kWarpModelSize),
            kNeighbourCount * kRowBytes, kNeighbourCount * kRowBytes);
  load_rows(instance.get_row(a.roles, 4 * kWarpModelSize), 2 * kRowBytes, 4 * kRowBytes);
  load_rows(instance.get_sorted_list(0), kWarpSize * sizeof(ListPart),
            kWarpSize * sizeof(ListPart));
  load_rows(instance.get_row(a.neighbours), sizeof(Neighbours), sizeof(Neighbours));
  block_for_each(node_count, [&](int city) { sum += instance.get_row(a.scales)[city]; });
  sum = warp_reduce(sum, Plus());
  if (get_lane_id() == 0) sink[get_warp_id()] = sum;
}

// The body of a kernel with `Warps` warps per block. Calls process(instance, tour, rollout) for
// each of this warp's tours.
template <bool Sorted, bool Bfloat16, int Warps, class Process>
__device__ inline void for_each_rollout(const TourParams& p, Process process) {
  auto& weights = *reinterpret_cast<WarpWeights<Bfloat16>*>(get_dynamic_shared());
  block_copy(&WarpWeights<Bfloat16>::get_in_scratch(p), &weights, sizeof weights);
  if (Sorted && Warps == kMinTourWarps && p.plan.workspace_count == gridDim.x) {
    prefetch_instance<Warps>(AugmentedInstance{p, blockIdx.x / p.sampling.sample_count});
  }
  __syncthreads();

  const unsigned workspace = get_uniform_warp_id() * gridDim.x + blockIdx.x;
  if (workspace >= p.plan.workspace_count) return;
  auto& storage =
      reinterpret_cast<WarpSharedStorage*>(get_dynamic_shared() + sizeof weights)[get_warp_id()];
  for (unsigned tour = workspace; tour < p.augmented_count * p.sampling.sample_count;
       tour += p.plan.workspace_count) {
    __syncwarp();  // the previous tour's readers must finish first
    const AugmentedInstance instance{p, tour / p.sampling.sample_count};
    const auto candidates = [&] {
      if constexpr (Sorted) {
        return SortedCandidates(instance, storage.sorted_candidates);
      } else {
        char* base = p.workspaces + workspace * p.plan.workspace_bytes;
        return TreeCandidates(instance,
                              reinterpret_cast<float*>(base + p.plan.layout.visit_weights.offset),
                              reinterpret_cast<unsigned*>(base + p.plan.layout.min_cities.offset),
                              storage.tree_candidates);
      }
    }();
    WarpRollout<Bfloat16, std::remove_const_t<decltype(candidates)>, Warps == kMinTourWarps>
        rollout{{instance, weights, storage}, {instance, candidates}};
    process(instance, tour, rollout);
  }
}

template <bool Sorted, bool Bfloat16, int Warps>
__global__ void __launch_bounds__(Warps* kWarpSize, 1)
    warp_tours_kernel(const __grid_constant__ TourParams p, int) {
  for_each_rollout<Sorted, Bfloat16, Warps>(
      p, [](const AugmentedInstance& instance, unsigned tour, auto& rollout) {
        decode_tour(instance, tour, rollout);
      });
}

}  // namespace ptrnet::cuda
