// The search's immutable view of a `ProblemData`, with normalised units and merged vehicle types.
//
// A job is what is served as a whole: one client, or both nodes of a shipment. It is identified by
// its first node.
#pragma once

#include <vector>

#include "vrp/evaluation/load_segment.h"
#include "vrp/evaluation/schedule_labels.h"
#include "vrp/model/compatibility.h"
#include "vrp/model/travel_matrix.h"

namespace ptrnet::vrp {

// Limits are relaxed by this relative tolerance, so that three loads of 0.1 fit a capacity of 0.3.
constexpr double kRoundingTolerance = 0x1p-48;

// A label limit that no route of up to `kMaxExactScheduleSize` clients reaches in practice.
constexpr int kExactLabelLimit = 128;
constexpr size_t kMaxExactScheduleSize = 12;

// The value of serving jobs. Sums compare by locked jobs, then priority, then the node count.
using Prize = __int128;
constexpr Prize kLockedPrize = Prize{1} << 100;

// The representation of time in a route, from the cheapest to the most general.
enum class TimeModel {
  kNone,
  kWindows,   // the earliest departure and latest start of each visit, updated incrementally
  kSegments,  // also a `DurationSegment` for each prefix and suffix
  kLabels,    // also `ScheduleLabels`; the segments relax the breaks and the gaps between windows
};

// The fields that the vectorised insertion reads. All are neutral for a node that is no client.
struct Node {
  double demand = 0;  // loaded at the start, in the first dimension
  double earliest = -INFINITY;
  double latest = INFINITY;  // of the last window
  double service = 0;

  DurationSegment to_segment() const {
    return DurationSegment::from_service(earliest, latest, service);
  }
};

class Problem {
 public:
  static constexpr int kNeighbourCount = 20;

  // Throws `std::invalid_argument` if a started vehicle cannot finish within its limits.
  Problem(const ProblemData& data, double search_seconds, Budget& budget);
  Problem(const Problem&) = delete;

  int vehicle_count() const { return static_cast<int>(type_indices.size()); }
  int type_count() const { return static_cast<int>(types.size()); }
  const VehicleType& get_type(int vehicle) const { return types[type_indices[vehicle]]; }
  bool is_heterogeneous() const { return types.size() > 1; }
  bool has_time_constraints() const { return time_model != TimeModel::kNone; }
  bool has_duration_segments() const { return time_model >= TimeModel::kSegments; }
  bool has_load_segments() const { return has_pickups || dimension_count > 1; }
  bool has_windows() const { return !data.windows.empty(); }
  bool minimises_peak() const { return data.objective != Objective::kDistance; }

  int get_job(int node) const { return has_shipments ? jobs_by_node_[node] : node; }

  // Returns the second node of `job`, or `kNoNode`.
  int get_delivery(int job) const { return has_shipments ? data.nodes.deliveries[job] : kNoNode; }

  // Returns the other node of the shipment of `node`, or `kNoNode`.
  int get_partner(int node) const {
    return get_job(node) == node ? get_delivery(node) : get_job(node);
  }

  // Returns [dimension_count] segments.
  const LoadSegment* get_loads(int node) const { return &loads_[int64_t{node} * dimension_count]; }

  // Returns the merged segment of the nodes of `job`.
  LoadSegment get_job_load(int job, int dimension) const {
    const LoadSegment& load = get_loads(job)[dimension];
    return get_delivery(job) == kNoNode ? load
                                        : load.merge(get_loads(get_delivery(job))[dimension]);
  }

  // Returns a segment for each window of `node`.
  Span<DurationSegment> get_windows(int node) const {
    return {windows_.data() + window_offsets_[node], windows_.data() + window_offsets_[node + 1]};
  }

  Scheduler make_scheduler(const VehicleType& type) const { return {type, max_labels_}; }

  // Returns `kNeighbourCount` nearby clients: the nearest first or, with windows or skills, those
  // that
  // best precede or follow `node` on one route. If there are fewer, they repeat.
  const int* get_neighbours(int node) const {
    return &neighbours_[int64_t{node} * kNeighbourCount];
  }

  // Returns whether `for_each_nearby_type` skips any type.
  bool has_distant_types() const { return type_count() > kNearbyTypeCount; }

  // Calls use(type_index) for each type or, among many, for those that start near `job`.
  template <class Use>
  void for_each_nearby_type(int job, Use use) const {
    if (!has_distant_types()) {
      for (int index = 0; index < type_count(); ++index) use(index);
      return;
    }
    for (int rank = 0; rank < kNearbyTypeCount; ++rank) {
      use(types_by_start_[first_nearby_types_[job] + rank]);
    }
  }

  // Returns the cost of a route of `type` with only `job`, less the cost of its empty route.
  double compute_direct_cost(const VehicleType& type, int job) const;

  // Returns the distance from the start to the end of `type` through `route`, or 0 if it is idle.
  double compute_length(const VehicleType& type, const std::vector<int>& route) const;
  double compute_cost(const VehicleType& type, const std::vector<int>& route) const;

  const ProblemData& data;
  TravelMatrix travel;
  const int node_count;  // also the index of the dummy node at which open routes end
  const int dimension_count;

  // Costs are scaled so that the largest `distance_cost` is 1, each load dimension by a power of
  // two, and times by `speed`. `initial_load` includes the demands of locked jobs.
  std::vector<VehicleType> types;
  std::vector<int> type_indices;  // of each vehicle
  Compatibility compatibility;

  std::vector<Node> nodes;        // [node_count + 1]
  std::vector<Prize> prizes;      // of each job
  std::vector<double> job_sizes;  // each job's peak loads, summed over the dimensions

  std::vector<int> clients;  // the nodes of jobs that may be feasible, in a cache-friendly order
  std::vector<int> jobs;     // in the same order
  std::vector<UnservedNode> infeasible_clients;
  std::vector<double> min_direct_costs;  // of each job, over the nearby types

  TimeModel time_model = TimeModel::kNone;
  const bool has_shipments;
  const bool has_shipments_without_windows;
  bool has_pickups = false;     // whether the peak load depends on the order of the visits
  bool has_priorities = false;  // whether prizes are more than node counts
  bool has_started_vehicles = false;
  bool has_plain_costs = false;  // whether a route costs its distance, and that has no limit
  bool is_reversible = false;    // whether the direction of a path is irrelevant

  // A route's peak is the quantity whose maximum is minimised: its finish or its distance.
  double peak_origin = 0;
  double peak_floor = 0;  // below which nothing is gained
  double min_peak = 0;    // a lower bound for a solution that serves all `jobs`

  double start_time = 0;          // the earliest start of any vehicle
  double distance_per_time = 1;   // on a typical arc
  double mean_distance_cost = 1;  // over the types
  double spacing = 1;             // a typical distance between near neighbours

 private:
  static constexpr int kNearbyTypeCount = 32;

  void load_nodes();
  void load_types();
  void normalise_loads();
  void normalise_costs();
  void compute_prizes();
  void detect_features();
  void classify_jobs(Budget& budget);
  void store_neighbours(const std::vector<int>& listed_nodes, const std::vector<int>& lists);
  void estimate_spacing();
  void sort_clients_by_locality();
  void estimate_distance_per_time();
  void rank_neighbours(const std::vector<int>& listed_nodes, std::vector<int>& lists) const;
  void find_nearby_types(Budget& budget);
  void compute_direct_costs();

  double get_time_scale() const { return data.durations ? 1 : data.speed; }

  // Returns `latest`, in internal units, plus its rounding tolerance.
  double relax_deadline(double latest) const {
    return latest + kRoundingTolerance * std::max(std::abs(latest), std::abs(start_time));
  }

  std::vector<int> jobs_by_node_;
  std::vector<LoadSegment> loads_;
  std::vector<DurationSegment> windows_;
  std::vector<int> window_offsets_;
  std::vector<int> neighbours_;
  std::vector<int> types_by_start_;      // in a spatial order of their start nodes
  std::vector<int> first_nearby_types_;  // of each job, as an index into `types_by_start_`
  int max_labels_ = kExactLabelLimit;
};

// Returns [nodes.size(), count]: the nearest of `nodes` to each. If there are too few, they repeat.
std::vector<int> list_nearest_nodes(const Metric& metric, const std::vector<int>& nodes, int count,
                                    Budget& budget);

// Returns the `nodes` for which `is_dropped` is 0, in their order.
std::vector<int> drop_nodes(std::vector<int> nodes, const std::vector<char>& is_dropped);

// Returns the vehicles with clients, ordered by the distance from `centre` to their nearest one.
std::vector<int> sort_routes_by_proximity(const Problem& problem, const Routes& routes, int centre);

}  // namespace ptrnet::vrp
