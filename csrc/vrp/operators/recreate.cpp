#include "vrp/operators/recreate.h"

#include <numeric>

#include "vrp/model/rank_sort.h"

namespace ptrnet::vrp {
namespace {

// Greedy insertion rarely opens a route, whose first job bears the whole cost of the trip.
constexpr double kNewRouteProbability = 0.01;

// In spacings: a ruin that adds this much cost has probably exposed an arc that stands for
// infinity.
constexpr double kLongArcLength = 100;

// The relative frequency of each insertion order.
constexpr double kRandomWeight = 3;
constexpr double kRandomWeightForShipments = 15;  // without windows, where other orders say little
constexpr double kHeaviestWeight = 4;
constexpr double kFarthestWeight = 6;
constexpr double kNearestWeight = 1;
constexpr double kNarrowestWindowWeight = 3;
constexpr double kWindowBoundWeight = 1;

}  // namespace

Recreate::Recreate(const Problem& problem, Solution& solution, const CostEvaluator& evaluator,
                   Random& random)
    : problem_(problem),
      solution_(solution),
      evaluator_(evaluator),
      random_(random),
      finder_(problem, solution, evaluator, random),
      sort_keys_(problem.node_count) {
  bool has_loads = false;
  for (const int job : problem.jobs) {
    const Node& node = problem.nodes[job];
    const double load = problem.job_sizes[job];
    has_loads |= load > 0;
    sort_keys_[job] = {make_rank_key(-load),
                       make_rank_key(-problem.min_direct_costs[job]),
                       make_rank_key(problem.min_direct_costs[job]),
                       make_rank_key(node.latest - node.earliest),
                       make_rank_key(node.earliest - problem.start_time),
                       make_rank_key(problem.start_time - node.latest)};
  }
  const double window_factor = problem.has_windows() ? 1 : 0;
  order_weights_ = {has_loads ? kHeaviestWeight : 0,
                    kFarthestWeight,
                    kNearestWeight,
                    window_factor * kNarrowestWindowWeight,
                    window_factor * kWindowBoundWeight,
                    window_factor * kWindowBoundWeight};
}

bool Recreate::reinsert_within_threshold(AcceptanceThreshold threshold,
                                         const std::vector<Prize>& prizes, std::vector<int>& jobs) {
  sort_jobs(jobs);
  if (problem_.has_priorities && threshold.prize > 0 && random_.next_bernoulli(0.7)) {
    std::stable_sort(jobs.begin(), jobs.end(), [&](int a, int b) { return prizes[a] > prizes[b]; });
  }
  const bool opens_route = random_.next_bernoulli(kNewRouteProbability);
  // A later job can lower the cost by bridging a forbidden arc, or a very long one in a matrix.
  const bool may_get_cheaper =
      evaluator_.allows_forbidden_arcs ||
      (problem_.data.metric.has_matrix() && threshold.cost < -kLongArcLength * problem_.spacing);
  size_t unassigned_count = 0;
  for (size_t i = 0; i < jobs.size(); ++i) {
    const int job = jobs[i];
    const bool is_unlimited = threshold.prize > 0 || may_get_cheaper;
    const double limit = is_unlimited ? INFINITY : threshold.cost;
    Insertion insertion{limit};
    if (opens_route && i == 0) insertion = finder_.find_in_random_empty_route(job, limit);
    if (!insertion.is_found()) insertion = finder_.find_in_neighbour_routes(job, limit);
    if (!insertion.is_found() && is_unlimited) widen_search(job, insertion);
    if (insertion.is_found()) {
      apply_insertion(job, insertion);
      threshold.cost -= insertion.cost;
    } else {
      threshold.prize -= prizes[job];
      if (threshold.prize < 0) return false;
      jobs[unassigned_count++] = job;
    }
  }
  jobs.resize(unassigned_count);
  return threshold.prize > 0 || threshold.cost > 0;
}

bool Recreate::insert_unconditionally(int job) {
  Insertion insertion = finder_.find_in_neighbour_routes(job, INFINITY);
  const bool opens_route = insertion.is_found() && solution_.route(insertion.vehicle).empty();
  if (!insertion.is_found() || opens_route || evaluator_.reassignment_weight > 0) {
    widen_search(job, insertion);
  }
  if (insertion.is_found()) apply_insertion(job, insertion);
  return insertion.is_found();
}

void Recreate::widen_search(int job, Insertion& insertion) {
  const Insertion other = finder_.find_in_any_route(job, insertion.cost);
  if (other.is_found()) insertion = other;
  if (insertion.is_found() || !problem_.has_distant_types()) return;
  insertion = finder_.find_in_any_empty_route(job, insertion.cost);
}

void Recreate::apply_insertion(int job, const Insertion& insertion) {
  solution_.insert_job(insertion.vehicle, job, insertion.position, insertion.delivery_position);
}

void Recreate::sort_jobs(std::vector<int>& jobs) {
  const bool prefers_random = problem_.has_shipments && !problem_.has_windows();
  const double random_weight = prefers_random ? kRandomWeightForShipments : kRandomWeight;
  double sample = random_.next_uniform() *
                  std::accumulate(order_weights_.begin(), order_weights_.end(), random_weight);
  int order = 0;
  for (const double weight : order_weights_) order += (sample -= weight) > 0;

  const int count = static_cast<int>(jobs.size());
  if (order == kOrderCount || count > kMaxRankSortSize) {
    for (int i = 1; i < count; ++i) std::swap(jobs[i], jobs[random_.next_int(i + 1)]);
    return;
  }
  rank_sort(jobs.data(), count, [&](int job) { return sort_keys_[job][order]; });
}

}  // namespace ptrnet::vrp
