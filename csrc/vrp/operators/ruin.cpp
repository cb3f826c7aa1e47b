#include "vrp/operators/ruin.h"

namespace ptrnet::vrp {
namespace {

// In clients.
constexpr double kMeanRemovedCount = 9;
constexpr double kMeanRemovedCountWithShipments = 5;
constexpr double kMaxStringLength = 10;
constexpr double kMaxStringLengthWithShipments = 6;
constexpr int kMaxKeptCount = 14;        // in the middle of a split string
constexpr int kMinMultiStringSize = 25;  // of a route that may lose more than one string

// Of the mean route size, for shipments: their partner nodes double what a string removes.
constexpr double kMaxStringFractionWithoutWindows = 0.25;

constexpr int kNeighbourListCount = 2;  // in which strings are sought

constexpr int kCapacitySampleCount = 16;  // of vehicles, for the most residual capacity

constexpr double kSplitStringProbability = 0.5;
constexpr double kFarStringProbability = 0.3;
constexpr double kChangeVehicleProbability = 0.15;
constexpr double kSplitRouteProbability = 0.06;
constexpr double kLargerVehicleProbability = 0.2;
constexpr double kSwapTailsProbability = 0.2;

// A client is in a tight cluster if its farthest neighbour is this many times as far as its third.
constexpr double kClusterDistanceRatio = 6;
constexpr int kClusterSampleSize = 64;

// If all clients are, an iteration removes clusters with this probability. Its strings are longer
// by a factor, and are extended, by at most so many clients at each end, over arcs that are shorter
// than a fraction of their route's mean.
constexpr double kClusterProbability = 0.6;
constexpr double kClusterLengthFactor = 2;
constexpr int kMaxClusterExtension = 30;
constexpr double kClusterArcFraction = 0.5;

// The clients that a tail may lose to fit a vehicle of another type.
constexpr int kMaxEjectionCount = 7;

// The capacity ratio from which a distant vehicle counts as larger.
constexpr double kLargerVehicleRatio = 2;

// Repairing a route removes one more job at a time after each this many, which bounds its time.
constexpr int kRepairGrowthInterval = 16;

double estimate_clustered_fraction(const Problem& problem) {
  int clustered_count = 0;
  const int sample_size = std::min<int>(kClusterSampleSize, problem.clients.size());
  for (int sample = 0; sample < sample_size; ++sample) {
    const int node = problem.clients[sample * problem.clients.size() / sample_size];
    double nearest[3] = {INFINITY, INFINITY, INFINITY};
    double max_distance = 0;
    for (int rank = 0; rank < Problem::kNeighbourCount; ++rank) {
      const double distance = problem.travel.distance(node, problem.get_neighbours(node)[rank]);
      insert_into_smallest(nearest, 3, distance);
      max_distance = std::max(max_distance, distance);
    }
    clustered_count += max_distance >= kClusterDistanceRatio * nearest[2];
  }
  return 1.0 * clustered_count / sample_size;
}

}  // namespace

Ruin::Ruin(const Problem& problem, Solution& solution, const CostEvaluator& evaluator,
           Random& random)
    : problem_(problem),
      solution_(solution),
      evaluator_(evaluator),
      random_(random),
      cluster_probability_(kClusterProbability * estimate_clustered_fraction(problem)) {}

void Ruin::remove_strings(int centre, bool frees_capacity, std::vector<int>& removed_jobs) {
  const IndexSet& vehicles = solution_.nonempty_vehicles();
  if (vehicles.empty()) return;
  const bool has_shipments = problem_.has_shipments;
  removes_clusters_ = random_.next_bernoulli(cluster_probability_);
  const double factor = removes_clusters_ ? kClusterLengthFactor : 1;
  const double mean_size = 1.0 * problem_.clients.size() / vehicles.size();
  const double length_fraction =
      problem_.has_shipments_without_windows ? kMaxStringFractionWithoutWindows : 1;
  const double max_length =
      std::min(factor * (has_shipments ? kMaxStringLengthWithShipments : kMaxStringLength),
               std::max(length_fraction * mean_size, 2.0));
  const double mean_count =
      factor * (has_shipments ? kMeanRemovedCountWithShipments : kMeanRemovedCount);
  size_t string_count = 1 + random_.next_uniform() * (4 * mean_count / (1 + max_length) - 1);
  gaps_.clear();

  const auto try_string = [&](int node) {
    const int vehicle = solution_.get_vehicle(node);
    if (vehicle == kNoVehicle) return;
    if (solution_.is_edited(vehicle) && solution_.route(vehicle).size() < kMinMultiStringSize)
      return;
    remove_string(node, max_length, removed_jobs);
  };

  // The capacity for an unassigned job, or the only vehicle that may serve it, can be anywhere.
  const int centre_vehicle = solution_.get_vehicle(centre);
  const bool is_unassigned = centre_vehicle == kNoVehicle;
  if (frees_capacity || (is_unassigned && random_.next_bernoulli(kFarStringProbability))) {
    const Route& route = solution_.route(frees_capacity ? sample_vehicle_by_residual_capacity()
                                                        : vehicles.sample_element(random_));
    try_string(route[1 + random_.next_int(route.size())].node);
  }
  if (problem_.is_heterogeneous() && random_.next_bernoulli(kLargerVehicleProbability)) {
    // The best use of a scarce vehicle can be far from its present clients.
    const int node = problem_.clients[random_.next_int(problem_.clients.size())];
    const int vehicle = solution_.get_vehicle(node);
    if (vehicle != kNoVehicle && !is_unassigned &&
        solution_.route(vehicle).capacity() >
            kLargerVehicleRatio * solution_.route(centre_vehicle).capacity()) {
      try_string(node);
      ++string_count;
    }
  }
  try_string(centre);
  constexpr int kCount = Problem::kNeighbourCount;
  for (int list = 0, node = centre; list < kNeighbourListCount && gaps_.size() < string_count;
       ++list) {
    const int* neighbours = problem_.get_neighbours(node);
    for (int rank = 0; rank < kCount && gaps_.size() < string_count; ++rank) {
      try_string(neighbours[rank]);
    }
    node = neighbours[kCount - 1 - random_.next_int(kCount / 2)];
    if (removes_clusters_ && !gaps_.empty()) {
      // All neighbours may be in the same cluster, so continue from a client next to the gap.
      const Route& route = solution_.route(gaps_[0].vehicle);
      const int position = std::min(gaps_[0].position - random_.next_int(2), route.size());
      if (position > 0) node = route[position].node;
    }
  }
  if (gaps_.empty()) return;
  reconnect_gaps(centre, removed_jobs);
  for (size_t i = 0; i < solution_.edited_vehicles().size(); ++i) {
    repair_route(solution_.edited_vehicles()[i], removed_jobs);
  }
}

int Ruin::find_violation(const Route& route) const {
  if (route.empty()) return 0;
  if (evaluator_.load_weight == INFINITY && route.excess_load() > 0) {
    const int position = route.find_overloaded_position();
    return position > 0 ? position : route.size();
  }
  if (!evaluator_.allows_forbidden_arcs && route.has_forbidden_arc()) {
    for (int position = 1; position <= route.size() + 1; ++position) {
      if (route[position].arc_distance == problem_.travel.forbidden_distance()) {
        return std::min(position, route.size());
      }
    }
  }
  if (evaluator_.time_weight < INFINITY) return 0;
  if (const int position = route.find_late_position()) return std::min(position, route.size());
  const bool is_too_long = route.excess_distance() > 0 && !route.has_forbidden_arc();
  return is_too_long || (problem_.has_duration_segments() && route.lateness() > 0) ? route.size()
                                                                                   : 0;
}

void Ruin::repair_route(int vehicle, std::vector<int>& removed_jobs) {
  const Route& route = solution_.route(vehicle);
  for (int removed_count = 0; const int position = find_violation(route);) {
    const bool is_long = route.size() > 8 * kRepairGrowthInterval;
    const int count =
        std::min(is_long ? 1 + removed_count / kRepairGrowthInterval : 1, route.size());
    const int begin = std::min(position, route.size() + 1 - count);
    solution_.remove_jobs({vehicle, begin, begin + count}, removed_jobs);
    removed_count += count;
  }
}

int Ruin::sample_vehicle_by_residual_capacity() {
  const auto get_residual = [&](int vehicle) {
    return solution_.route(vehicle).capacity() - solution_.route(vehicle).load();
  };
  int best = solution_.nonempty_vehicles().sample_element(random_);
  for (int sample = 1; sample < kCapacitySampleCount; ++sample) {
    const int other = solution_.nonempty_vehicles().sample_element(random_);
    if (get_residual(other) > get_residual(best)) best = other;
  }
  return best;
}

int Ruin::sample_empty_vehicle(int node) {
  int sample = kNoVehicle;
  int count = 0;
  problem_.for_each_nearby_type(problem_.get_job(node), [&](int index) {
    const int vehicle = solution_.find_empty_vehicle(index);
    if (vehicle != kNoVehicle && (++count == 1 || random_.next_int(count) == 0)) sample = vehicle;
  });
  return sample;
}

void Ruin::remove_string(int node, double max_length, std::vector<int>& removed_jobs) {
  const int vehicle = solution_.get_vehicle(node);
  const Route& route = solution_.route(vehicle);
  const int size = route.size();
  const int position =
      solution_.is_edited(vehicle) ? route.find_position(node) : solution_.get_position(node);
  const int count =
      std::min<int>(size, 1 + random_.next_uniform() * std::min<double>(size, max_length));

  // A split string keeps some clients in its middle.
  int kept_count = 0;
  if (count > 1 && count < size && random_.next_bernoulli(kSplitStringProbability)) {
    kept_count = 1 + random_.next_int(std::min(size - count, kMaxKeptCount));
  }
  const int length = count + kept_count;
  const int min_begin = std::max(1, position - length + 1);
  const int max_begin = std::min(position, size - length + 1);
  const int begin = min_begin + random_.next_int(max_begin - min_begin + 1);
  const int kept_begin = kept_count > 0 ? begin + 1 + random_.next_int(count - 1) : 0;
  RouteRange range{vehicle, begin, begin + length};
  if (removes_clusters_) extend_to_clusters(range);
  const int gap_position = solution_.remove_jobs(range, removed_jobs, kept_begin, kept_count);

  for (Gap& gap : gaps_) {
    if (gap.vehicle != vehicle) continue;
    if (gap.position > range.begin)
      gap.position = std::max(range.begin, gap.position - (size - route.size()));
    gap.position = std::min(gap.position, route.size() + 1);
  }
  gaps_.push_back({vehicle, gap_position});
}

// Removing part of a tight cluster gains nothing, since its route still has to go there.
void Ruin::extend_to_clusters(RouteRange& range) const {
  const Route& route = solution_.route(range.vehicle);
  const double inner_distance = route.distance() - route[0].distance - route[1].arc_distance -
                                route[route.size() + 1].arc_distance;
  const double max_arc = kClusterArcFraction * inner_distance / route.size();
  const int min_begin = std::max(range.begin - kMaxClusterExtension, 1);
  const int max_end = std::min(range.end + kMaxClusterExtension, route.size() + 1);
  while (range.begin > min_begin && route[range.begin].arc_distance <= max_arc) --range.begin;
  while (range.end < max_end && route[range.end].arc_distance <= max_arc) ++range.end;
}

void Ruin::reconnect_gaps(int centre, std::vector<int>& removed_jobs) {
  const Gap first = gaps_[0];
  if (problem_.is_heterogeneous() && random_.next_bernoulli(kChangeVehicleProbability)) {
    change_vehicle(first.vehicle, centre, removed_jobs);
  } else if (random_.next_bernoulli(kSplitRouteProbability)) {
    const int vehicle = sample_empty_vehicle(centre);
    if (vehicle != kNoVehicle) swap_tails(first, {vehicle, 1}, removed_jobs);
  } else if (gaps_.size() > 1 && random_.next_bernoulli(kSwapTailsProbability)) {
    const Gap second = gaps_[1 + random_.next_int(gaps_.size() - 1)];
    if (first.vehicle != second.vehicle) swap_tails(first, second, removed_jobs);
  }
}

void Ruin::change_vehicle(int vehicle, int centre, std::vector<int>& removed_jobs) {
  int other = kNoVehicle;
  const double sample = random_.next_uniform();
  if (sample < 0.4) other = sample_empty_vehicle(centre);
  if (sample > 0.7 && gaps_.size() > 1)
    other = gaps_[1 + random_.next_int(gaps_.size() - 1)].vehicle;
  if (other == kNoVehicle) other = solution_.nonempty_vehicles().sample_element(random_);
  if (solution_.route(other).type_index() == solution_.route(vehicle).type_index()) return;
  swap_tails({vehicle, 1}, {other, 1}, removed_jobs);
}

bool Ruin::can_append_tail(Gap head, Gap tail, int max_ejection_count,
                           std::vector<int>& ejected_nodes) const {
  const Route& target = solution_.route(head.vehicle);
  const Route& source = solution_.route(tail.vehicle);
  const Visit& from = target[head.position - 1];
  const Visit& to = source[tail.position];
  if (problem_.has_time_constraints() && tail.position <= source.size() &&
      from.departure + problem_.travel.time(from.node, to.node) > to.latest_start) {
    return false;
  }
  double load = target[0].load;
  for (int i = 1; i < head.position; ++i) load += problem_.nodes[target[i].node].demand;
  for (int i = tail.position; i <= source.size(); ++i) {
    const int node = source[i].node;
    const double next_load = load + problem_.nodes[node].demand;
    if (next_load <= target.capacity() &&
        problem_.compatibility.can_serve(target.type_index(), node)) {
      load = next_load;
      continue;
    }
    if (max_ejection_count-- == 0) return false;
    ejected_nodes.push_back(node);
  }
  return source.has_whole_jobs(tail.position, source.size() + 1);
}

void Ruin::swap_tails(Gap a, Gap b, std::vector<int>& removed_jobs) {
  const bool changes_type =
      solution_.route(a.vehicle).type_index() != solution_.route(b.vehicle).type_index();
  const int max_ejection_count = changes_type ? kMaxEjectionCount : 0;
  ejected_nodes_.clear();
  if (!can_append_tail(a, b, max_ejection_count, ejected_nodes_) ||
      !can_append_tail(b, a, max_ejection_count, ejected_nodes_))
    return;
  solution_.swap_ranges({a.vehicle, a.position, solution_.route(a.vehicle).size() + 1},
                        {b.vehicle, b.position, solution_.route(b.vehicle).size() + 1});
  for (const int node : ejected_nodes_) {
    const int vehicle = solution_.get_vehicle(node);
    if (vehicle == kNoVehicle) continue;
    const int position = solution_.route(vehicle).find_position(node);
    solution_.remove_jobs({vehicle, position, position + 1}, removed_jobs);
  }
}

}  // namespace ptrnet::vrp
