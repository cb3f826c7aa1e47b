#include "tsp/cpu/stages.h"

#include <numeric>
#include <optional>

#include "common/matrix_neighbours.h"
#include "tsp/cpu/assignment.h"
#include "tsp/cpu/asymmetry.h"
#include "tsp/cpu/clamping.h"
#include "tsp/cpu/coarsening.h"
#include "tsp/cpu/exact.h"
#include "tsp/cpu/forbidden_arcs.h"
#include "tsp/cpu/greedy_edge.h"
#include "tsp/cpu/iterated_search.h"
#include "tsp/cpu/locations.h"
#include "tsp/cpu/matrix_check.h"
#include "tsp/cpu/penalties.h"
#include "tsp/cpu/repair.h"

namespace ptrnet::tsp {
namespace {

// Above this time (s) per city, a wider candidate graph outweighs its slower search.
constexpr double kWideGraphSeconds = 40e-6;
constexpr int kNarrowNeighbourCount = 6;
constexpr int kWideNeighbourCount = 8;

// Approximate seconds per node of the stages that cannot be interrupted.
constexpr double kGraphSeconds = 0.25e-6;
constexpr double kProblemSeconds = 0.08e-6;
constexpr double kPenaltyRoundSeconds = 0.05e-6;
constexpr double kCoarseningSeconds = 12e-6;

// Minimum time (s) per city, and minimum time in matrix passes, for a directed search after the
// symmetrised one. Comparing with the patched assignment needs more passes.
constexpr double kDirectedSeconds = 3e-6;
constexpr double kMinPassesForDirectedSearch = 40;
constexpr double kMinPassesForAssignment = 200;

// Fractions of the remaining budget.
constexpr double kPenaltyFraction = 0.15;
constexpr double kSymmetrisedFraction = 0.35;
constexpr double kAssignmentFraction = 0.3;
constexpr double kFeasibilityFraction = 0.2;
constexpr double kAssignmentCheckFraction = 0.25;
constexpr double kDescentFraction = 0.6;
constexpr double kCoarseningFraction = 0.15;

constexpr int kProblemWork = 4;  // per node
constexpr int kMinRoundsToExtendGraph = 16;
constexpr int64_t kRepairEffort = 30;
constexpr int64_t kMaxRepairWork = 100'000'000;
constexpr double kCoarseningEffort = 0.5;
constexpr double kMaxPenaltyRounds = 80;
constexpr double kRestartEffort = 0.5;
constexpr int64_t kMinClampedWork = 150'000;  // about 4 ms

// Coarsening runs at once if long legs exceed the high fraction of the tour's length. Greedy-edge
// leaves some long legs on any instance, so between the low and the high fraction it runs only if
// the residual fraction remains after a descent.
constexpr double kHighLongLegFraction = 0.4;
constexpr double kLowLongLegFraction = 0.15;
constexpr double kResidualLongLegFraction = 0.08;

// Minimum city count and remaining time (s) at which parallel search outweighs its synchronisation
// cost.
constexpr int kMinParallelCities = 500;
constexpr double kMinParallelSeconds = 5e-3;

// The low-latency schedule. Up to `kMaxSmallCities` the setup takes most of the time, so a small
// budget uses fewer neighbours. Above it, a few penalty rounds save more time than they take.
constexpr int kMaxSmallCities = 50;
constexpr int kSmallNeighbourCount = 5;
constexpr double kSmallGraphSeconds = 1.2e-6;  // per city
constexpr int kMinLowLatencyPenaltyRounds = 3;
constexpr double kLowLatencyCoarseningWork = 150;  // per city

// Returns the work limit for effort 1 in the low-latency schedule. It is calibrated to a mean gap
// of 0.1% to 0.2% up to 100 cities, and is linear in the size beyond that.
int64_t compute_low_latency_work_limit(const Metric& metric, bool has_reversals) {
  const double size = metric.size;
  const double per_city =
      std::clamp(0.024 * size * size, 12.0, 240.0) * (metric.is_symmetric() ? 1 : 3);
  return static_cast<int64_t>(size * std::max(per_city, has_reversals ? 0 : 150.0));
}

// Returns the work limit for effort 1, in the units of `Budget::add_work`.
int64_t compute_default_work_limit(int64_t city_count) {
  const int64_t per_city = std::min<int64_t>(2200, 36 * city_count);
  return std::max(std::min<int64_t>(per_city * city_count, 44'000'000), 170 * city_count);
}

// The time per node rises as the data outgrows the caches.
double estimate_seconds(double seconds_per_node, int node_count) {
  return seconds_per_node * node_count * (1 + std::sqrt(node_count / 1e5));
}

// A `Solver` for coarsened instances, which gets `effort` x their default work limit. Pass it by
// std::cref, because std::function would copy it to the heap.
struct CoarseSolver {
  Budget& budget;
  double effort;
  uint64_t seed;

  Order operator()(const Metric& metric, const TourConstraints& constraints,
                   const Order& initial) const {
    Order order;
    const auto run_subsearch = [&](Budget& sub_budget) {
      order = run_search(metric, constraints, initial, {seed}, sub_budget).best;
    };
    budget.run_with_sub_budget(kCoarseningFraction, run_subsearch,
                               effort * compute_default_work_limit(metric.size));
    return order;
  }
};

class StagedSearch {
 public:
  StagedSearch(const Metric& metric, const TourConstraints& constraints,
               const StageOptions& options)
      : metric_(metric), constraints_(constraints), options_(options) {}

  SearchResult run_stages(const Order& initial, Budget& budget) {
    update_incumbent(initial);
    if (!initial.empty() && !options_.is_low_latency) {
      const double setup_seconds = estimate_seconds(kGraphSeconds, metric_.size) +
                                   (metric_.has_matrix() ? estimate_pass_seconds(metric_) : 0);
      if (budget.get_planning_seconds() < setup_seconds) return result_;
    }
    const bool has_reversals = metric_.is_symmetric() ||
                               (constraints_.fixed_edges.empty() && is_nearly_symmetric(metric_));
    if (options_.is_low_latency)
      budget.limit_work(compute_low_latency_work_limit(metric_, has_reversals));
    if (metric_.is_symmetric()) {
      search_symmetric(budget);
    } else {
      search_asymmetric(has_reversals, budget);
    }
    return result_;
  }

 private:
  int choose_neighbour_count(Budget& budget) const {
    const double seconds = budget.get_planning_seconds();
    if (options_.is_low_latency && metric_.size <= kMaxSmallCities &&
        seconds < kSmallGraphSeconds * metric_.size) {
      return kSmallNeighbourCount;
    }
    return seconds > kWideGraphSeconds * metric_.size ? kWideNeighbourCount : kNarrowNeighbourCount;
  }

  void search_symmetric(Budget& budget) {
    const Nodes nodes(metric_, constraints_, false);
    Graph graph = make_neighbour_graph(nodes, choose_neighbour_count(budget), budget);
    search_undirected(nodes, graph, budget);
  }

  void search_undirected(const Nodes& nodes, Graph& graph, Budget& budget) {
    optimise_penalties(nodes, graph, budget);
    if (result_.best.empty()) update_incumbent(make_greedy_edge_tour(nodes, graph, budget));
    improve_incumbent(nodes, graph, budget);
  }

  // Searches the symmetrised matrix, and returns its graph if a directed search should follow.
  std::optional<Graph> search_symmetrised(Budget& budget) {
    const Nodes nodes(metric_, constraints_, false);
    Graph graph = make_neighbour_graph(nodes, choose_neighbour_count(budget), budget);
    const bool needs_directed_search =
        (options_.is_low_latency ||
         budget.get_planning_seconds() > estimate_seconds(kDirectedSeconds, nodes.size())) &&
        budget.poll_remaining_seconds() >
            kMinPassesForDirectedSearch * estimate_pass_seconds(metric_) &&
        !is_symmetric_within_rounding(metric_.matrix, metric_.size);
    budget.run_with_sub_budget(
        needs_directed_search ? kSymmetrisedFraction : 1,
        [&](Budget& sub_budget) { search_undirected(nodes, graph, sub_budget); });
    if (!needs_directed_search || (!options_.is_low_latency && is_done(budget)))
      return std::nullopt;
    return graph;
  }

  void search_asymmetric(bool should_symmetrise, Budget& budget) {
    const Nodes nodes(metric_, constraints_, true);
    Graph graph{{}, Vector<double>(nodes.size())};
    Order patched;
    if (should_symmetrise) {
      const std::optional<Graph> symmetrised_graph = search_symmetrised(budget);
      if (!symmetrised_graph) return;
      // `is_nearly_symmetric` can be wrong, as when many cities coincide. A shorter patched
      // assignment detects that.
      if (budget.get_planning_seconds() >
          kMinPassesForAssignment * estimate_pass_seconds(metric_)) {
        budget.run_with_sub_budget(kAssignmentCheckFraction, [&](Budget& sub_budget) {
          patched = solve_assignment_relaxation(nodes, graph, sub_budget);
        });
      }
      if (patched.empty() ||
          !is_shorter(metric_.compute_legs(patched, constraints_.closed), legs_)) {
        graph = make_directed_graph(*symmetrised_graph, nodes);
      }
    } else if (budget.get_planning_seconds() > 2 * estimate_pass_seconds(metric_) ||
               !budget.has_deadline()) {
      budget.run_with_sub_budget(kAssignmentFraction, [&](Budget& sub_budget) {
        patched = solve_assignment_relaxation(nodes, graph, sub_budget);
      });
    }
    add_cheapest_arcs(nodes, choose_neighbour_count(budget), graph, budget);
    optimise_penalties(nodes, graph, budget);
    if (result_.best.empty()) update_incumbent(make_greedy_edge_tour(nodes, graph, budget));
    if (!patched.empty()) update_incumbent(patched);
    improve_incumbent(nodes, graph, budget);
  }

  void optimise_penalties(const Nodes& nodes, Graph& graph, Budget& budget) const {
    const double affordable_rounds = kPenaltyFraction * budget.get_planning_seconds() /
                                     estimate_seconds(kPenaltyRoundSeconds, nodes.size());
    int rounds = static_cast<int>(std::clamp<double>(affordable_rounds, 0, kMaxPenaltyRounds));
    if (options_.is_low_latency && metric_.size > kMaxSmallCities) {
      rounds = std::max(rounds, kMinLowLatencyPenaltyRounds);
    }
    // The neighbours in a matrix were chosen under the initial, less accurate penalties.
    if (metric_.has_matrix() && rounds >= kMinRoundsToExtendGraph &&
        budget.get_planning_seconds() > 30 * estimate_pass_seconds(metric_)) {
      run_subgradient_ascent(nodes, graph, rounds / 2, budget);
      add_cheapest_arcs(nodes, kNarrowNeighbourCount, graph, budget);
      rounds -= rounds / 2;
    }
    run_subgradient_ascent(nodes, graph, rounds, budget);
    sort_edges(graph);
  }

  void improve_incumbent(const Nodes& nodes, const Graph& graph, Budget& budget) {
    if (options_.is_low_latency ? has_zero_length() : is_done(budget)) return;
    if (has_degree_deficit(nodes, graph)) return;
    if (options_.is_low_latency) run_pruned_descent(nodes, graph, budget);
    if (!options_.is_low_latency || has_time_to_coarsen(nodes, budget)) {
      improve_global_structure(nodes, graph, budget);
    } else if (budget.effort > 0 && get_long_leg_fraction() > kHighLongLegFraction) {
      // Kicks cannot reorder tight clusters, so coarsening gets work of its own.
      Budget extra_budget = budget.without_deadline();
      extra_budget.limit_work(budget.effort * kLowLatencyCoarseningWork * metric_.size);
      improve_global_structure(nodes, graph, extra_budget);
    }
    if (nodes.directed || metric_.is_symmetric()) remove_forbidden_legs(nodes, graph, budget);
    const Descent descent = options_.is_low_latency ? Descent::kNone : Descent::kFull;
    const auto needs_clamping = [&] {
      return options_.may_clamp && budget.effort > 0 &&
             (nodes.directed || metric_.is_symmetric()) && has_wide_range(metric_, graph, legs_);
    };
    while (!needs_clamping() && !is_done(budget) && has_time_to_search(nodes, budget)) {
      update_incumbent(run_local_search(nodes, graph, result_.best, descent, true, budget));
    }
    if (needs_clamping()) search_clamped(budget);
  }

  // Runs independent searches, each on the matrix clamped to the incumbent's length. Local optima
  // differ widely on such matrices, so restarts gain more than a longer search.
  void search_clamped(Budget& budget) {
    const int64_t default_work = compute_default_work_limit(metric_.size);
    Budget extended_budget = budget.without_deadline();
    extended_budget.limit_work(
        std::min(budget.effort * std::max(default_work, kMinClampedWork), 0x1p60));
    Budget& total_budget = budget.has_deadline() ? budget : extended_budget;
    Vector<double> storage;
    for (uint64_t seed = options_.seed; !is_done(total_budget); ++seed) {
      const Metric clamped = clamp_matrix(metric_, compute_incumbent_length(), storage);
      const auto run_restart = [&](Budget& sub_budget) {
        update_incumbent(run_search(clamped, constraints_, {}, {seed}, sub_budget).best);
      };
      total_budget.run_with_sub_budget(1, run_restart, kRestartEffort * default_work);
    }
  }

  double compute_incumbent_length() const {
    return std::accumulate(legs_.begin(), legs_.end(), 0.0);
  }

  // Runs to a local optimum even if that exceeds the work limit. A descent that halves the length
  // is repeated with rescaled costs.
  void run_pruned_descent(const Nodes& nodes, const Graph& graph, Budget& budget) {
    Budget unlimited_budget = budget.without_deadline();

    double previous_length;
    do {
      previous_length = compute_incumbent_length();
      update_incumbent(
          run_local_search(nodes, graph, result_.best, Descent::kPruned, false, unlimited_budget));
    } while (compute_incumbent_length() < previous_length / 2 && !has_zero_length());
    budget.add_work(unlimited_budget.work());
  }

  bool has_time_to_coarsen(const Nodes& nodes, Budget& budget) const {
    return budget.get_planning_seconds() > estimate_seconds(kCoarseningSeconds, nodes.size());
  }

  void improve_global_structure(const Nodes& nodes, const Graph& graph, Budget& budget) {
    const double fraction = get_long_leg_fraction();
    if (fraction > kHighLongLegFraction) reorder_segments(budget);
    if (fraction < kLowLongLegFraction ||
        (fraction < kHighLongLegFraction && !has_time_to_coarsen(nodes, budget)))
      return;
    update_incumbent(run_descent(nodes, graph, result_.best, budget));
    if (get_long_leg_fraction() < kResidualLongLegFraction) return;
    reorder_segments(budget);
    if (is_done(budget) || !has_time_to_coarsen(nodes, budget)) return;
    const CoarseSolver solve_landmarks{budget, 1, options_.seed};
    const Order landmark_tour =
        make_landmark_tour(metric_, constraints_, std::cref(solve_landmarks), budget);
    update_incumbent(run_descent(nodes, graph, landmark_tour, budget));
  }

  // Descends to a local optimum, relocating cities into the long legs that pass near them.
  Order run_descent(const Nodes& nodes, const Graph& graph, Order order, Budget& budget) const {
    for (int round = 0; round < 2 && !budget.is_exhausted(); ++round) {
      const Order relocated = relocate_into_long_legs(metric_, constraints_, order, budget);
      if (round > 0 && relocated == order) break;
      budget.run_with_sub_budget(kDescentFraction, [&](Budget& sub_budget) {
        order = run_local_search(nodes, graph, relocated, Descent::kFull, false, sub_budget);
      });
    }
    return order;
  }

  // The local search finds shorter feasible tours than the repair does, so it runs first.
  void remove_forbidden_legs(const Nodes& nodes, const Graph& graph, Budget& budget) {
    const auto is_needed = [&](Budget& sub_budget) {
      return has_forbidden_leg(metric_, legs_) && !sub_budget.is_exhausted() &&
             has_time_to_search(nodes, sub_budget);
    };
    const auto search_until_feasible = [&](Budget& sub_budget) {
      while (is_needed(sub_budget))
        update_incumbent(
            run_local_search(nodes, graph, result_.best, Descent::kFull, true, sub_budget));
    };
    budget.run_with_sub_budget(kFeasibilityFraction, search_until_feasible);
    if (!is_needed(budget) || is_disconnected(metric_, constraints_)) return;

    // Without a deadline, feasibility takes priority over the work limit.
    Budget extended_budget = budget.without_deadline();
    extended_budget.limit_work(
        std::min(kRepairEffort * compute_default_work_limit(metric_.size), kMaxRepairWork));
    Budget& repair_budget =
        options_.require_feasible && !budget.has_deadline() ? extended_budget : budget;
    do {
      const double limit = get_forbidden_threshold(legs_);
      const auto [order, is_infeasible] =
          repair_forbidden_arcs(nodes, graph, result_.best, limit, options_.seed, repair_budget);
      result_.is_infeasible = is_infeasible && limit == INFINITY;
      if (!update_incumbent(order)) return;
    } while (is_needed(repair_budget));
  }

  double get_long_leg_fraction() const {
    return compute_long_leg_fraction(metric_, result_.best, constraints_.closed);
  }

  void reorder_segments(Budget& budget) {
    if (is_done(budget)) return;
    const CoarseSolver solve_segments{budget, kCoarseningEffort, options_.seed};
    update_incumbent(
        solve_coarsened(metric_, constraints_, result_.best, std::cref(solve_segments)));
  }

  bool has_time_to_search(const Nodes& nodes, Budget& budget) const {
    return budget.poll_remaining_seconds() > estimate_seconds(kProblemSeconds, nodes.size());
  }

  Order run_local_search(const Nodes& nodes, const Graph& graph, const Order& order,
                         Descent descent, bool with_kicks, Budget& budget) const {
    if (!has_time_to_search(nodes, budget)) return order;
    const Vector<int> tour = nodes.to_node_tour(order);
    const Problem problem(nodes, graph, tour);
    budget.add_work(kProblemWork * nodes.size());
    const double seconds = budget.get_planning_seconds();
    const bool is_parallel = metric_.size >= kMinParallelCities && seconds > kMinParallelSeconds;
    const SearchOptions options{options_.seed + budget.work(),
                                is_parallel ? options_.thread_count : 1, descent, with_kicks};
    return nodes.to_city_order(run_iterated_search(problem, tour, options, budget));
  }

  bool is_done(Budget& budget) const {
    if (result_.is_infeasible) return true;
    if (options_.stop_when_feasible && !has_forbidden_leg(metric_, legs_)) return true;
    return budget.is_exhausted() || has_zero_length();
  }

  bool has_zero_length() const { return *std::max_element(legs_.begin(), legs_.end()) < 1e-290; }

  // Replaces the incumbent with `order` or its reverse if that is shorter. Returns whether it did.
  bool update_incumbent(const Order& order) {
    if (order.empty()) return false;
    const bool is_first = result_.best.empty();
    bool is_improved = keep_if_shorter(order);
    if (!metric_.is_symmetric() && constraints_.fixed_edges.empty()) {
      is_improved |= keep_if_shorter(constraints_.reverse_order(order));
    }
    if (is_first) result_.initial = result_.best;
    return is_improved;
  }

  bool keep_if_shorter(const Order& order) {
    if (order.empty()) return false;
    Vector<double> legs = metric_.compute_legs(order, constraints_.closed);
    if (!result_.best.empty() && !is_shorter(legs, legs_)) return false;
    result_.best = order;
    legs_ = std::move(legs);
    return true;
  }

  const Metric& metric_;
  const TourConstraints& constraints_;
  const StageOptions& options_;
  SearchResult result_;
  Vector<double> legs_;  // of `result_.best`
};

SearchResult search_distinct_cities(const Metric& metric, const TourConstraints& constraints,
                                    const Order& initial, const StageOptions& options,
                                    Budget& budget) {
  if (!options.is_low_latency) budget.limit_work(compute_default_work_limit(metric.size));
  if (metric.size > kMaxExactCities)
    return StagedSearch(metric, constraints, options).run_stages(initial, budget);
  const Order optimal = solve_exactly(metric, constraints);
  return {optimal, optimal, metric.compute_length(optimal, constraints.closed) == INFINITY};
}

}  // namespace

SearchResult run_search(const Metric& metric, const TourConstraints& constraints,
                        const Order& initial, const StageOptions& options, Budget& budget) {
  if (metric.has_matrix() || metric.size <= kMaxExactCities) {
    return search_distinct_cities(metric, constraints, initial, options, budget);
  }
  const Locations locations(metric, constraints);
  const SearchResult result = search_distinct_cities(
      locations.metric, locations.constraints, locations.to_locations(initial), options, budget);
  return {locations.to_cities(result.best), locations.to_cities(result.initial)};
}

}  // namespace ptrnet::tsp
