#include "decode/cpu/decode.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "common/threads.h"
#include "decode/cpu/workspace.h"

namespace ptrnet::cpu {
namespace {

// A tile's keys are read once per step. Above this size cache misses outweigh the shared pass over
// the weights, so tiles of large instances have fewer rows.
constexpr int64_t kTileKeyBytes = 2 << 20;

// The minimum work that outweighs the cost of waking a thread.
constexpr int64_t kMultiplyAddsPerThread = 1 << 18;
constexpr int64_t kPointerTermsPerThread = 1 << 15;

// Runs task(index, workspace) for each index below `count`. If `count` is 1, the task may use all
// threads.
template <class Task>
void run_with_workspaces(const Weights& weights, int city_count, int instance_count, int tour_count,
                         int64_t count, int thread_count, Task task) {
  // Allocated here because an exception may not leave a parallel region.
  std::vector<Workspace> workspaces;
  for (int64_t i = 0; i < std::min<int64_t>(thread_count, count); ++i) {
    workspaces.emplace_back(weights, city_count, instance_count, tour_count,
                            count == 1 ? thread_count : 1);
  }
  parallel_for(count, thread_count, [&](int64_t i, int worker) { task(i, workspaces[worker]); });
}

// Part `index` of [0, total), split evenly into `part_count` ranges.
struct Range {
  Range(int64_t total, int64_t part_count, int64_t index)
      : first(index * (total / part_count) + std::min(index, total % part_count)),
        count(static_cast<int>(total / part_count + (index < total % part_count))) {}

  int64_t first;
  int count;
};

// A tour converted to the node indices of a loaded tile, in which several cities may share a
// location.
struct TileTour {
  TileTour(const Workspace& workspace, const int64_t* base_tour, int city_count)
      : base_steps(workspace.tile.lengths[0], -1), steps(city_count, -1) {
    for (int step = 0; step < city_count; ++step) {
      const int64_t city = workspace.get_node_index(base_tour[step]);
      if (base_steps[city] >= 0) continue;
      base_steps[city] = steps[step] = static_cast<int>(tour.size());
      tour.push_back(city);
    }
  }

  std::vector<int64_t> tour;
  std::vector<int> base_steps;  // the inverse of `tour`
  std::vector<int> steps;  // maps each input step to a step of `tour`; -1 for a repeated location
};

}  // namespace

int64_t find_first_non_finite(const Batch& batch) {
  for (int64_t instance = 0; instance < batch.instance_count; ++instance) {
    const bool is_finite = dispatch_coordinates(batch, instance, [&](const auto* raw) {
      return std::all_of(raw, raw + 2 * batch.get_length(instance),
                         [](auto x) { return std::isfinite(x); });
    });
    if (!is_finite) return instance;
  }
  return -1;
}

void decode(const Kernels& kernels, const Weights& weights, const Batch& batch,
            const SamplingParams& sampling, int thread_count) {
  const int64_t tour_count = batch.instance_count * sampling.sample_count;
  if (tour_count == 0 || batch.city_count == 0) return;
  if (tour_count * batch.city_count < 2 * kMultiplyAddsPerThread / weights.get_gates_offset(1))
    thread_count = 1;

  // The tile count is a multiple of the thread count. With fewer instances than threads, several
  // threads encode the same instance and each decodes some of its samples.
  const int64_t key_bytes = int64_t{batch.city_count} * weights.hidden_size * sizeof(float);
  const int64_t max_rows = weights.has_attention_encoder() || sampling.sample_count >= kTileRows
                               ? 1
                               : std::clamp<int64_t>(kTileKeyBytes / key_bytes, 1, kTileRows);
  const int64_t tile_count =
      std::min(batch.instance_count,
               divide_round_up(batch.instance_count, max_rows * thread_count) * thread_count);
  const int64_t part_count =
      std::min<int64_t>(divide_round_up(thread_count, tile_count), sampling.sample_count);
  const int row_count = static_cast<int>(divide_round_up(batch.instance_count, tile_count));
  const int group_rows = std::min<int64_t>(kTileRows, int64_t{row_count} * sampling.sample_count);

  const auto task = [&](int64_t i, Workspace& workspace) {
    const Range instances(batch.instance_count, tile_count, i / part_count);
    const Range sample_range(sampling.sample_count, part_count, i % part_count);
    workspace.load_tile(batch, instances.first, instances.count);
    workspace.encode_tile(kernels);

    RolloutGroup& group = workspace.group;
    int first_cities[kTileRows];
    const auto decode_group = [&] {
      kernels.decode_group(weights, workspace.tile, group);
      for (int group_row = 0; weights.has_sectors() && group_row < group.row_count; ++group_row) {
        workspace.locations.expand_tour(group.rollouts[group_row].tour, first_cities[group_row]);
      }
      group.row_count = 0;
    };
    for (int row = 0; row < instances.count; ++row) {
      const int length = batch.get_length(workspace.instances[row]);
      for (int sample = 0; sample < sample_range.count; ++sample) {
        const int64_t index =
            workspace.instances[row] * sampling.sample_count + sample_range.first + sample;
        int64_t* tour = batch.tours + index * batch.city_count;
        std::fill(tour + length, tour + batch.city_count, -1);
        const int first = first_cities[group.row_count] = sampling.get_first_city(index, length);
        group.rollouts[group.row_count++] = {
            row, tour, sampling.get_seed(index),
            sampling.get_temperature(sample_range.first + sample),
            first < 0 ? -1 : static_cast<int>(workspace.get_node_index(first))};
        if (group.row_count == group_rows) decode_group();
      }
    }
    if (group.row_count > 0) decode_group();
  };
  run_with_workspaces(weights, batch.city_count, row_count, group_rows, tile_count * part_count,
                      thread_count, task);
}

void run_pointer_step(const Kernels& kernels, const PointerParams& params, int thread_count) {
  const int64_t terms = std::max<int64_t>(int64_t{params.city_count} * params.hidden_size, 1);
  const int64_t chunk = divide_round_up(kPointerTermsPerThread, terms);
  parallel_for(divide_round_up(params.instance_count, chunk), thread_count, [&](int64_t i, int) {
    const int64_t end = std::min(params.instance_count, (i + 1) * chunk);
    for (int64_t instance = i * chunk; instance < end; ++instance)
      kernels.run_pointer_step(params, instance);
  });
}

void evaluate_branches(const Kernels& kernels, const Weights& weights, const Batch& batch,
                       const int64_t* steps, const int64_t* cities, float* extra_lengths, int count,
                       int thread_count) {
  const auto task = [&](int64_t i, Workspace& workspace) {
    workspace.load_tile(batch, i, 1);
    workspace.encode_tile(kernels);
    const TileTour base_tour(workspace, batch.tours + i * batch.city_count, batch.city_count);
    std::vector<int64_t> tile_steps(count);
    std::vector<int64_t> tile_cities(count);
    for (int64_t k = 0, index = i * count; k < count; ++k, ++index) {
      const auto is_index = [&](int64_t value) { return 0 <= value && value < batch.city_count; };
      const bool is_valid =
          is_index(steps[index]) && is_index(cities[index]) && base_tour.steps[steps[index]] >= 0;
      tile_steps[k] = is_valid ? base_tour.steps[steps[index]] : -1;
      tile_cities[k] = is_valid ? workspace.get_node_index(cities[index]) : -1;
    }
    kernels.evaluate_branches(
        weights, workspace.tile, workspace.group,
        {base_tour.tour.data(), base_tour.base_steps.data(), tile_steps.data(), tile_cities.data(),
         extra_lengths + i * count, count});
  };
  run_with_workspaces(weights, batch.city_count, 1, 2, batch.instance_count, thread_count, task);
}

void list_nearest(const Kernels& kernels, EncoderType encoder, const Batch& batch, int sample_count,
                  int64_t* neighbours, int64_t* candidates, int thread_count) {
  const auto task = [&](int64_t i, Workspace& workspace) {
    workspace.load_tile(batch, i, 1);
    const Graph& graph = workspace.tile.graph;
    kernels.find_neighbours(graph, 0, graph.tree.city_count);
    for (int position = 0; position < graph.tree.city_count; ++position) {
      int64_t* list =
          neighbours + (i * batch.city_count + graph.tree.min_cities[position]) * kNeighbourCount;
      for (int k = 0; k < kNeighbourCount; ++k) {
        list[k] = graph.tree.min_cities[graph.neighbours[position * kNeighbourCount + k]];
      }
    }
    for (int64_t tour = i * sample_count; tour < (i + 1) * sample_count; ++tour) {
      const TileTour base_tour(workspace, batch.tours + tour * batch.city_count, batch.city_count);
      kernels.list_candidates(graph.tree, workspace.group.unvisited, base_tour.tour.data(),
                              candidates + tour * batch.city_count * kNeighbourCount);
    }
  };
  const Weights graph_only{nullptr, nullptr, false, encoder, 0, 0, 1};
  run_with_workspaces(graph_only, batch.city_count, 1, 1, batch.instance_count, thread_count, task);
}

}  // namespace ptrnet::cpu
