#include "vrp/model/reachability.h"

#include <stdexcept>
#include <string>

namespace ptrnet::vrp {
namespace {

// The work limits: a constant, plus an amount that is linear in the size of the input.
constexpr int64_t kBaseTrips = 1'000'000;
constexpr int64_t kTripsPerClient = 30;
constexpr int64_t kBaseRelaxations = 20'000'000;
constexpr int64_t kRelaxationsPerEntry = 2;

constexpr int kMaxTypesForPeakBound = 32;

}  // namespace

Reachability::Reachability(const Problem& problem, Budget& budget)
    : problem_(problem),
      budget_(budget),
      has_shortcuts_(problem.data.metric.has_matrix() || problem.data.durations),
      remaining_trips_(kBaseTrips + kTripsPerClient * problem.data.clients.size()),
      remaining_relaxations_(kBaseRelaxations +
                             kRelaxationsPerEntry * problem.node_count * problem.node_count) {}

void Reachability::verify_started_vehicles() {
  for (int vehicle = 0; vehicle < problem_.vehicle_count(); ++vehicle) {
    const int index = problem_.type_indices[vehicle];
    if (!problem_.types[index].is_started) continue;
    if (!evaluate_trip(index, kNoNode, Paths::kDirect).violation) continue;
    if (has_shortcuts_ && !evaluate_trip(index, kNoNode, Paths::kShortest).violation) continue;
    throw std::invalid_argument("the vehicle that is under way at node " +
                                std::to_string(problem_.types[index].start) +
                                " cannot finish its route within its limits");
  }
}

std::optional<UnservedReason> Reachability::find_infeasibility_reason(int job) {
  const auto reason = check_all_types(job, Paths::kDirect);
  const bool depends_on_travel = reason && *reason > UnservedReason::kCapacity;
  return has_shortcuts_ && depends_on_travel ? check_all_types(job, Paths::kShortest) : reason;
}

std::optional<UnservedReason> Reachability::check_all_types(int job, Paths paths) {
  if (problem_.types.empty()) return UnservedReason::kFleetFull;
  const int locked_type = problem_.compatibility.get_locked_type(job);
  if (locked_type >= 0) return evaluate_trip(locked_type, job, paths).violation;
  UnservedReason reason = UnservedReason::kSkills;
  for (int offset = 0; offset < problem_.type_count(); ++offset) {
    if (--remaining_trips_ < 0) return std::nullopt;
    const int index = (last_feasible_type_ + offset) % problem_.type_count();
    const auto violation = evaluate_trip(index, job, paths).violation;
    if (!violation) {
      last_feasible_type_ = index;
      return std::nullopt;
    }
    reason = std::max(reason, *violation);
  }
  return reason;
}

double Reachability::compute_min_peak(int job) {
  if (problem_.type_count() > kMaxTypesForPeakBound) return -INFINITY;
  const Paths paths = has_shortcuts_ ? Paths::kShortestAtTerminals : Paths::kDirect;
  double min_peak = INFINITY;
  for (int index = 0; index < problem_.type_count(); ++index) {
    const Trip trip = evaluate_trip(index, job, paths);
    if (trip.violation) continue;
    const bool is_makespan = problem_.data.objective == Objective::kMakespan;
    min_peak = std::min(min_peak, is_makespan ? trip.finish : trip.distance);
  }
  return min_peak < INFINITY ? min_peak : -INFINITY;
}

// A started vehicle may unload its locked jobs first, so only the job's own load counts.
bool Reachability::exceeds_capacity(const VehicleType& type, int job) const {
  for (int dimension = 0; dimension < problem_.dimension_count; ++dimension) {
    const double load =
        job == kNoNode ? type.initial_load[dimension] : problem_.get_job_load(job, dimension).peak;
    if (load > type.capacity[dimension]) return true;
  }
  return false;
}

Reachability::Trip Reachability::evaluate_trip(int type_index, int job, Paths paths) {
  const VehicleType& type = problem_.types[type_index];
  if (job != kNoNode && !problem_.compatibility.can_serve(type_index, job)) {
    return {problem_.compatibility.explain_mismatch(type_index, job)};
  }
  if (exceeds_capacity(type, job)) return {UnservedReason::kCapacity};

  int path[4] = {type.start};
  int arc_count = 0;
  if (job != kNoNode) path[++arc_count] = job;
  if (job != kNoNode && problem_.get_delivery(job) != kNoNode) {
    path[++arc_count] = problem_.get_delivery(job);
  }
  path[++arc_count] = type.end;
  const auto bound_arc = [&](int arc, Quantity quantity) {
    const int from = path[arc];
    const int to = path[arc + 1];
    if (paths == Paths::kDirect || to == problem_.node_count) return get_arc(from, to, quantity);
    if (arc + 1 == arc_count) return find_shortest_path(to, from, false, quantity);
    if (arc > 0 && paths == Paths::kShortestAtTerminals) return 0.0;
    return find_shortest_path(from, to, true, quantity);
  };
  const bool needs_distance =
      type.max_distance < INFINITY || problem_.data.objective == Objective::kBalance;
  double times[3];
  double distance = type.initial_distance;
  for (int arc = 0; arc < arc_count; ++arc) {
    times[arc] = bound_arc(arc, Quantity::kTime);
    if (times[arc] == INFINITY) return {UnservedReason::kNoPath};
    if (needs_distance) distance += bound_arc(arc, Quantity::kDistance);
  }

  // The breaks are added last, so that they are the reason only if nothing else is.
  VehicleType breakless_type;
  breakless_type.earliest_start = type.earliest_start;
  breakless_type.latest_start = type.latest_start;
  breakless_type.start_service = type.start_service;
  const auto schedule_trip = [&](const VehicleType& limits) {
    const Scheduler scheduler = problem_.make_scheduler(limits);
    ScheduleLabels labels = scheduler.make_start_labels();
    ScheduleLabels extended;
    for (int arc = 0; arc + 1 < arc_count; ++arc) {
      scheduler.extend_prefix(labels, times[arc], problem_.get_windows(path[arc + 1]), extended);
      labels.swap(extended);
    }
    return scheduler.join_labels(labels, times[arc_count - 1], scheduler.make_end_labels());
  };
  DurationSegment segment = make_start_segment(type);
  for (int arc = 0; arc + 1 < arc_count; ++arc) {
    segment = segment.merge(times[arc], problem_.nodes[path[arc + 1]].to_segment());
  }
  const DurationSegment route = segment.merge(times[arc_count - 1], make_end_segment(type));
  const bool has_labels = problem_.time_model == TimeModel::kLabels;
  const bool is_late = has_labels ? schedule_trip(type).lateness > 0 : false;
  const auto violates_limits = [&] {
    return is_late && schedule_trip(breakless_type).lateness > 0;
  };

  if (segment.time_warp > 0 || violates_limits()) return {UnservedReason::kTimeWindow};
  breakless_type.latest_finish = type.latest_finish;
  if (route.time_warp > 0 || violates_limits()) return {UnservedReason::kVehicleWindow};
  breakless_type.max_duration = type.max_duration;
  if (route.get_lateness(type.max_duration) > 0 || violates_limits()) {
    return {UnservedReason::kMaxDuration};
  }
  if (distance > type.max_distance) return {UnservedReason::kMaxDistance};
  if (is_late) return {UnservedReason::kBreaks};
  return {std::nullopt, route.earliest_end, distance};
}

double Reachability::get_arc(int from, int to, Quantity quantity) const {
  const TravelMatrix& travel = problem_.travel;
  const double distance = travel.distance(from, to);
  if (distance == travel.forbidden_distance()) return INFINITY;
  return quantity == Quantity::kTime && travel.has_separate_times() ? travel.time(from, to)
                                                                    : distance;
}

// Dijkstra's algorithm, cached by root. A time includes the services on the way.
double Reachability::find_shortest_path(int root, int node, bool is_outgoing, Quantity quantity) {
  std::vector<double>& lengths = shortest_paths_[{root, is_outgoing, quantity}];
  if (!lengths.empty()) return lengths[node];
  if (remaining_relaxations_ <= 0) return 0;

  const auto get_length = [&](int near, int far) {
    return is_outgoing ? get_arc(near, far, quantity) : get_arc(far, near, quantity);
  };
  double max_capacity = 0;
  for (const VehicleType& type : problem_.types) {
    max_capacity = std::max(max_capacity, type.capacity[0]);
  }
  std::vector<int> unsettled;
  for (int other = 0; other < problem_.node_count; ++other) {
    lengths.push_back(get_length(root, other));
    unsettled.push_back(other);
  }
  while (!unsettled.empty()) {
    if (unsettled.size() % 64 == 0) budget_.poll_remaining_seconds();
    const auto nearest = std::min_element(unsettled.begin(), unsettled.end(),
                                          [&](int a, int b) { return lengths[a] < lengths[b]; });
    const int via = *nearest;
    *nearest = unsettled.back();
    unsettled.pop_back();
    const bool is_client = problem_.get_windows(via).size() > 0;
    if (!is_client || problem_.nodes[via].demand > max_capacity) continue;
    const double length =
        lengths[via] + (quantity == Quantity::kTime ? problem_.nodes[via].service : 0);
    for (const int other : unsettled) {
      lengths[other] = std::min(lengths[other], length + get_length(via, other));
    }
    remaining_relaxations_ -= unsettled.size();
  }
  return lengths[node];
}

}  // namespace ptrnet::vrp
