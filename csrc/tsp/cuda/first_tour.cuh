// The tours that need no search. Each is a cycle of `node_count` nodes that has the fixed edges.
#pragma once

#include "tsp/cuda/candidates.cuh"

namespace ptrnet::tsp::cuda {

// Instances of up to this many cities are enumerated. A candidate list needs more.
constexpr int kMaxEnumeratedCityCount = kCandidateCount;

// Called by the whole block. Writes the route that `get_initial_index` defines, and returns whether
// `initial` is a permutation. `indices` has space for each city.
template <class Graph>
__device__ bool load_initial_tour(const Graph& graph, const int64_t* initial, int* indices,
                                  uint16_t* tour) {
  const int count = graph.city_count;
  const auto is_city = [&](int64_t city) { return city >= 0 && city < count; };
  for (int i = threadIdx.x; i < count; i += blockDim.x) {
    if (is_city(initial[i])) indices[initial[i]] = i;
  }
  __syncthreads();
  bool is_invalid = false;
  for (int i = threadIdx.x; i < count; i += blockDim.x) {
    is_invalid |= !is_city(initial[i]) || indices[initial[i]] != i;
  }
  if (block_any(is_invalid)) return false;

  const int start_index = graph.start < 0 ? -1 : indices[graph.start];
  const int end_index = graph.end < 0 ? -1 : indices[graph.end];
  for (int i = threadIdx.x; i < graph.node_count; i += blockDim.x) {
    tour[i] = i < count ? initial[get_initial_index(i, count, start_index, end_index)] : count;
  }
  __syncthreads();
  return true;
}

// Called by one warp. Writes the nearest-neighbour tour from `first_city`, after a path's start.
template <class Graph>
__device__ void build_nearest_neighbour_tour(const Graph& graph, const uint16_t* candidates,
                                             int first_city, uint16_t* is_visited, uint16_t* tour) {
  const int count = graph.city_count;
  const int start = graph.is_path() ? graph.start : -1;
  int city = first_city;
  while (city == start || city == graph.end) city = (city + 1) % count;
  for (int node = get_lane_id(); node < graph.node_count; node += kWarpSize) {
    is_visited[node] = node == start || node == graph.end || node == count;
  }
  __syncwarp();

  const int last_position = count - 1 - (graph.end >= 0);
  for (int position = start >= 0; position <= last_position; ++position) {
    if (get_lane_id() == 0) {
      tour[position] = city;
      is_visited[city] = true;
    }
    __syncwarp();
    const auto get_key = [&](int other) {
      return is_visited[other] ? kNoKey : pack_cost(graph.compute_cost(city, other), other);
    };
    unsigned key =
        warp_min(get_key(candidates[city * kCandidateCount + get_lane_id() % kCandidateCount]));
    if (key == kNoKey) {
#pragma unroll 1
      for (int other = get_lane_id(); other < count; other += kWarpSize)
        key = min(key, get_key(other));
      key = warp_min(key);
    }
    city = key & kNodeMask;
    __syncwarp();
  }
  if (get_lane_id() == 0 && start >= 0) tour[0] = start;
  if (get_lane_id() == 0 && graph.end >= 0) tour[count - 1] = graph.end;
  if (get_lane_id() == 0 && graph.is_path()) tour[count] = count;
  __syncwarp();
}

// Called by the whole block. Writes an optimal tour of up to `kMaxEnumeratedCityCount` cities.
template <class Graph>
__device__ void enumerate_tours(const Graph& graph, uint16_t* tour) {
  // A list of nodes is one hexadecimal digit for each, from the lowest.
  unsigned free_cities = 0;
  int free_count = 0;
  int permutation_count = 1;
  for (int city = 0; city < graph.city_count; ++city) {
    if (city == graph.start || city == graph.end) continue;
    free_cities |= city << 4 * free_count++;
    permutation_count *= free_count;
  }

  const auto visit_cities = [&](unsigned permutation, auto visit) {
    if (graph.start >= 0) visit(graph.start);
    unsigned remaining = free_cities;
    for (int count = free_count; count > 0; --count) {
      const int shift = 4 * (permutation % count);
      permutation /= count;
      visit(remaining >> shift & 15);
      remaining = (remaining & ((1u << shift) - 1)) | (remaining >> shift >> 4 << shift);
    }
    if (graph.end >= 0) visit(graph.end);
  };

  const int last_node = graph.is_path() ? graph.city_count : graph.start;
  double best_length = INFINITY;
  int best_permutation = permutation_count;
  for (int permutation = threadIdx.x; permutation < permutation_count; permutation += blockDim.x) {
    double length = 0;
    int previous = last_node;
    const auto add_edge = [&](int node) {
      if (node != previous) length += graph.compute_cost(previous, node);
      previous = node;
    };
    visit_cities(permutation, add_edge);
    add_edge(last_node);
    if (length < best_length) {
      best_length = length;
      best_permutation = permutation;
    }
  }

  const double min_length = -block_max(-best_length);
  const int winner = -block_max(best_length == min_length ? -best_permutation : -permutation_count);
  if (threadIdx.x == 0) {
    int position = 0;
    visit_cities(winner, [&](int city) { tour[position++] = city; });
    if (graph.is_path()) tour[position] = graph.city_count;
  }
  __syncthreads();
}

}  // namespace ptrnet::tsp::cuda
