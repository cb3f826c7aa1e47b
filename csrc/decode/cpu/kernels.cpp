// The decoding loop. One thread advances a group's tours in lockstep, so that they share each pass
// over the weights; vector lanes split the channels. All arrays are in the thread's `Workspace`.
//
// This file is compiled once per instruction set. It uses no standard-library templates, because
// the linker could pick this build's instantiation for a processor that cannot run it.
#include "decode/cpu/kernels.h"

#include "decode/cpu/attention_encoder.h"
#include "decode/cpu/decoding_states.h"
#include "decode/cpu/lstm_encoder.h"

namespace ptrnet::cpu::PTRNET_ISA {
namespace {

// Advances the LSTM for rows [first, first + row_count) of `group` and writes their queries.
template <class DecodingState>
void compute_queries(const Weights& w, const RolloutGroup& group, DecodingState* states, int first,
                     int row_count) {
  const LstmState state{group.state.gates, group.state.hidden + first * w.get_depth(),
                        group.state.cell + first * w.hidden_size};
  LstmInput inputs[kTileRows];
  for (int row = 0; row < row_count; ++row) {
    inputs[row] =
        states[first + row].prepare_input(state.hidden + row * w.get_depth() + w.hidden_size);
  }
  multiply_recurrent_weights(w, kDecoder, state, row_count);
  for (int row = 0; row < row_count; ++row) {
    update_cell(w, inputs[row].lstm, state, row, inputs[row].position);
  }
  project_hidden_state(w, kDecoder, state, row_count, {group.queries + first * w.width, w.width});
}

template <class DecodingState>
void decode_group_with_state(const Weights& w, const Tile& tile, const RolloutGroup& group) {
  DecodingState states[kTileRows];
  for (int row = 0; row < group.row_count; ++row) {
    states[row].initialise(w, tile, group.rollouts[row].row, group, row);
  }
  for (int step = 0, row_count = group.row_count;; ++step) {
    // The last city needs no decision.
    for (; row_count > 0 && tile.lengths[group.rollouts[row_count - 1].row] <= step + 1;
         --row_count) {
      const Rollout& rollout = group.rollouts[row_count - 1];
      if (tile.lengths[rollout.row] > 0) rollout.tour[step] = states[row_count - 1].get_last_city();
    }
    if (row_count == 0) return;

    compute_queries(w, group, states, 0, row_count);
    for (int row = 0; row < row_count; ++row) {
      const Rollout& rollout = group.rollouts[row];
      const int city =
          step == 0 && rollout.first_city >= 0
              ? rollout.first_city
              : states[row].choose_city(group.queries + row * w.width,
                                        Noise::for_step(rollout.temperature, rollout.seed, step));
      states[row].visit_city(city);
      rollout.tour[step] = city;
    }
  }
}

// Row 0 replays the base tour and row 1 decodes each branch. A branch stops early when it rejoins
// the base tour: at the same city, with the same unvisited set and the same start.
template <class DecodingState>
void evaluate_branches_with_state(const Weights& w, const Tile& tile, const RolloutGroup& group,
                                  const Branches& branches) {
  const int city_count = tile.lengths[0];
  const int64_t* tour = branches.tour;
  const auto compute_distance = [&](int64_t a, int64_t b) {
    return double{(tile.points[a] - tile.points[b]).norm()};
  };
  DecodingState states[2];
  for (int row = 0; row < 2; ++row) states[row].initialise(w, tile, 0, group, row);

  const auto evaluate_branch = [&](int step, int city) {
    states[1].copy_progress(states[0]);
    std::memcpy(group.state.hidden + w.get_depth(), group.state.hidden,
                w.hidden_size * sizeof(float));
    std::memcpy(group.state.cell + w.hidden_size, group.state.cell, w.hidden_size * sizeof(float));
    const int64_t start = step == 0 ? city : tour[0];
    double extra_length = step == 0 ? 0
                                    : compute_distance(tour[step - 1], city) -
                                          compute_distance(tour[step - 1], tour[step]);
    for (int max_base_step = 0; step < city_count - 1; ++step) {
      max_base_step =
          branches.base_steps[city] > max_base_step ? branches.base_steps[city] : max_base_step;
      if (max_base_step == step && city == tour[step] && start == tour[0]) return extra_length;
      states[1].visit_city(city);
      compute_queries(w, group, states, 1, 1);
      const int next = states[1].choose_city(group.queries + w.width, {});
      extra_length += compute_distance(city, next) - compute_distance(tour[step], tour[step + 1]);
      city = next;
    }
    return extra_length + compute_distance(city, start) -
           compute_distance(tour[city_count - 1], tour[0]);
  };

  for (int step = 0, i = 0; step < city_count && i < branches.count; ++step) {
    compute_queries(w, group, states, 0, 1);
    for (; i < branches.count && branches.steps[i] <= step; ++i) {
      const int64_t city = branches.cities[i];
      const bool is_deviation = city >= 0 && city < city_count && branches.base_steps[city] > step;
      branches.extra_lengths[i] = is_deviation ? evaluate_branch(step, static_cast<int>(city)) : 0;
    }
    states[0].visit_city(static_cast<int>(tour[step]));
  }
}

void decode_group(const Weights& w, const Tile& tile, const RolloutGroup& group) {
  (w.has_attention_encoder() ? decode_group_with_state<AttentionDecodingState>
                             : decode_group_with_state<LstmDecodingState>)(w, tile, group);
}

void evaluate_branches(const Weights& w, const Tile& tile, const RolloutGroup& group,
                       const Branches& branches) {
  (w.has_attention_encoder()
       ? evaluate_branches_with_state<AttentionDecodingState>
       : evaluate_branches_with_state<LstmDecodingState>)(w, tile, group, branches);
}

void list_candidates(const CityTree& tree, int* unvisited, const int64_t* tour,
                     int64_t* candidates) {
  std::memcpy(unvisited, tree.min_cities, tree.get_entry_count() * sizeof(int));
  for (int step = 0, current = -1; step < tree.city_count; ++step) {
    int list[kNeighbourCount];
    find_nearest_cities(
        {tree, unvisited, current < 0 ? get_corner() : tree.get_point(current), current}, list);
    for (int i = 0; i < kNeighbourCount; ++i) *candidates++ = list[i] == kNoCity ? -1 : list[i];
    remove_city(tree, unvisited, current = tree.positions[tour[step]]);
  }
}

void run_pointer_step(const PointerParams& p, int64_t instance) {
  const float* query = p.query + instance * p.hidden_size;
  RunningArgmin best;
  for (int city = 0; city < p.city_count; ++city) {
    const int64_t index = instance * p.city_count + city;
    if (p.visited[index]) continue;
    best.update_minimum(
        city, compute_direct_cost(p.keys + index * p.hidden_size, query, p.v, p.hidden_size), {});
  }
  p.chosen[instance] = best.get_city();
}

}  // namespace

extern const Kernels kKernels = {encode_direction,  merge_directions, find_neighbours,
                                 run_encoder_stage, decode_group,     evaluate_branches,
                                 list_candidates,   run_pointer_step};

}  // namespace ptrnet::cpu::PTRNET_ISA
