// The kernels of the branching training objective. They split work and memory like
// `warp_tours.cuh`.
//
// In the trace kernel one warp decodes an instance's greedy tour, and records its lists and each
// step's LSTM state in global memory. In the branch kernel one warp restores the state of one step,
// visits another city there, and decodes greedily until it rejoins the tour or finishes.
#pragma once

#include "decode/cuda/warp_tours.cuh"

namespace ptrnet::cuda {

constexpr int kBranchWarps = get_max_tour_warps(/*is_bfloat16=*/false);

template <class Rollout>
__device__ void trace_tour(const AugmentedInstance& instance, Rollout& rollout) {
  const TourParams& p = instance.p;
  const InstanceArrays& a = p.arrays;
  const int node_count = instance.get_node_count();
  for (int i = get_lane_id(); i < node_count * kNeighbourCount; i += kWarpSize) {
    instance.get_row(p.trace.neighbours, kNeighbourCount)[i] =
        instance.get_row(a.neighbours)[i / kNeighbourCount].cities[i % kNeighbourCount];
  }
  rollout.partial_tour.start_at_corner();

#pragma unroll 1
  for (int step = 0; step < node_count; ++step) {
    const auto [city, candidate] = rollout.choose_city(step, {});
    const int64_t row = instance.get_city_offset() + step;
    a.lstm_states[row * kWarpModelSize + get_lane_id()] = rollout.decoder.get_lstm_state();
    if (get_lane_id() % kCandidateLanes == 0) {
      p.trace.candidates[row * kNeighbourCount + get_candidate_slot()] = candidate;
    }
    if (get_lane_id() == 0) {
      p.tours[row] = city;
      a.node_tour[row] = city;
      instance.get_row(a.node_steps)[city] = step;
    }
    rollout.visit_city(city, step);
  }
  finish_tour(instance, instance.index);
}

// A branch in terms of nodes. `node` is -1 if the branch is the tour itself.
struct NodeBranch {
  int step;
  int node;
};

// A branch is the tour itself if its step or city is out of range, if its step does not begin a new
// location, or if the tour has reached its city by that step.
__device__ inline NodeBranch load_branch(const AugmentedInstance& instance, unsigned branch) {
  const TourParams& p = instance.p;
  const auto is_index = [&](int64_t value) { return 0 <= value && value < p.batch.city_count; };
  const auto get_node = [&](int64_t city) {
    return p.weights.has_sectors() ? instance.get_row(p.arrays.locations)[city]
                                   : static_cast<int>(city);
  };
  const int64_t step = p.branches.steps[branch];
  const int64_t city = p.branches.cities[branch];
  if (!is_index(step) || !is_index(city)) return {0, -1};

  const int64_t* tour = instance.get_row(p.tours);
  const int64_t previous_city = tour[step > 0 ? step - 1 : 0];
  if (!is_index(tour[step]) || !is_index(previous_city)) return {0, -1};
  if (step > 0 && get_node(previous_city) == get_node(tour[step])) return {0, -1};
  const int* node_steps = instance.get_row(p.arrays.node_steps);
  const int node_step = node_steps[get_node(tour[step])];
  return {node_step, node_steps[get_node(city)] > node_step ? get_node(city) : -1};
}

// Returns the branch's length minus the tour's. The branch rejoins the tour when it is at the same
// node with the same unvisited set and the same start.
template <class Rollout>
__device__ float evaluate_branch(const AugmentedInstance& instance, NodeBranch branch,
                                 Rollout& rollout) {
  const InstanceArrays& a = instance.p.arrays;
  const int* node_tour = instance.get_row(a.node_tour);
  const int* node_steps = instance.get_row(a.node_steps);
  const auto compute_distance = [&](int from, int to) {
    return (instance.get_points()[from] - instance.get_points()[to]).norm();
  };
  const int last_step = instance.get_node_count() - 1;
  int step = branch.step;
  int node = branch.node;
  rollout.partial_tour.start_from_prefix(node_tour, node_steps, step);
  rollout.decoder.set_lstm_state(
      instance.get_row(a.lstm_states, kWarpModelSize)[step * kWarpModelSize + get_lane_id()]);

  double extra_length = 0;
  if (step > 0) {
    extra_length = compute_distance(node_tour[step - 1], node) -
                   compute_distance(node_tour[step - 1], node_tour[step]);
  }
  // A branch with another start never rejoins.
  int max_base_step = step == 0 ? last_step : 0;
#pragma unroll 1
  for (; step < last_step; ++step) {
    max_base_step = max(max_base_step, node_steps[node]);
    if (max_base_step == step && node_steps[node] == step) return to_float(extra_length);
    rollout.visit_city(node, step);
    const int next = rollout.choose_city(step + 1, {}).city;
    extra_length +=
        compute_distance(node, next) - compute_distance(node_tour[step], node_tour[step + 1]);
    node = next;
  }
  const int start = branch.step == 0 ? branch.node : node_tour[0];
  return to_float(extra_length + compute_distance(node, start) -
                  compute_distance(node_tour[last_step], node_tour[0]));
}

template <bool Sorted>
__global__ void __launch_bounds__(kMinTourWarps* kWarpSize, 1)
    trace_kernel(const __grid_constant__ TourParams p, int) {
  for_each_rollout<Sorted, false, kMinTourWarps>(
      p, [](const AugmentedInstance& instance, unsigned, auto& rollout) {
        trace_tour(instance, rollout);
      });
}

template <bool Sorted>
__global__ void __launch_bounds__(kBranchWarps* kWarpSize, 1)
    branch_kernel(const __grid_constant__ TourParams p, int) {
  for_each_rollout<Sorted, false, kBranchWarps>(
      p, [](const AugmentedInstance& instance, unsigned index, auto& rollout) {
        const NodeBranch branch = load_branch(instance, index);
        const float extra_length = branch.node < 0 ? 0 : evaluate_branch(instance, branch, rollout);
        if (get_lane_id() == 0) instance.p.branches.extra_lengths[index] = extra_length;
      });
}

}  // namespace ptrnet::cuda
