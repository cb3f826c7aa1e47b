#include "vrp/construction/time_sweep.h"

#include <queue>

#include "vrp/construction/pending_clients.h"

namespace ptrnet::vrp {
namespace {

constexpr int kClientsPerPoll = 256;

// The state at the last visit of a route that grows only at its end.
class RoutePrefix {
 public:
  RoutePrefix(const Problem& problem, int vehicle)
      : problem_(problem),
        type_index_(problem.type_indices[vehicle]),
        type_(problem.get_type(vehicle)),
        scheduler_(problem.make_scheduler(type_)),
        end_labels_(scheduler_.make_end_labels()),
        labels_(scheduler_.make_start_labels()),
        last_node_(type_.start),
        distance_(type_.initial_distance) {
    for (const double load : type_.initial_load) loads_.push_back(LoadSegment::from_node(0, load));
  }

  int last_node() const { return last_node_; }

  double compute_earliest_departure() const {
    double departure = INFINITY;
    for (const ScheduleLabel& label : labels_) {
      departure = std::min(departure, label.segment.earliest_end);
    }
    return departure;
  }

  // Returns whether the route is feasible if `node` is its last client.
  bool can_append(int node) {
    if (!problem_.compatibility.can_serve(type_index_, node)) return false;
    for (int dimension = 0; dimension < problem_.dimension_count; ++dimension) {
      if (merge_load(node, dimension).peak > type_.capacity[dimension]) return false;
    }
    const TravelMatrix& travel = problem_.travel;
    const double distance =
        distance_ + travel.distance(last_node_, node) + travel.distance(node, type_.end);
    if (distance > std::min(type_.max_distance, travel.forbidden_distance() / 2)) return false;
    extend_labels(node);
    const double return_time = travel.time(node, type_.end);
    return scheduler_.join_labels(extended_labels_, return_time, end_labels_).lateness == 0;
  }

  void append_client(int node) {
    for (int dimension = 0; dimension < problem_.dimension_count; ++dimension) {
      loads_[dimension] = merge_load(node, dimension);
    }
    extend_labels(node);
    labels_.swap(extended_labels_);
    distance_ += problem_.travel.distance(last_node_, node);
    last_node_ = node;
  }

 private:
  LoadSegment merge_load(int node, int dimension) const {
    return loads_[dimension].merge(problem_.get_loads(node)[dimension]);
  }

  void extend_labels(int node) {
    scheduler_.extend_prefix(labels_, problem_.travel.time(last_node_, node),
                             problem_.get_windows(node), extended_labels_);
  }

  const Problem& problem_;
  const int type_index_;
  const VehicleType& type_;
  const Scheduler scheduler_;
  const ScheduleLabels end_labels_;
  ScheduleLabels labels_;
  ScheduleLabels extended_labels_;
  std::vector<LoadSegment> loads_;
  int last_node_;
  double distance_;
};

}  // namespace

Routes build_time_sweep_routes(const Problem& problem, const std::vector<int>& clients,
                               Budget& budget) {
  using Departure = std::pair<double, int>;  // a time and a vehicle
  std::priority_queue<Departure, std::vector<Departure>, std::greater<>> departures;
  std::vector<RoutePrefix> prefixes;
  for (int vehicle = 0; vehicle < problem.vehicle_count(); ++vehicle) {
    prefixes.emplace_back(problem, vehicle);
    departures.emplace(prefixes[vehicle].compute_earliest_departure(), vehicle);
  }
  PendingClients pending(problem, clients);
  Routes routes(problem.vehicle_count());
  for (int step = 0; !departures.empty(); ++step) {
    if (step % kClientsPerPoll == 0) budget.poll_remaining_seconds();
    const auto [time, vehicle] = departures.top();
    departures.pop();
    RoutePrefix& prefix = prefixes[vehicle];
    const auto can_append = [&](int node) { return prefix.can_append(node); };
    const int node = pending.pop_earliest_client(prefix.last_node(), time, can_append);
    if (node == kNoNode) continue;
    prefix.append_client(node);
    routes[vehicle].push_back(node);
    departures.emplace(prefix.compute_earliest_departure(), vehicle);
  }
  return routes;
}

}  // namespace ptrnet::vrp
