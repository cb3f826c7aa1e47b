#include "tsp/cpu/solve.h"

#include <cfloat>
#include <numeric>

#include "tsp/cpu/forbidden_arcs.h"
#include "tsp/cpu/insertion.h"
#include "tsp/cpu/stages.h"

namespace ptrnet::tsp {
namespace {

// Approximate post-processing time (s) per city, while the data fits in the caches.
constexpr double kPostprocessingSeconds = 0.03e-6;

// Limits on the positions that cheapest insertion evaluates. The maximum takes about 0.1 s.
constexpr double kMaxInsertionEvaluations = 3e7;
constexpr double kInsertionEvaluationsPerSecond = 2e8;
constexpr double kMinInsertionEvaluationsPerCity = 64;

Order make_initial_order(const Metric& metric, const SolveRequest& request, Budget& budget) {
  const TourConstraints& constraints = request.constraints;
  if (request.closed_tour)
    return constraints.apply_to(constraints.convert_closed_tour(*request.closed_tour, metric),
                                metric);
  if (!request.partial_tour) return {};
  const double max_evaluations =
      std::max(std::min(kMaxInsertionEvaluations,
                        budget.poll_remaining_seconds() / 2 * kInsertionEvaluationsPerSecond),
               kMinInsertionEvaluationsPerCity * metric.size);
  const Order completed =
      insert_missing_cities(metric, constraints, *request.partial_tour, max_evaluations, budget);
  return constraints.fixed_edges.empty() ? completed : constraints.apply_to(completed, metric);
}

// Reverses `order` if most of its edges run backwards in `initial`.
void match_direction(Order& order, const Order& initial, const TourConstraints& constraints) {
  const int size = static_cast<int>(order.size());
  Vector<int> position(size);
  for (int i = 0; i < size; ++i) position[initial[i]] = i;
  int forward_balance = 0;
  for (int i = 0; i + !constraints.closed < size; ++i) {
    int step = position[order[(i + 1) % size]] - position[order[i]];
    if (constraints.closed && 2 * std::abs(step) > size) step = -step;
    forward_balance += step > 0 ? 1 : -1;
  }
  if (Order reversed_order = constraints.reverse_order(order);
      forward_balance < 0 && !reversed_order.empty())
    order = std::move(reversed_order);
}

Vector<int> find_forbidden_leg_starts(const Solution& solution) {
  const double limit = get_forbidden_threshold(solution.legs);
  Vector<int> cities;
  for (size_t i = 0; i < solution.legs.size(); ++i) {
    if (solution.legs[i] >= limit) cities.push_back(solution.tour[i]);
  }
  return cities;
}

}  // namespace

Solution solve(const Metric& metric, const SolveRequest& request, Budget& budget) {
  const TourConstraints& constraints = request.constraints;
  if (metric.size == 0) return {{}, {}, 0, 0};
  budget.reserve(kPostprocessingSeconds * metric.size * (1 + std::sqrt(metric.size / 1e4)));
  const bool has_default_limits =
      budget.effort == 1 && !budget.has_deadline() && !request.is_low_latency;

  const Order initial = make_initial_order(metric, request, budget);
  Solution solution{initial, metric.compute_legs(initial, constraints.closed), 0,
                    metric.compute_length(initial, constraints.closed)};
  const auto update_incumbent = [&](Order order) {
    Vector<double> legs = metric.compute_legs(order, constraints.closed);
    if (!solution.tour.empty() && !is_shorter(legs, solution.legs)) return;
    solution.tour = std::move(order);
    solution.legs = std::move(legs);
  };
  if (initial.empty() || budget.effort > 0 || request.is_low_latency) {
    StageOptions options{request.seed};
    options.thread_count = std::isinf(budget.effort) ? request.thread_count : 1;
    options.require_feasible = has_default_limits;
    options.may_clamp = !request.is_low_latency;
    options.is_low_latency = request.is_low_latency;
    SearchResult result = run_search(metric, constraints, initial, options, budget);
    if (initial.empty())
      solution.initial_length = metric.compute_length(result.initial, constraints.closed);
    update_incumbent(std::move(result.best));
    solution.is_infeasible = result.is_infeasible;
  }

  // Feasibility takes priority over the limits. If relocation does not remove the forbidden legs,
  // the search runs with the default work limit until the tour is feasible.
  if (has_forbidden_leg(metric, solution.legs)) {
    Budget default_budget = budget.without_deadline();
    update_incumbent(relocate_into_legs(metric, constraints, solution.tour,
                                        find_forbidden_leg_starts(solution), default_budget));
  }
  if (!has_default_limits && !solution.is_infeasible && has_forbidden_leg(metric, solution.legs) &&
      !is_disconnected(metric, constraints)) {
    Budget default_budget = budget.without_deadline();
    StageOptions options{request.seed};
    options.require_feasible = true;
    options.stop_when_feasible = true;
    SearchResult result = run_search(metric, constraints, initial, options, default_budget);
    update_incumbent(std::move(result.best));
    solution.is_infeasible = result.is_infeasible;
  }

  if (request.partial_tour && metric.is_symmetric()) {
    match_direction(solution.tour, initial, constraints);
    solution.legs = metric.compute_legs(solution.tour, constraints.closed);
  }
  solution.length = std::accumulate(solution.legs.begin(), solution.legs.end(), 0.0);
  // Two tours of equal length can have sums that differ by rounding. Any larger excess is reported.
  const double max_rounding_error = metric.size * DBL_EPSILON * solution.initial_length;
  if (solution.length <= solution.initial_length + max_rounding_error) {
    solution.initial_length = std::max(solution.initial_length, solution.length);
  }
  return solution;
}

}  // namespace ptrnet::tsp
