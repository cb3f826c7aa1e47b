// Host code that plans a decode for a device.
//
// A batch is split into chunks whose arrays fit `DeviceLimits::scratch_bytes`. A fixed number of
// blocks or warps loops over a chunk's tours, so the memory for tours in progress depends on the
// device and not on the batch. A block's arrays are assigned to shared memory, most used first,
// while they fit, and otherwise to its workspace in global memory.
#pragma once

#include <algorithm>
#include <type_traits>

#include "decode/cuda/launch.h"
#include "decode/cuda/params.h"

namespace ptrnet::cuda {

inline int64_t align_bytes(int64_t bytes) {
  constexpr int64_t kAlignment = 128;
  return divide_round_up(bytes, kAlignment) * kAlignment;
}

// A bump allocator for scratch memory. With `base` = 0 it only measures the size.
struct Arena {
  uintptr_t base = 0;
  int64_t used = 0;

  void* allocate(int64_t bytes) {
    const uintptr_t address = base + used;
    used += align_bytes(bytes);
    return reinterpret_cast<void*>(address);
  }
};

inline TreeShape compute_tree_shape(int city_count) {
  TreeShape shape{};
  for (int count = city_count; shape.level_count == 0 || count > 1; ++shape.level_count) {
    count = static_cast<int>(divide_round_up(count, kWarpSize));
    shape.offsets[shape.level_count] = shape.entry_count;
    shape.entry_count += count * kWarpSize;
  }
  shape.leaf_entry_count = static_cast<int>(divide_round_up(city_count, kWarpSize)) * kWarpSize;
  return shape;
}

inline void plan_workspace(const TourParams& p, int64_t shared_memory_limit, Plan& plan) {
  const Weights& w = p.weights;
  const int64_t city_count = p.batch.city_count;
  const int64_t row_count = plan.row_count;
  Layout& layout = plan.layout;
  const auto assign_buffer = [&](auto& buffer, int64_t count, bool may_be_shared = true) {
    const int64_t bytes = align_bytes(count * buffer.kElementBytes);
    if (may_be_shared && plan.shared_bytes + bytes <= shared_memory_limit) {
      buffer = {plan.shared_bytes, true};
      plan.shared_bytes += static_cast<int>(bytes);
    } else {
      buffer = {plan.workspace_bytes, false};
      plan.workspace_bytes += bytes;
    }
  };

  if (plan.is_resident) {
    plan.shared_bytes = kResidentStorageBytes;
    assign_buffer(layout.points, row_count * city_count);
    assign_buffer(layout.unvisited_cities, row_count * city_count);
    assign_buffer(layout.keys, row_count * city_count * w.hidden_size);
    return;
  }
  if (!plan.is_warp_per_tour) {
    assign_buffer(layout.hidden, row_count * w.get_depth());
    assign_buffer(layout.cell, row_count * w.hidden_size);
    assign_buffer(layout.gates, row_count * 4 * w.hidden_size);
    assign_buffer(layout.queries, row_count * w.width);
    if (w.has_attention_encoder()) assign_buffer(layout.glimpses, 2 * kNeighbourCount * w.width);
    assign_buffer(layout.visited, row_count * city_count);
    assign_buffer(layout.points, row_count * city_count);
    layout.matrix_bytes =
        std::min(w.get_gates_offset(1) * (w.is_bfloat16 ? 2 : 4),
                 (shared_memory_limit - plan.shared_bytes) / align_bytes(1) * align_bytes(1));
    assign_buffer(layout.matrices, layout.matrix_bytes);
  }
  if (!w.has_attention_encoder()) {
    const int64_t float_count = row_count * (city_count + 2) * w.hidden_size;
    for (Buffer<float>& partial : layout.partial_keys) assign_buffer(partial, float_count, false);
    layout.keys = layout.partial_keys[0];
    if (plan.shared_bytes + float_count * 4 <= shared_memory_limit)
      assign_buffer(layout.keys, float_count);
  } else if (!plan.is_sorted) {
    assign_buffer(layout.visit_weights, city_count);
    assign_buffer(layout.min_cities, p.tree.entry_count);
  }
}

inline int64_t limit_workspace_count(const Plan& plan, const DeviceLimits& limits,
                                     int64_t requested_count) {
  return std::clamp<int64_t>(limits.scratch_bytes / std::max<int64_t>(plan.workspace_bytes, 1), 1,
                             requested_count);
}

inline int get_warp_weights_bytes(const Weights& w) {
  return w.is_bfloat16 ? kBfloat16WeightsBytes : kFloatWeightsBytes;
}

// Returns the most tours that can be in progress at once with `warp_count` warps per block. On
// Turing, the weights leave shared memory for only some of a block's warps.
inline int count_concurrent_tours(const TourParams& p, const Plan& plan, const DeviceLimits& limits,
                                  int warp_count) {
  const int free_bytes = limits.get_max_dynamic_shared_bytes() - get_warp_weights_bytes(p.weights);
  const int storage_count = std::clamp(free_bytes / kWarpStorageBytes, 1, warp_count);
  return static_cast<int>(
      limit_workspace_count(plan, limits, int64_t{limits.multiprocessor_count} * storage_count));
}

// Tours are spread over all multiprocessors before any gets a second warp. Large blocks
// have fewer registers per thread, so they are used only if smaller blocks cannot start all
// tours.
inline void plan_warps(const TourParams& p, const DeviceLimits& limits, Plan& plan) {
  plan_workspace(p, 0, plan);
  const int64_t tour_count = int64_t{p.augmented_count} * p.sampling.sample_count;
  const int small_capacity = count_concurrent_tours(p, plan, limits, kMinTourWarps);
  const int large_capacity =
      count_concurrent_tours(p, plan, limits, get_max_tour_warps(p.weights.is_bfloat16));
  const bool is_large = p.mode == Mode::kDecode
                            ? std::min<int64_t>(tour_count, large_capacity) > small_capacity
                            : p.mode == Mode::kBranch;
  plan.warp_count = is_large ? get_max_tour_warps(p.weights.is_bfloat16) : kMinTourWarps;
  plan.workspace_count =
      static_cast<int>(std::min<int64_t>(tour_count, is_large ? large_capacity : small_capacity));
  plan.block_count = std::min(plan.workspace_count, limits.multiprocessor_count);
  const int storage_count =
      static_cast<int>(divide_round_up(plan.workspace_count, plan.block_count));
  plan.shared_bytes = get_warp_weights_bytes(p.weights) + storage_count * kWarpStorageBytes;
}

inline int choose_tile_rows(const TourParams& p, const DeviceLimits& limits, bool is_resident) {
  // A full tile is estimated to cost kTileCost single instances, up to kMaxTileCities cities.
  constexpr int kTileCost = 3;
  constexpr int kMaxTileCities = 1024;

  const int64_t multiprocessor_count = limits.multiprocessor_count;
  const int64_t instance_count = p.augmented_count;
  if (p.weights.has_attention_encoder() || p.batch.city_count > kMaxTileCities) return 1;
  // A resident LSTM takes the same time for any number of rows.
  if (is_resident)
    return instance_count <= multiprocessor_count       ? 1
           : instance_count <= 2 * multiprocessor_count ? 2
                                                        : kMaxRows;
  const bool is_tile_faster =
      kTileCost * divide_round_up(instance_count, kMaxRows * multiprocessor_count) <
      divide_round_up(instance_count, multiprocessor_count);
  return is_tile_faster ? kMaxRows : 1;
}

inline void plan_blocks(const TourParams& p, const DeviceLimits& limits, Plan& plan) {
  const bool has_attention = p.weights.has_attention_encoder();
  const int64_t multiprocessor_count = limits.multiprocessor_count;
  const int64_t instance_count = p.augmented_count;
  plan.row_count = choose_tile_rows(p, limits, plan.is_resident);
  const int64_t tile_count = divide_round_up(instance_count, plan.row_count);
  const int64_t sample_count = p.sampling.sample_count;
  const int blocks_per_multiprocessor =
      has_attention && tile_count * sample_count > multiprocessor_count
          ? kAttentionBlocksPerMultiprocessor
          : 1;
  plan.part_count = static_cast<int>(std::clamp<int64_t>(
      blocks_per_multiprocessor * multiprocessor_count / tile_count, 1, sample_count));
  plan.task_count = static_cast<unsigned>(tile_count * plan.part_count);

  const int shared_memory_limit =
      std::min(limits.shared_bytes_per_block,
               limits.shared_bytes_per_multiprocessor / blocks_per_multiprocessor);
  plan_workspace(p, std::max(shared_memory_limit - kReservedSharedBytes, 0), plan);
  const int64_t max_block_count =
      limit_workspace_count(plan, limits, blocks_per_multiprocessor * multiprocessor_count);
  plan.is_paired =
      !has_attention && !plan.is_resident && int64_t{2} * plan.task_count <= max_block_count;
  plan.block_count = plan.workspace_count = static_cast<int>(
      plan.is_paired ? 2 * plan.task_count : std::min<int64_t>(plan.task_count, max_block_count));
}

// Returns the shared memory of the fused encoder kernel, or 0 if that kernel does not apply.
inline int plan_fused_encoder(const TourParams& p, const DeviceLimits& limits) {
  if (!p.weights.has_attention_encoder() || p.weights.width != kWarpModelSize ||
      p.batch.city_count > kMaxFusedCities) {
    return 0;
  }
  const int bytes = kMaxStageBlocks * kEncoderBlockBytes +
                    count_encoder_tiles(p.batch.city_count) * kFusedTileBytes;
  return bytes <= limits.get_max_dynamic_shared_bytes() ? bytes : 0;
}

inline Plan make_plan(const TourParams& p, const DeviceLimits& limits) {
  const Weights& w = p.weights;
  Plan plan{};
  plan.fused_encoder_bytes = plan_fused_encoder(p, limits);
  plan.is_warp_per_tour =
      w.has_attention_encoder() && w.hidden_size == kWarpModelSize && w.width == kWarpModelSize;
  plan.is_resident = !w.has_attention_encoder() && w.is_bfloat16 && w.hidden_size == kResidentSize;
  plan.is_sorted = plan.is_warp_per_tour && p.batch.city_count <= kMaxSortedCities;
  plan.is_warp_per_tour ? plan_warps(p, limits, plan) : plan_blocks(p, limits, plan);
  return plan;
}

template <class Allocator>
void allocate_arrays(TourParams& p, Allocator& allocator) {
  const int64_t n = p.batch.city_count;
  const int64_t w = p.weights.width;
  const auto allocate_array = [&](auto*& array, int64_t per_instance) {
    using Element = std::remove_reference_t<decltype(*array)>;
    array = static_cast<Element*>(
        allocator.allocate(p.augmented_count * per_instance * sizeof(Element)));
  };

  InstanceArrays& a = p.arrays;
  allocate_array(a.node_counts, 1);
  allocate_array(a.points, n);
  if (n > kMaxSharedSortItems) allocate_array(a.items, n);
  if (p.is_best_of()) {
    const int64_t sample_count = p.sampling.sample_count;
    allocate_array(p.seeds, sample_count);
    allocate_array(p.first_cities, sample_count);
    allocate_array(p.lengths, sample_count);
    allocate_array(p.tours, sample_count * n);
    p.sampling = p.best_of.make_sampling_params(p.seeds, p.first_cities);
  }
  if (!p.weights.has_attention_encoder()) return;

  if (p.weights.has_sectors()) {
    allocate_array(a.members, n);
    allocate_array(a.starts, n + 1);
    allocate_array(a.locations, n);
  }
  if (p.plan.is_sorted) {
    allocate_array(a.sorted_lists, (n + 1) * kWarpSize);
  } else {
    allocate_array(a.leaf_points, p.tree.leaf_entry_count);
    allocate_array(a.volumes, p.tree.entry_count - p.tree.leaf_entry_count);
    allocate_array(a.min_cities, p.tree.entry_count);
    allocate_array(a.positions, n);
  }
  allocate_array(a.neighbours, n);
  allocate_array(a.scales, n);
  if (p.plan.fused_encoder_bytes == 0) {
    allocate_array(a.edges, n * kNeighbourCount);
    allocate_array(a.states, n * w);
  }
  allocate_array(a.roles, n * 4 * w);
  allocate_array(a.links, n * kNeighbourCount * w);
  if (w != kWarpModelSize) {
    allocate_array(a.encoder_rows, divide_round_up(n, kCitiesPerWarp) * kCitiesPerWarp * 4 * w);
  }
  if (p.mode != Mode::kDecode) {
    allocate_array(a.node_tour, n);
    allocate_array(a.node_steps, n);
    allocate_array(a.lstm_states, n * p.weights.hidden_size);
  }
}

// Splits a decode into chunks. Its batch must have 1 to 2^30 tours, and at least one city.
// The training modes use a single chunk, whose arrays stay at the same addresses from one to the
// other.
class ChunkPlanner {
 public:
  ChunkPlanner(const DecodeJob& job, const DeviceLimits& limits) : job_(job), limits_(limits) {
    // Measure several instances, to amortise the alignment of each array.
    constexpr int kProbeCount = 32;
    Arena counter;
    TourParams probe = make_unallocated_params(0, kProbeCount);
    allocate_arrays(probe, counter);
    chunk_size_ = std::clamp<int64_t>(limits.scratch_bytes * kProbeCount / counter.used, 1,
                                      job.batch.instance_count);
    if (job.mode != Mode::kDecode) chunk_size_ = job.batch.instance_count;
    if (chunk_size_ < job.batch.instance_count && probe.plan.is_warp_per_tour) {
      // A whole number of tours per warp, so that no warp is idle at the end of a chunk.
      const int64_t tours_per_instance =
          int64_t{job.best_of.reflections} * job.sampling.sample_count;
      const int64_t capacity = count_concurrent_tours(probe, probe.plan, limits,
                                                      get_max_tour_warps(job.weights.is_bfloat16));
      const int64_t tour_count = chunk_size_ * tours_per_instance / capacity * capacity;
      if (tour_count >= tours_per_instance) chunk_size_ = tour_count / tours_per_instance;
    }
  }

  int64_t get_chunk_count() const {
    return divide_round_up(job_.batch.instance_count, chunk_size_);
  }

  // Depends only on the sizes in the job. The last chunk may have a different plan.
  int64_t compute_scratch_bytes() const {
    Arena first;
    Arena last;
    make_params(0, first);
    make_params(get_chunk_count() - 1, last);
    return std::max(first.used, last.used);
  }

  template <class Allocator>
  TourParams make_params(int64_t chunk, Allocator& allocator) const {
    const int64_t first = chunk * chunk_size_;
    TourParams p =
        make_unallocated_params(first, std::min(chunk_size_, job_.batch.instance_count - first));
    allocate_arrays(p, allocator);

    const int64_t block_count = EncoderBlocks::count_blocks(p.weights);
    p.encoder_blocks = static_cast<char*>(allocator.allocate(block_count * kEncoderBlockBytes));
    if (p.plan.is_warp_per_tour) {
      p.warp_weights = static_cast<char*>(allocator.allocate(get_warp_weights_bytes(p.weights)));
    }
    // A trace reserves workspaces for any number of branches.
    const int workspace_count =
        p.mode == Mode::kDecode
            ? p.plan.workspace_count
            : count_concurrent_tours(p, p.plan, limits_, get_max_tour_warps(p.weights.is_bfloat16));
    p.workspaces = static_cast<char*>(allocator.allocate(workspace_count * p.plan.workspace_bytes));
    return p;
  }

 private:
  TourParams make_unallocated_params(int64_t first, int64_t count) const {
    TourParams p{};
    p.mode = job_.mode;
    p.weights = job_.weights;
    p.batch = job_.batch;
    p.best_of = job_.best_of;
    p.sampling = job_.sampling;
    p.trace = job_.trace;
    p.branches = job_.branches;
    p.non_finite = job_.non_finite;
    if (p.weights.has_attention_encoder()) p.io_layers = p.weights.get_io_layers();

    const int64_t city_count = p.batch.city_count;
    const int64_t tour_count = first * (p.is_best_of() ? 1 : p.sampling.sample_count);
    const auto advance_pointer = [](auto*& array, int64_t elements) {
      array += array ? elements : 0;
    };
    p.batch.coordinates =
        static_cast<const char*>(p.batch.coordinates) +
        first * city_count * 2 * (p.batch.is_float64 ? sizeof(double) : sizeof(float));
    advance_pointer(p.batch.lengths, first);
    advance_pointer(p.batch.tours, tour_count * city_count);
    advance_pointer(p.sampling.seeds, tour_count);
    advance_pointer(p.sampling.first_cities, tour_count);
    p.batch.instance_count = count;

    p.augmented_count = static_cast<unsigned>(count * p.best_of.reflections);
    p.tours = p.batch.tours;
    p.tree = compute_tree_shape(p.batch.city_count);
    p.plan = make_plan(p, limits_);
    return p;
  }

  DecodeJob job_;
  DeviceLimits limits_;
  int64_t chunk_size_;  // instances per chunk
};

}  // namespace ptrnet::cuda
