#include "decode/cpu/workspace.h"

#include <sys/mman.h>

#include <algorithm>
#include <functional>
#include <type_traits>
#include <utility>

#include "common/threads.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace ptrnet::cpu {
namespace {

constexpr size_t kCacheLineBytes = 64;
constexpr size_t kHugePageBytes = 2 << 20;

// The maximum number of cities per call of an encoder stage, so that their rows stay in cache.
constexpr int kMaxChunkCities = 10 * kTileRows;

// The minimum work that outweighs the cost of waking a thread.
constexpr int64_t kLstmMultiplyAddsPerThread = 1 << 18;
constexpr int kAttentionCitiesPerThread = 24;

}  // namespace

Workspace::Workspace(const Weights& weights, int city_count, int instance_count, int tour_count,
                     int thread_count)
    : weights_(weights), thread_count_(thread_count) {
  tile.capacity = city_count;
  const size_t bytes = assign_arrays(0, instance_count, tour_count) + kCacheLineBytes;
  memory_.reset(new char[bytes]);
  const auto address = reinterpret_cast<uintptr_t>(memory_.get());
  assign_arrays(divide_round_up(address, kCacheLineBytes) * kCacheLineBytes, instance_count,
                tour_count);
  if (bytes >= 2 * kHugePageBytes) {  // a hint, for fewer page faults and TLB misses
    const uintptr_t first = divide_round_up(address, kHugePageBytes) * kHugePageBytes;
    madvise(reinterpret_cast<void*>(first), address + bytes - first, MADV_HUGEPAGE);
  }
}

size_t Workspace::assign_arrays(uintptr_t base, int64_t instance_count, int64_t tour_count) {
  uintptr_t next = base;
  const auto allocate_array = [&](auto*& array, int64_t count) {
    array = reinterpret_cast<std::remove_reference_t<decltype(array)>>(next);
    next += divide_round_up(count * sizeof *array, kCacheLineBytes) * kCacheLineBytes;
#ifdef __SANITIZE_ADDRESS__
    next += kCacheLineBytes;  // a red zone, to detect overruns from one array into the next
    if (base) ASAN_POISON_MEMORY_REGION(array + count, next - uintptr_t(array + count));
#endif
  };
  const int64_t city_count = tile.capacity;
  const int64_t hidden = weights_.hidden_size;
  const int64_t width = weights_.width;
  const auto allocate_state = [&](LstmState& state, int64_t row_count) {
    allocate_array(state.gates, row_count * 4 * hidden);
    allocate_array(state.hidden, row_count * weights_.get_depth());
    allocate_array(state.cell, row_count * hidden);
  };

  allocate_array(tile.points, instance_count * city_count);
  if (weights_.has_sectors()) {
    allocate_array(locations.sorted, city_count);
    allocate_array(locations.offsets, city_count + 1);
    allocate_array(locations.city_locations, city_count);
  }
  group.unvisited_stride = count_tree_entries(static_cast<int>(city_count));
  allocate_array(group.unvisited, tour_count * group.unvisited_stride);
  allocate_array(group.queries, tour_count * width);
  allocate_state(group.state, tour_count);
  if (weights_.has_attention_encoder()) {
    Graph& graph = tile.graph;
    graph.tree.has_sectors = weights_.has_sectors();
    for (int axis = 0; axis < graph.tree.get_axis_count(); ++axis) {
      allocate_array(graph.tree.low[axis], group.unvisited_stride);
      allocate_array(graph.tree.high[axis], group.unvisited_stride);
    }
    allocate_array(graph.tree.min_cities, group.unvisited_stride);
    allocate_array(graph.tree.positions, city_count);
    allocate_array(graph.neighbours, city_count * kNeighbourCount);
    allocate_array(graph.distances, city_count * kNeighbourCount);
    allocate_array(graph.scales, city_count);
    allocate_array(graph.features, city_count * kNodeFeatureCount);
    allocate_array(chunk_scratch_, thread_count_ * kMaxChunkCities * 2 * width);
    allocate_array(graph.states, city_count * 2 * width);
    allocate_array(graph.roles, city_count * 4 * width);
    allocate_array(graph.links, city_count * kNeighbourCount * width);
    allocate_array(group.glimpses, tour_count * 2 * kNeighbourCount * width);
  } else {
    for (int direction = 0; direction < 2; ++direction) {
      allocate_state(tile.states[direction], instance_count);
      allocate_array(tile.keys[direction], instance_count * city_count * hidden);
    }
  }
  return next - base;
}

void Workspace::load_tile(const Batch& batch, int64_t first, int row_count) {
  std::pair<int, int64_t> order[kTileRows];
  for (int row = 0; row < kTileRows; ++row) {
    order[row] = {row < row_count ? batch.get_length(first + row) : -1, first + row};
  }
  std::sort(std::begin(order), std::end(order), std::greater<>());

  tile.row_count = row_count;
  for (int row = 0; row < row_count; ++row) {
    std::tie(tile.lengths[row], instances[row]) = order[row];
    normalise_instance(batch, instances[row], tile.lengths[row], tile.points + row * tile.capacity,
                       weights_.has_sectors());
  }
  if (weights_.has_sectors()) {
    locations.merge_duplicates(tile.points, tile.lengths[0]);
    tile.lengths[0] = locations.count;
  }
  if (weights_.has_attention_encoder()) build_tree(tile.points, tile.lengths[0], tile.graph.tree);
}

void Workspace::encode_tile(const Kernels& kernels) {
  const int city_count = tile.lengths[0];
  const int thread_count = thread_count_;
  if (!weights_.has_attention_encoder()) {
    const int64_t work = city_count * weights_.get_gates_offset(1);
    parallel_for(2, work < 2 * kLstmMultiplyAddsPerThread ? 1 : thread_count, [&](int64_t i, int) {
      kernels.encode_direction(weights_, tile, LstmId(kForward + i));
    });
    return kernels.merge_directions(weights_, tile);
  }

  const int worker_count = std::clamp(city_count / kAttentionCitiesPerThread, 1, thread_count);
  const int64_t chunk_count =
      divide_round_up(city_count, kMaxChunkCities * worker_count) * worker_count;
  staged_parallel_for(weights_.layer_count + 3, chunk_count, worker_count, thread_count,
                      [&](int stage, int64_t chunk, int worker) {
                        const int first = city_count * chunk / chunk_count;
                        const int last = city_count * (chunk + 1) / chunk_count;
                        if (stage == 0) return kernels.find_neighbours(tile.graph, first, last);
                        kernels.run_encoder_stage(
                            weights_, tile.graph, stage - 1, first, last,
                            chunk_scratch_ + worker * kMaxChunkCities * 2 * weights_.width);
                      });
}

}  // namespace ptrnet::cpu
