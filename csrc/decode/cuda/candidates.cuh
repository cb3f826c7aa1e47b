// The state of a partial tour and the features of its next candidates, for both tour kernels of the
// attention encoder. One warp holds it, with four lanes per candidate.
#pragma once

#include "decode/cuda/neighbours.cuh"

namespace ptrnet::cuda {

constexpr int kCandidateLanes = kWarpSize / kNeighbourCount;

__device__ inline int get_candidate_slot() { return get_lane_id() / kCandidateLanes; }

// The two candidate searches. `find_candidate` returns the city in this lane's slot, or an
// arbitrary valid city if too few are unvisited. `visit_weights` holds the weight of links to each
// city: positive if unvisited, zero if visited, and negated for the start, which is not a candidate
// but is still to be returned to. `initialise` sets it to get_weight(city), and a warp barrier must
// follow.

struct SortedCandidates {
  struct SharedStorage {
    float visit_weights[kMaxSortedCities];
    int list[kNeighbourCount];
  };

  __device__ SortedCandidates(const AugmentedInstance& instance, SharedStorage& storage)
      : visit_weights(storage.visit_weights), list_(storage.list), instance_(instance) {}

  template <class GetWeight>
  __device__ void initialise(GetWeight get_weight) const {
    for (int city = get_lane_id(); city < kMaxSortedCities; city += kWarpSize) {
      visit_weights[city] = city < instance_.get_node_count() ? get_weight(city) : 0;
    }
    if (get_lane_id() < kNeighbourCount) list_[get_lane_id()] = 0;
  }

  // At the corner, `current` is `batch.city_count`.
  __device__ int find_candidate(int current, Point2) const {
    const auto is_unvisited = [&](int city) { return visit_weights[city] > 0; };
    write_list(instance_.get_sorted_list(current)[get_lane_id()], is_unvisited, list_);
    return list_[get_candidate_slot()];
  }

  __device__ void mark_visited(int) const {}

  float* visit_weights;

 private:
  int* list_;
  AugmentedInstance instance_;
};

struct TreeCandidates {
  using SharedStorage = RunningList::SharedStorage;

  __device__ TreeCandidates(const AugmentedInstance& instance, float* visit_weights,
                            unsigned* min_cities, SharedStorage& storage)
      : visit_weights(visit_weights),
        instance_(instance),
        min_cities_(min_cities),
        storage_(storage) {}

  template <class GetWeight>
  __device__ void initialise(GetWeight get_weight) const {
    for (int city = get_lane_id(); city < instance_.get_node_count(); city += kWarpSize) {
      visit_weights[city] = get_weight(city);
    }
    copy_eligible_cities(instance_, min_cities_, [&](int city) { return get_weight(city) > 0; });
  }

  __device__ int find_candidate(int, Point2 origin) const {
    const RunningList list = TreeSearch::find_nearest(instance_, min_cities_, origin, -1, storage_);
    return max(list.get_city(get_candidate_slot()), 0);
  }

  __device__ void mark_visited(int city) const { remove_city(instance_, min_cities_, city); }

  float* visit_weights;

 private:
  AugmentedInstance instance_;
  unsigned* min_cities_;
  SharedStorage& storage_;
};

// One candidate's inputs, apart from the encoder's channels.
struct Candidate {
  // In this order the first 16 features are also the LSTM's inputs. A model without sectors has
  // zero weights for some.
  static constexpr int kContextOffset = 0;
  static constexpr int kSectorOffset = kContextOffset + kContextFeatureCount;
  static constexpr int kCandidateOffset = kSectorOffset + kSectorFeatureCount;
  static constexpr int kFeatureCount = kCandidateOffset + kCandidateFeatureCount;

  int city;
  bool is_valid;  // if false, the other fields are finite but meaningless
  float features[kFeatureCount];
  float link_weights[kNeighbourCount];

  // Returns a feature's weight in one channel of the glimpse.
  static __device__ float get_weight(const AttentionIoLayers& io_layers, int feature, int channel) {
    const auto get_row_weight = [&](const Linear& layer, int k) {
      return k < layer.depth ? layer.get_weight(k, channel) : 0;
    };
    if (feature >= kFeatureCount) return 0;
    if (feature >= kCandidateOffset)
      return get_row_weight(io_layers.geometry, feature - kCandidateOffset);
    if (feature >= kSectorOffset)
      return get_row_weight(io_layers.geometry, kCandidateFeatureCount + feature - kSectorOffset);
    return get_row_weight(io_layers.context, feature - kContextOffset);
  }
};

template <class Candidates>
class PartialTour {
 public:
  // One of the two `start` functions must be called next.
  __device__ PartialTour(const AugmentedInstance& instance, Candidates candidates)
      : candidates_(candidates),
        arrays_(instance.p.arrays),
        city_offset_(instance.get_city_offset()),
        has_sectors_(instance.p.weights.has_sectors()),
        node_count_(instance.get_node_count()),
        current_(instance.p.batch.city_count) {}

  __device__ void start_at_corner() {
    initialise([](int) { return kUnvisitedNeighbourWeight; });
    moments_.add_point(get_corner(), 1);  // each step subtracts the current position
  }

  // Marks the nodes before `step` of a recorded tour as visited. `visit_city(city, step)` must
  // follow.
  __device__ void start_from_prefix(const int* node_tour, const int* node_steps, int step) {
    initialise([&](int city) {
      if (node_steps[city] >= step) return kUnvisitedNeighbourWeight;
      return node_steps[city] == 0 ? -kUnvisitedNeighbourWeight : 0.0f;
    });
    geometry_.start = arrays_.points[city_offset_ + node_tour[0]];
  }

  __device__ Point2 get_position() const { return geometry_.current; }

  // Returns the candidate in this lane's slot.
  __device__ Candidate compute_candidate(int step) {
    // Updating the moments here overlaps with the search's load latency.
    moments_.add_point(geometry_.current, -1);
    if (step == 1) geometry_.start = geometry_.current;
    Candidate candidate;
    const int city = candidate.city = candidates_.find_candidate(current_, geometry_.current);
    candidate.is_valid = get_candidate_slot() < node_count_ - step;

    // Iterate backwards, so that the two nearest unvisited neighbours are assigned last.
    const Neighbours neighbours = arrays_.neighbours[city_offset_ + city];
    float first_unvisited = INFINITY;
    float second_unvisited = INFINITY;
#pragma unroll
    for (int i = kNeighbourCount - 1; i >= 0; --i) {
      candidate.link_weights[i] = fabsf(candidates_.visit_weights[neighbours.cities[i]]);
      if (candidate.link_weights[i] != 0) {
        second_unvisited = first_unvisited;
        first_unvisited = neighbours.distances[i];
      }
    }

    const Point2 point = arrays_.points[city_offset_ + city];
    const float distance = (point - geometry_.current).norm();
    const ScaleRule rule = get_scale_rule(has_sectors_);
    const float mean = compute_mean_distance<kCandidateLanes>(
        distance, min(node_count_ - step, rule.neighbour_count));
    geometry_.scale = mean * rule.step_factor + kMinScale;
    float* features = candidate.features;
    geometry_.compute_context_features(moments_, node_count_, features + Candidate::kContextOffset);
    geometry_.compute_candidate_features(point, arrays_.scales[city_offset_ + city],
                                         features + Candidate::kCandidateOffset, 1, has_sectors_);
    geometry_.compute_sector_features(distance, shuffle_from_lane(distance, 0), first_unvisited,
                                      second_unvisited, features + Candidate::kSectorOffset, 1);
    return candidate;
  }

  __device__ void visit_city(int city, int step) {
    current_ = city;
    geometry_.current = arrays_.points[city_offset_ + city];
    geometry_.current_scale = arrays_.scales[city_offset_ + city];
    candidates_.mark_visited(city);
    __syncwarp();  // this step's readers must finish first
    if (get_lane_id() == 0)
      candidates_.visit_weights[city] = step == 0 ? -kUnvisitedNeighbourWeight : 0;
    __syncwarp();
  }

 private:
  template <class GetWeight>
  __device__ void initialise(GetWeight get_weight) {
    candidates_.initialise(get_weight);
    UnvisitedMoments lane_moments{};
    for (int city = get_lane_id(); city < node_count_; city += kWarpSize) {
      if (get_weight(city) > 0) lane_moments.add_point(arrays_.points[city_offset_ + city], 1);
    }
    moments_ = warp_reduce(lane_moments, [](const UnvisitedMoments& a, const UnvisitedMoments& b) {
      return UnvisitedMoments{a.x + b.x, a.y + b.y, a.squared_norms + b.squared_norms,
                              a.count + b.count};
    });
    __syncwarp();
  }

  Candidates candidates_;
  const InstanceArrays& arrays_;
  unsigned city_offset_;
  bool has_sectors_;
  int node_count_;
  int current_;
  UnvisitedMoments moments_;
  StepGeometry geometry_{get_corner(), get_corner()};
};

}  // namespace ptrnet::cuda
