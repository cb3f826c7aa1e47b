// An instance as a closed tour problem. An open path is a cycle through one more node, the dummy
// node, whose edges cost nothing. Its edges to a given start and end are fixed.
#pragma once

#include "tsp/cuda/metrics.cuh"

namespace ptrnet::tsp::cuda {

// Without `kMayBePath`, the compiler removes every test for the dummy node.
template <class Metric, bool kMayBePath>
struct Graph {
  struct Node {
    int index;
    typename Metric::Position position;
  };

  Metric metric;
  int city_count;  // also the index of the dummy node
  int node_count;
  int start;
  int end;

  __device__ Graph(const BatchParams& batch, const BatchInstance& instance, char* shared)
      : metric(batch, instance.index, shared),
        city_count(instance.city_count),
        node_count(instance.city_count + (kMayBePath && !batch.closed)),
        start(instance.start),
        end(instance.end) {}

  __device__ bool is_path() const { return kMayBePath && node_count > city_count; }
  __device__ bool is_dummy(int node) const { return kMayBePath && node == city_count; }
  __device__ Node load_node(int index) const { return {index, metric.load_position(index)}; }

  __device__ bool is_fixed_edge(int a, int b) const {
    const int other = is_dummy(a) ? b : a;
    return (is_dummy(a) || is_dummy(b)) && (other == start || other == end);
  }

  // The cost of going from `a` to `b`, or from `b` to `a` unless `is_forward`.
  __device__ float compute_cost(Node a, Node b, bool is_forward = true) const {
    const bool is_free = is_dummy(a.index) || is_dummy(b.index);
    if constexpr (Metric::kIsMatrix) {
      if (is_free) return 0;
      return metric.compute_cost(is_forward ? a.index : b.index, is_forward ? b.index : a.index);
    } else {
      const float cost = metric.compute_cost(a.position, b.position);
      return is_free ? 0 : cost;
    }
  }

  __device__ float compute_cost(int from, int to) const {
    return compute_cost(load_node(from), load_node(to));
  }

  // Returns `gain` plus the cost of a removed edge, or minus infinity if that edge is fixed.
  //
  // The cost is discounted by more than a move's rounding errors. A positive gain therefore means
  // an exactly shorter tour, and a descent cannot cycle.
  __device__ float add_removal_gain(float gain, Node a, Node b, bool is_forward) const {
    constexpr float kDiscount = 1 - 0x1p-20f;
    const float sum = fmaf(compute_cost(a, b, is_forward), kDiscount, gain);
    return is_fixed_edge(a.index, b.index) ? -INFINITY : sum;
  }
};

}  // namespace ptrnet::tsp::cuda
