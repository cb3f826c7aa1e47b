// A decoding state is a partial tour. It tracks the unvisited cities, supplies the decoder's input
// and scores the candidates. There is one class per encoder type.
#pragma once

#include "decode/cpu/attention.h"
#include "decode/cpu/attention_encoder.h"
#include "decode/cpu/kernels.h"
#include "decode/cpu/matmul.h"
#include "decode/cpu/nearest.h"

namespace ptrnet::cpu::PTRNET_ISA {

// The decoder LSTM's input, apart from the values that `prepare_input` writes.
struct LstmInput {
  LstmId lstm;
  Point2 position;
};

class LstmDecodingState {
 public:
  // Also writes the decoder's initial state to row `group_row` of `group`.
  void initialise(const Weights& w, const Tile& tile, int row, const RolloutGroup& group,
                  int group_row) {
    const int h = w.hidden_size;
    const LstmState& forward = tile.states[0];
    const LstmState& backward = tile.states[1];
    for (int j = 0; j < h; j += kLanes) {
      const int from = row * h + j;
      const int to = group_row * h + j;
      store(group.state.hidden + to,
            (load(forward.hidden + from) + load(backward.hidden + from)) * 0.5f);
      store(group.state.cell + to, (load(forward.cell + from) + load(backward.cell + from)) * 0.5f);
    }
    attention_ = {tile.keys[0] + row * tile.capacity * h, group.queries + group_row * h, w.get_v(),
                  h, tile.is_factored[row]};
    points_ = tile.points + row * tile.capacity;
    unvisited_ = group.unvisited + group_row * group.unvisited_stride;
    unvisited_count_ = tile.lengths[row];
    for (int city = 0; city < unvisited_count_; ++city) unvisited_[city] = city;
    input_ = {kDecoderStart, {}};
  }

  // Copies the visited set from another state of the same instance.
  void copy_progress(const LstmDecodingState& other) {
    unvisited_count_ = other.unvisited_count_;
    std::memcpy(unvisited_, other.unvisited_, unvisited_count_ * sizeof(int));
  }

  LstmInput prepare_input(float* /* inputs */) const { return input_; }

  int choose_city(float* query, Noise noise) const {
    if (attention_.is_factored) exponentiate_in_place(query, attention_.hidden_size);
    return attention_.find_best_city(unvisited_, unvisited_count_, noise);
  }

  int get_last_city() const { return unvisited_[0]; }

  void visit_city(int city) {
    int index = 0;
    for (int i = 0; i < unvisited_count_; ++i) index += unvisited_[i] < city;
    std::memmove(unvisited_ + index, unvisited_ + index + 1,
                 (--unvisited_count_ - index) * sizeof(int));
    input_ = {kDecoder, points_[city]};
  }

 private:
  Attention attention_;
  const Point2* points_;
  int* unvisited_;  // the unvisited cities, ascending
  int unvisited_count_;
  LstmInput input_;
};

class AttentionDecodingState {
 public:
  void initialise(const Weights& w, const Tile& tile, int /* row */, const RolloutGroup& group,
                  int group_row) {
    std::memset(group.state.hidden + group_row * w.get_depth(), 0, w.hidden_size * sizeof(float));
    std::memset(group.state.cell + group_row * w.hidden_size, 0, w.hidden_size * sizeof(float));
    io_layers_ = w.get_io_layers();
    v_ = w.get_v();
    width_ = w.width;
    graph_ = &tile.graph;
    glimpses_ = {group.glimpses + group_row * 2 * kNeighbourCount * width_, width_};
    unvisited_ = group.unvisited + group_row * group.unvisited_stride;
    std::memcpy(unvisited_, get_tree().min_cities, get_tree().get_entry_count() * sizeof(int));
    current_ = start_ = -1;
    moments_ = {};
    for (int position = 0; position < get_tree().city_count; ++position)
      moments_.add_point(get_tree().get_point(position), 1);
  }

  void copy_progress(const AttentionDecodingState& other) {
    current_ = other.current_;
    start_ = other.start_;
    moments_ = other.moments_;
    std::memcpy(unvisited_, other.unvisited_, get_tree().get_entry_count() * sizeof(int));
  }

  LstmInput prepare_input(float* inputs) {
    StepGeometry geometry{};
    geometry.current = current_ < 0 ? get_corner() : get_tree().get_point(current_);
    geometry.start = current_ < 0 ? get_corner() : get_tree().get_point(start_);
    geometry.current_scale = current_ < 0 ? 0 : graph_->scales[current_];

    // Slots beyond the last candidate repeat the first one, and their results are ignored.
    find_nearest_cities({get_tree(), unvisited_, geometry.current, current_}, candidates_);
    candidate_count_ =
        moments_.count < kNeighbourCount ? static_cast<int>(moments_.count) : kNeighbourCount;
    GatheredCities candidates;
    int positions[kNeighbourCount];
    for (int i = 0; i < kNeighbourCount; ++i) {
      candidates_[i] = candidates_[i < candidate_count_ ? i : 0];
      candidates.gather_city(i, *graph_, positions[i] = get_tree().positions[candidates_[i]]);
    }
    unsigned unvisited_masks[kNeighbourCount];
    dispatch_width(
        width_, [&](auto static_width) { gather_roles(positions, static_width, unvisited_masks); });
    float distances[kNeighbourCount];
#pragma GCC unroll 1
    for (int i = 0; i < kNeighbourCount; ++i)
      distances[i] = (candidates.get_point(i) - geometry.current).norm();
    const ScaleRule rule = get_scale_rule(get_tree().has_sectors);
    const int mean_count =
        candidate_count_ < rule.neighbour_count ? candidate_count_ : rule.neighbour_count;
    for (int i = 0; i < mean_count; ++i) geometry.scale += distances[i];
    geometry.scale = geometry.scale / mean_count * rule.step_factor + kMinScale;
    float* context = inputs + width_;
    geometry.compute_context_features(moments_, get_tree().city_count, context);

    float features[(kCandidateFeatureCount + kSectorFeatureCount) * kNeighbourCount];
    Linear to_glimpses = io_layers_.geometry;
    if (get_tree().has_sectors) {
      write_candidate_features<true>(geometry, candidates, features);
      write_sector_features(geometry, positions, distances, unvisited_masks,
                            features + kCandidateFeatureCount * kNeighbourCount);
      // The context is the same for all candidates. It uses the keys' buffer, which is free until
      // `choose_city`.
      apply_linear(io_layers_.context, {context, kContextFeatureCount},
                   {glimpses_[kNeighbourCount], width_}, 1);
      to_glimpses.bias = glimpses_[kNeighbourCount];
    } else {
      write_candidate_features<false>(geometry, candidates, features);
    }
    apply_linear<kAccumulate | kRelu>(to_glimpses, {features, 1, kNeighbourCount}, glimpses_,
                                      kNeighbourCount);
    for (int j = 0; j < width_; j += kLanes) {
      Vec total{};
      for (int i = 0; i < candidate_count_; ++i) total += load(glimpses_[i] + j);
      store(inputs + j, total * kPoolingWeight);
    }
    return {kDecoder, geometry.current};
  }

  int choose_city(const float* query, Noise noise) const {
    apply_linear(io_layers_.key, glimpses_, {glimpses_[kNeighbourCount], width_}, kNeighbourCount);
    float costs[kNeighbourCount];
    dispatch_width(width_, [&](auto static_width) {
      compute_additive_costs<kNeighbourCount>(glimpses_[kNeighbourCount], query, v_, static_width,
                                              costs);
    });
    RunningArgmin best;
    for (int i = 0; i < candidate_count_; ++i) best.update_minimum(candidates_[i], costs[i], noise);
    return best.get_city();
  }

  // Exactly one entry of the root node is not kNoCity.
  int get_last_city() const {
    int city = kNoCity;
    for (int i = get_tree().get_entry_count() - kFanout; i < get_tree().get_entry_count(); ++i) {
      city = unvisited_[i] < city ? unvisited_[i] : city;
    }
    return city;
  }

  void visit_city(int city) {
    current_ = get_tree().positions[city];
    if (start_ < 0) start_ = current_;
    moments_.add_point(get_tree().get_point(current_), -1);
    remove_city(get_tree(), unvisited_, current_);
  }

 private:
  const CityTree& get_tree() const { return graph_->tree; }

  // `features` is [feature count, kNeighbourCount], so that one vector covers all candidates.
  template <bool Sectors>
  static PTRNET_INLINE void write_candidate_features(const StepGeometry& geometry,
                                                     const GatheredCities& candidates,
                                                     float* features) {
#pragma GCC unroll 1
    for (int i = 0; i < kNeighbourCount; ++i) {
      geometry.compute_candidate_features(candidates.get_point(i), candidates.scales[i],
                                          features + i, kNeighbourCount, Sectors);
    }
  }

  PTRNET_INLINE void write_sector_features(const StepGeometry& geometry, const int* positions,
                                           const float* distances, const unsigned* unvisited_masks,
                                           float* features) const {
    float unvisited_distances[2][kNeighbourCount];
    for (int i = 0; i < kNeighbourCount; ++i) {
      const float* neighbour_distances = graph_->distances + positions[i] * kNeighbourCount;
      unsigned unvisited = unvisited_masks[i];
      for (int k = 0; k < 2; ++k, unvisited &= unvisited - 1) {
        static constexpr float kPenalty[] = {INFINITY, 0};  // a lookup table avoids a branch
        unvisited_distances[k][i] =
            neighbour_distances[__builtin_ctz(unvisited | 1 << (kNeighbourCount - 1))] +
            kPenalty[unvisited != 0];
      }
    }
#pragma GCC unroll 1
    for (int i = 0; i < kNeighbourCount; ++i) {
      geometry.compute_sector_features(distances[i], distances[0], unvisited_distances[0][i],
                                       unvisited_distances[1][i], features + i, kNeighbourCount);
    }
  }

  // Sums each candidate's role vector, the current city's, and the candidate's links to unvisited
  // neighbours. Sets a bit in `unvisited_masks` for each such neighbour.
  template <class Width>
  void gather_roles(const int* positions, Width width, unsigned* unvisited_masks) const {
    const Graph graph = *graph_;
    const MatrixView roles{graph.roles, 4 * width};
    const float* current_role = current_ < 0 ? io_layers_.first_input : roles[current_] + width;
    const int* unvisited = unvisited_;
    const int start = start_;
    float* out = glimpses_.first;
    for (int candidate = 0; candidate < kNeighbourCount; ++candidate, out += width) {
      const int64_t position = positions[candidate];
      for (int j = 0; j < width; j += kUnrollCount * kLanes) {
        Vec sums[kUnrollCount];
        unsigned bits = 0;
        for (int g = 0; g < kUnrollCount; ++g) {
          sums[g] = load(roles[position] + j + g * kLanes) + load(current_role + j + g * kLanes);
        }
#pragma GCC unroll 8
        for (int i = 0; i < kNeighbourCount; ++i) {
          static constexpr float kWeights[] = {0, kUnvisitedNeighbourWeight};
          const int other = graph.neighbours[position * kNeighbourCount + i];
          const unsigned is_unvisited = (unvisited[other] != kNoCity) | (other == start);
          bits |= is_unvisited << i;
          const Vec weight = broadcast(kWeights[is_unvisited]);
          const float* link = graph.links + (position * kNeighbourCount + i) * width + j;
          for (int g = 0; g < kUnrollCount; ++g)
            sums[g] = fma(weight, load(link + g * kLanes), sums[g]);
        }
        for (int g = 0; g < kUnrollCount; ++g) store(out + j + g * kLanes, sums[g]);
        unvisited_masks[candidate] = bits;
      }
    }
  }

  AttentionIoLayers io_layers_;
  const float* v_;
  int width_;
  const Graph* graph_;
  MatrixView glimpses_;  // [2 * kNeighbourCount, W]: the glimpses, then their keys

  int* unvisited_;  // a copy of the tree's `min_cities`
  int current_;
  int start_;  // a position in the tree, or -1
  UnvisitedMoments moments_;

  int candidates_[kNeighbourCount];  // the candidates
  int candidate_count_;
};

}  // namespace ptrnet::cpu::PTRNET_ISA
