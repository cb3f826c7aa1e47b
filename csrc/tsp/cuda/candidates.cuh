// Candidate lists, built by the whole block with a thread for each node.
//
// A list has the nearest node in each quadrant, which leads out of clusters and lines, and is
// filled up with the nearest of the other nodes.
#pragma once

#include "tsp/cuda/graph.cuh"

namespace ptrnet::tsp::cuda {

// A key is the upper bits of a cost that is not negative, with a node in the lowest bits.
constexpr unsigned kNodeMask = 2 * kMaxCityCount - 1;
constexpr unsigned kNoKey = ~0u;

__device__ inline unsigned pack_cost(float cost, int node) {
  return (__float_as_uint(fabsf(cost)) & ~kNodeMask) | node;
}

// Inserts `key` into ascending `keys`, and drops the largest.
__device__ inline void insert_key(unsigned (&keys)[kCandidateCount], unsigned key) {
#pragma unroll
  for (unsigned& kept : keys) {
    const unsigned smaller = min(kept, key);
    key = max(kept, key);
    kept = smaller;
  }
}

// Writes `lists` [node_count, kCandidateCount]: each node's candidates for the edge into it or, if
// `is_outgoing`, out of it. `storage` has 12 bytes for each node.
template <class Graph>
__device__ void build_candidates(const Graph& graph, bool is_outgoing, char* storage,
                                 uint16_t* lists) {
  constexpr bool kIsMatrix = decltype(graph.metric)::kIsMatrix;
  const int city_count = graph.city_count;
  float2* coordinates = reinterpret_cast<float2*>(storage);
  float* offsets = reinterpret_cast<float*>(coordinates + graph.node_count);

  // A matrix may add a constant to all edges of a city, such as a service time. Subtracting each
  // candidate's cheapest edge removes it.
  for (int city = threadIdx.x; city < city_count; city += blockDim.x) {
    coordinates[city] = graph.metric.get_planar_coordinates(city, city_count);
    if constexpr (kIsMatrix) {
      float min_cost = INFINITY;
      for (int other = 0; other < city_count; ++other) {
        const float cost =
            graph.compute_cost(graph.load_node(city), graph.load_node(other), !is_outgoing);
        if (other != city) min_cost = fminf(min_cost, cost);
      }
      offsets[city] = min_cost;
    }
  }
  __syncthreads();

  for (int node = threadIdx.x; node < graph.node_count; node += blockDim.x) {
    unsigned nearest[kCandidateCount];
    unsigned quadrant_nearest[4] = {kNoKey, kNoKey, kNoKey, kNoKey};
    for (unsigned& key : nearest) key = kNoKey;

    // Ties go to the next indices, so that coincident cities do not all list the same few.
    const auto get_rank = [&](int other) { return (other - node) & kNodeMask; };
    const auto origin = graph.load_node(node);
    const float2 centre = coordinates[graph.is_dummy(node) ? 0 : node];
    for (int other = 0; other < city_count; ++other) {
      float cost = graph.compute_cost(origin, graph.load_node(other), is_outgoing);
      const bool is_coincident = cost == 0;
      if (kIsMatrix) cost -= offsets[other];
      const unsigned key = other == node ? kNoKey : pack_cost(cost, get_rank(other));
      insert_key(nearest, key);

      const float2 point = coordinates[other];
      const int quadrant = 2 * (point.x + point.y * 0x1p-3f > centre.x + centre.y * 0x1p-3f) +
                           (point.y - point.x * 0x1p-3f > centre.y - centre.x * 0x1p-3f);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (quadrant == i && !is_coincident) quadrant_nearest[i] = min(quadrant_nearest[i], key);
      }
    }

    // Each quadrant's nearest node that is not among the first entries replaces a last entry.
    uint16_t* list = lists + node * kCandidateCount;
    const auto get_node = [&](unsigned key) { return (key + node) & kNodeMask; };
#pragma unroll
    for (int i = 0; i < kCandidateCount; ++i) list[i] = get_node(nearest[i]);
    int last = kCandidateCount - 1;
    const bool has_free_end = graph.is_path() && (graph.start < 0 || graph.end < 0);
    if (has_free_end && !graph.is_dummy(node)) list[last--] = city_count;
    for (int pass = 0; pass < 4; ++pass) {
      unsigned farthest = 0;
      for (const unsigned key : quadrant_nearest) farthest = max(farthest, key + 1);
      if (farthest-- == 0) break;
      bool is_listed = false;
      for (int i = 0; i <= last; ++i) is_listed |= list[i] == get_node(farthest);
      if (is_listed) break;
      list[last--] = get_node(farthest);
      for (unsigned& key : quadrant_nearest) key = key == farthest ? kNoKey : key;
    }
  }
  __syncthreads();
}

}  // namespace ptrnet::tsp::cuda
