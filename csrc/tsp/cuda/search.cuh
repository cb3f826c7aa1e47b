// The kernels of `solve_batch`.
//
// A block solves one instance or, in a small batch, one population of it. The positions, the
// candidate lists and each replica's best tour are in shared memory. The warps take the replicas in
// turn, each with a working tour of its own, so the number of warps does not affect the result.
#pragma once

#include "common/random.h"
#include "tsp/cuda/first_tour.cuh"
#include "tsp/cuda/local_search.cuh"

namespace ptrnet::tsp::cuda {

// A block's row of the output, which holds the best tour offered so far.
template <class Graph>
struct BlockResult {
  const Graph& graph;
  int64_t* tour;
  double* cost;
  double best_cost = NAN;

  // Called by the whole block, after a barrier. The first warp does the work.
  __device__ void offer_tour(const uint16_t* cycle) {
    if (get_uniform_warp_id() == 0) keep_if_shorter(cycle);
    __syncthreads();
  }

 private:
  __device__ void keep_if_shorter(const uint16_t* cycle) {
    const int size = graph.node_count;
    const int anchor = graph.is_path() ? graph.city_count : graph.start;
    unsigned origin = ~0u;
    for (int i = get_lane_id(); i < size; i += kWarpSize) origin = cycle[i] == anchor ? i : origin;
    origin = warp_min(origin);

    // A symmetric search may have reversed the cycle.
    const int successor = cycle[(origin + 1) % size];
    const int predecessor = cycle[(origin + size - 1) % size];
    const bool is_reversed =
        graph.is_path() &&
        (graph.start >= 0 ? successor != graph.start : graph.end >= 0 && predecessor != graph.end);
    const auto get_city = [&](int position) -> int {
      const int offset = position + graph.is_path();
      return cycle[(origin + (is_reversed ? size - offset : offset)) % size];
    };

    double sum = 0;
    for (int i = get_lane_id(); i < graph.city_count - graph.is_path(); i += kWarpSize) {
      sum += graph.metric.compute_exact_cost(get_city(i), get_city(i + 1));
    }
    sum = warp_sum(sum);
    if (warp_any(sum >= best_cost)) return;
    best_cost = sum;
    if (get_lane_id() == 0) *cost = sum;
    for (int i = get_lane_id(); i < graph.city_count; i += kWarpSize) tour[i] = get_city(i);
  }
};

// Seeds the stream of one replica's round with its own output of the seed's generator.
__device__ inline RandomStream make_stream(uint64_t seed, unsigned replica, unsigned round) {
  Random random(seed);
  random.discard((uint64_t{replica} << 32 | round) - 1);
  return {static_cast<unsigned>(random.next_bits() >> 32)};
}

// The replicas of one population, and the block's warps that improve them.
template <class Graph>
struct Population {
  const SearchParams& params;
  LocalSearch<Graph> search;
  uint16_t* tours;           // [replica_count, node_capacity]
  double* lengths;           // [replica_count]
  double shared_length = 0;  // of the tour that all replicas adopted after the last round

  __device__ uint16_t* get_tour(int replica) const {
    return tours + replica * params.layout.node_capacity;
  }

  // Called by the whole block. If `has_initial`, replica 0 holds the tour to start from. Returns
  // the best tour.
  __device__ const uint16_t* run(int population, const Schedule& schedule, bool has_initial) {
    if (has_initial) copy_to_replicas(0);
    for (int first_kick = 0;; first_kick += schedule.kicks_per_round) {
      const int kick_count = min(schedule.kicks_per_round, schedule.kick_count - first_kick);
      for (int replica = get_uniform_warp_id(); replica < params.replica_count;
           replica += get_warp_count()) {
        const RandomStream random =
            make_stream(params.batch.seed, population * kMaxReplicaCount + replica, first_kick);
        run_round(replica, random, kick_count, first_kick == 0, has_initial);
      }
      __syncthreads();

      int best = 0;
      for (int replica = 1; replica < params.replica_count; ++replica) {
        if (lengths[replica] < lengths[best]) best = replica;
      }
      best = shuffle_from_lane(best, 0);  // marks it as uniform
      if (first_kick + kick_count == schedule.kick_count) return get_tour(best);
      shared_length = lengths[best];
      copy_to_replicas(best);
    }
  }

 private:
  // Includes a block barrier.
  __device__ void copy_to_replicas(int source) {
    for (int replica = get_uniform_warp_id(); replica < params.replica_count;
         replica += get_warp_count()) {
      if (replica == source) continue;
      for (int i = get_lane_id(); i < search.tour.size; i += kWarpSize) {
        get_tour(replica)[i] = get_tour(source)[i];
      }
    }
    __syncthreads();
  }

  __device__ void run_round(int replica, RandomStream random, int kick_count, bool is_first_round,
                            bool has_initial) {
    uint16_t* best_tour = get_tour(replica);
    if (is_first_round && !has_initial) {
      build_nearest_neighbour_tour(search.graph, search.outgoing,
                                   random.next_int(search.graph.city_count), search.tour.buffer,
                                   best_tour);
    }
    search.tour.load(best_tour);
    double best_length = is_first_round ? INFINITY : shared_length;

    // Iteration -1 is the first descent. One call site keeps one copy of the descent's code.
    for (int iteration = is_first_round ? -1 : 0; iteration < kick_count; ++iteration) {
      if (iteration < 0) {
        search.push_all_cities();
      } else {
        search.kick(random, kMaxSegmentLength);
      }
      if (!search.descend() && iteration >= 0) continue;
      const double length = search.compute_length();
      if (warp_any(length <= best_length)) {
        best_length = length;
        search.tour.store(best_tour);
      } else {
        search.tour.load(best_tour);
      }
    }
    if (get_lane_id() == 0) lengths[replica] = best_length;
  }
};

// Returns false if the instance is invalid, or has no population for this block.
template <class Graph>
__device__ bool solve_instance(const SearchParams& params, const BatchInstance& instance,
                               Graph& graph, BlockResult<Graph>& result) {
  __shared__ double replica_lengths[kMaxReplicaCount];
  const SharedLayout& layout = params.layout;
  char* shared = get_dynamic_shared();
  char* storage = shared + layout.warp_storage;
  uint16_t* tours = reinterpret_cast<uint16_t*>(shared + layout.replica_tours);
  Schedule schedule = make_schedule(params.effort, graph.city_count);
  const bool is_enumerated = graph.city_count <= kMaxEnumeratedCityCount;
  const int population_count = is_enumerated ? 1 : schedule.population_count;
  const int first_population = blockIdx.x % params.blocks_per_instance;
  if (first_population >= population_count || !graph.metric.prepare(graph.city_count)) return false;
  __syncthreads();

  if (!graph.metric.is_symmetric) schedule.kick_count *= kAsymmetricKickFactor;
  uint16_t* incoming = reinterpret_cast<uint16_t*>(shared + layout.candidates);
  uint16_t* outgoing =
      incoming + (graph.metric.is_symmetric ? 0 : layout.node_capacity * kCandidateCount);
  const int direction_count = is_enumerated ? 0 : graph.metric.is_symmetric ? 1 : 2;
  for (int direction = 0; direction < direction_count; ++direction) {
    build_candidates(graph, direction, storage, direction ? outgoing : incoming);
  }

  const LocalSearch<Graph> search(graph, incoming, outgoing,
                                  storage + get_uniform_warp_id() * layout.warp_stride,
                                  layout.node_capacity);
  Population<Graph> population{params, search, tours, replica_lengths};
  for (int index = first_population; index < population_count;
       index += params.blocks_per_instance) {
    if (instance.initial) {
      if (!load_initial_tour(graph, instance.initial, reinterpret_cast<int*>(storage), tours)) {
        return false;
      }
      result.offer_tour(tours);
    }
    if (is_enumerated) enumerate_tours(graph, tours);
    result.offer_tour(is_enumerated ? tours : population.run(index, schedule, instance.initial));
  }
  return true;
}

template <class Metric, bool kMayBePath>
__global__ __launch_bounds__(kMaxReplicaCount* kWarpSize, kMayBePath ? 5 : 8) void search_kernel(
    const __grid_constant__ SearchParams params) {
  using SearchGraph = Graph<Metric, kMayBePath>;
  const BatchParams& batch = params.batch;
  const BatchInstance instance = get_batch_instance(batch, blockIdx.x / params.blocks_per_instance);
  SearchGraph graph(batch, instance, get_dynamic_shared());
  BlockResult<SearchGraph> result{graph,
                                  params.block_tours + int64_t{blockIdx.x} * batch.city_count,
                                  params.block_costs + blockIdx.x};

  const bool is_solved = instance.city_count > 0 && solve_instance(params, instance, graph, result);
  if (!is_solved && threadIdx.x == 0) {
    *result.cost = instance.is_valid && instance.city_count == 0 ? 0 : NAN;
  }
  const int padding_start = is_solved ? instance.city_count : 0;
  for (int i = padding_start + threadIdx.x; i < batch.city_count; i += blockDim.x) {
    result.tour[i] = -1;
  }
}

// A warp for each instance copies the first shortest of its blocks' tours to the output. An idle
// block's cost is NaN.
__global__ void select_best_kernel(const __grid_constant__ SearchParams params) {
  const BatchParams& batch = params.batch;
  const int64_t first = int64_t{blockIdx.x} * params.blocks_per_instance;
  int64_t best = first;
  for (int64_t block = first; block < first + params.blocks_per_instance; ++block) {
    if (params.block_costs[block] < params.block_costs[best]) best = block;
  }
  if (threadIdx.x == 0) batch.costs[blockIdx.x] = params.block_costs[best];
  for (int i = threadIdx.x; i < batch.city_count; i += blockDim.x) {
    batch.tours[int64_t{blockIdx.x} * batch.city_count + i] =
        params.block_tours[best * batch.city_count + i];
  }
}

using Kernel = void (*)(SearchParams);

inline Kernel get_search_kernel(const BatchParams& batch) {
  switch (batch.metric) {
    case MetricType::kEuclidean:
      return batch.closed ? search_kernel<PlanarMetric<true>, false>
                          : search_kernel<PlanarMetric<true>, true>;
    case MetricType::kHaversine:
      return search_kernel<SphericalMetric, true>;
    case MetricType::kMatrix:
      return search_kernel<MatrixMetric, true>;
    default:
      return search_kernel<PlanarMetric<false>, true>;
  }
}

// Calls launch(kernel, block_count, thread_count, shared_bytes) for each kernel in order.
template <class Launch>
void launch_kernels(const SearchParams& params, Launch launch) {
  if (params.batch.batch_size == 0) return;
  launch(get_search_kernel(params.batch), params.get_block_count(), params.warp_count * kWarpSize,
         params.get_shared_bytes());
  if (params.blocks_per_instance > 1) {
    launch(select_best_kernel, params.batch.batch_size, kWarpSize, 0);
  }
}

}  // namespace ptrnet::tsp::cuda
