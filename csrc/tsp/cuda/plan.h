// The search schedule, the shared-memory layout and the launch shape of `solve_batch` on a GPU.
// No CUDA header is needed to include this.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "common/cuda/device.h"
#include "common/inline.h"
#include "tsp/batch_params.h"

namespace ptrnet::tsp::cuda {

using namespace ptrnet::cuda;

constexpr int kMaxCityCount = 1024;
constexpr int kCandidateCount = 8;
constexpr int kMaxSegmentLength = 50;  // in a kick
constexpr int kMaxReplicaCount = 4;
constexpr int kMaxPopulationCount = 128;

// An asymmetric instance has fewer kinds of move, and needs more kicks for the same gap.
constexpr int kAsymmetricKickFactor = 3;

// Beyond this effort, the kick count would not fit an int.
constexpr double kMaxEffort = 1e6;

// The work that an instance gets. It depends on no other instance, and not on the launch shape.
//
// An instance has independent populations of replicas. In a round, each replica applies kicks to
// its own tour. After a round, the replicas of a population adopt its best tour.
struct Schedule {
  int population_count;
  int kick_count;  // of each replica
  int kicks_per_round;
};

// A small instance stops improving after few kicks, so more effort gives it more populations.
// Their number never grows with `city_count`.
PTRNET_INLINE Schedule make_schedule(float effort, int city_count) {
  const float size = fmaxf(city_count, 40);
  const float populations =
      fminf(fmaxf(ceilf(effort / fmaxf(size / 64, 1) - 0.01f), 1), kMaxPopulationCount);
  const int kick_count = static_cast<int>(ceilf(0.38f * size * effort / populations - 0.01f));
  return {static_cast<int>(populations), kick_count, city_count <= 160 ? 19 : 4};
}

// Byte offsets into a block's dynamic shared memory.
struct SharedLayout {
  int node_capacity;  // the cities and a path's dummy node, padded for alignment
  int candidates;     // uint16 [node_capacity, kCandidateCount], twice for a matrix
  int replica_tours;  // uint16 [replica_count, node_capacity]
  int warp_storage;   // `warp_stride` bytes for each warp
  int warp_stride;
};

inline SharedLayout make_shared_layout(const BatchParams& batch) {
  const bool is_matrix = batch.metric == MetricType::kMatrix;
  const int position_bytes = is_matrix ? 0 : batch.metric == MetricType::kHaversine ? 16 : 8;
  SharedLayout layout;
  layout.node_capacity = (batch.city_count + 16) / 16 * 16;
  layout.candidates = position_bytes * layout.node_capacity;
  layout.replica_tours =
      layout.candidates + (is_matrix ? 4 : 2) * kCandidateCount * layout.node_capacity;
  layout.warp_storage = layout.replica_tours + 2 * kMaxReplicaCount * layout.node_capacity;
  layout.warp_stride = 15 * layout.node_capacity + 528;  // see `Tour` and `LocalSearch`
  return layout;
}

struct SearchParams {
  BatchParams batch;
  float effort;
  int replica_count;
  SharedLayout layout;
  int blocks_per_instance;  // 1, or one for each population
  int warp_count;

  // Each block's best tour and its cost. With one block per instance, these are the batch's own.
  int64_t* block_tours;
  double* block_costs;

  int64_t get_block_count() const { return batch.batch_size * blocks_per_instance; }
  int get_shared_bytes() const { return layout.warp_storage + warp_count * layout.warp_stride; }

  int64_t get_scratch_bytes() const {
    return blocks_per_instance == 1 ? 0 : 8 * get_block_count() * (batch.city_count + 1);
  }
};

// `scratch` may be null if only the sizes are needed.
inline SearchParams make_search_params(const BatchParams& batch, const DeviceLimits& limits,
                                       void* scratch) {
  SearchParams params;
  params.batch = batch;
  params.effort = static_cast<float>(std::min(batch.effort, kMaxEffort));
  params.replica_count = batch.effort > 0 ? kMaxReplicaCount : 1;
  params.layout = make_shared_layout(batch);

  const bool is_small_batch = batch.batch_size < 16 * limits.multiprocessor_count;
  params.blocks_per_instance =
      is_small_batch ? make_schedule(params.effort, 0).population_count : 1;
  const int fitting_warps = (limits.get_max_dynamic_shared_bytes() - params.layout.warp_storage) /
                            params.layout.warp_stride;
  params.warp_count = std::clamp(fitting_warps, 1, kMaxReplicaCount);

  params.block_tours = batch.tours;
  params.block_costs = batch.costs;
  if (params.blocks_per_instance > 1 && scratch) {
    params.block_costs = static_cast<double*>(scratch);
    params.block_tours = static_cast<int64_t*>(scratch) + params.get_block_count();
  }
  return params;
}

}  // namespace ptrnet::tsp::cuda
