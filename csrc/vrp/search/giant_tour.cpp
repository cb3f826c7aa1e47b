#include "vrp/search/giant_tour.h"

#include "tsp/cpu/solve.h"
#include "vrp/search/annealer.h"

namespace ptrnet::vrp {
namespace {

// The fraction of the budget for the tour, unless nothing follows it. At a fixed effort, closed and
// open routes through coordinates get the same fraction, so an open plan is never longer than the
// closed one without its return arc.
constexpr double kTourFraction = 0.5;

// Of the annealing run that may split the tour among several vehicles.
constexpr AnnealingSchedule kSplitSchedule{0.5, 0.05, 1};

bool fits_one_route(const Problem& problem) {
  if (problem.is_heterogeneous() || problem.has_time_constraints() || problem.has_shipments ||
      problem.minimises_peak() || problem.has_started_vehicles ||
      problem.data.has_initial_clients()) {
    return false;
  }
  // With forbidden arcs there may be no tour, and the tour search would exceed the budget for one.
  if (problem.types[0].max_distance < INFINITY || problem.travel.has_forbidden_arcs()) return false;
  // The tour search visits every node, so most of them should be clients.
  if (2 * problem.clients.size() < static_cast<size_t>(problem.node_count)) return false;
  for (int dimension = 0; dimension < problem.dimension_count; ++dimension) {
    double max_load = 0;
    for (const int node : problem.clients) max_load += problem.get_loads(node)[dimension].peak;
    if (max_load > problem.types[0].capacity[dimension]) return false;
  }
  return true;
}

// Returns the clients in the order of a short tour or path through all nodes.
std::vector<int> find_tour(const Problem& problem, const tsp::SolveRequest& request,
                           double budget_fraction, Budget& budget) {
  tsp::Order tour;
  budget.run_with_sub_budget(budget_fraction, [&](Budget& sub_budget) {
    tour = tsp::solve(problem.data.metric, request, sub_budget).tour;
  });
  std::vector<char> is_dropped(problem.node_count, true);
  for (const int node : problem.clients) is_dropped[node] = false;
  return drop_nodes({tour.begin(), tour.end()}, is_dropped);
}

}  // namespace

std::optional<Routes> search_from_giant_tour(const Problem& problem, Budget& budget, uint64_t seed,
                                             int thread_count) {
  if (!fits_one_route(problem)) return {};
  const VehicleType& type = problem.types[0];
  const bool is_open = type.end == problem.node_count;
  const bool has_one_vehicle = problem.vehicle_count() == 1;

  // By the triangle inequality, a second closed route cannot gain anything.
  const bool is_final =
      has_one_vehicle || (type.start == type.end && !problem.data.metric.has_matrix());
  const bool is_closed =
      is_open ? !has_one_vehicle && !problem.data.metric.has_matrix() : type.start == type.end;
  tsp::SolveRequest request{{is_closed, type.start, is_closed || is_open ? -1 : type.end}};
  request.seed = seed;
  request.thread_count = thread_count;
  const double fraction =
      has_one_vehicle || (is_final && budget.has_deadline()) ? 1 : kTourFraction;
  Routes routes{find_tour(problem, request, fraction, budget)};
  if (is_final) return routes;

  Annealer annealer(problem, budget, seed);
  annealer.start_from(routes);
  annealer.minimise_objective(kSplitSchedule);
  return annealer.best().routes;
}

}  // namespace ptrnet::vrp
