#include "vrp/construction/construction.h"

#include <tuple>

#include "vrp/construction/savings.h"
#include "vrp/construction/time_sweep.h"

namespace ptrnet::vrp {
namespace {

// Per client that changes vehicle in re-planning, in units of the cost of `Problem::spacing`.
constexpr double kReassignmentWeight = 0.5;

// From this many jobs per vehicle, savings leave fragments of routes with windows, most of which
// the fleet cannot take. A sweep over time is then tried too.
constexpr size_t kMinSweptJobsPerVehicle = 100;

// If the sweep serves a smaller fraction of the jobs, savings are not expected to serve more.
constexpr double kOverloadedFraction = 0.9;

// If savings and insertion serve this fraction, the search can complete them. The sweep never
// waits, so with time to spare its routes are much longer.
constexpr double kNearlyCompleteFraction = 0.98;

// Returns the jobs to leave out if the demands in a dimension exceed the fleet's total capacity:
// those with the least prize per load, then the farthest.
std::vector<int> select_excess_jobs(const Problem& problem) {
  std::vector<double> excesses(problem.dimension_count);
  for (int dimension = 0; dimension < problem.dimension_count; ++dimension) {
    for (const int job : problem.jobs)
      excesses[dimension] += problem.get_job_load(job, dimension).delivery;
    for (const VehicleType& type : problem.types) {
      if (!type.is_started)
        excesses[dimension] -= (1 + 1e-9) * type.count * type.capacity[dimension];
    }
  }
  const auto has_excess = [&] { return *std::max_element(excesses.begin(), excesses.end()) > 0; };
  if (!has_excess()) return {};

  std::vector<std::tuple<double, double, double, int>> keys;
  for (const int job : problem.jobs) {
    double demand = 0;
    for (int dimension = 0; dimension < problem.dimension_count; ++dimension) {
      if (excesses[dimension] > 0) demand += problem.get_job_load(job, dimension).delivery;
    }
    if (demand == 0) continue;
    keys.emplace_back(static_cast<double>(problem.prizes[job] >> 32) / demand, -demand,
                      -problem.min_direct_costs[job], job);
  }
  std::sort(keys.begin(), keys.end());
  std::vector<int> jobs;
  for (size_t i = 0; i < keys.size() && has_excess(); ++i) {
    jobs.push_back(std::get<int>(keys[i]));
    for (int dimension = 0; dimension < problem.dimension_count; ++dimension) {
      excesses[dimension] -= problem.get_job_load(jobs.back(), dimension).delivery;
    }
  }
  return jobs;
}

// Returns the initial routes without infeasible or incompatible jobs and without broken shipments.
Routes filter_initial_routes(const Problem& problem) {
  Routes routes = problem.data.initial_routes;
  std::vector<char> is_dropped(problem.node_count, true);
  std::vector<int> vehicles(problem.node_count, kNoVehicle);
  for (size_t vehicle = 0; vehicle < routes.size(); ++vehicle) {
    for (const int node : routes[vehicle]) {
      vehicles[node] = vehicle;
      const int job = problem.get_job(node);
      const bool is_complete =
          job != node ? vehicles[job] == vehicles[node] : problem.get_delivery(job) == kNoNode;
      if (!is_complete || !problem.compatibility.can_serve(problem.type_indices[vehicle], job)) {
        continue;
      }
      is_dropped[job] = false;
      is_dropped[node] = false;
    }
  }
  for (const UnservedNode& client : problem.infeasible_clients) is_dropped[client.node] = true;
  for (std::vector<int>& route : routes) route = drop_nodes(std::move(route), is_dropped);
  return routes;
}

bool should_sweep_over_time(const Problem& problem) {
  return problem.has_windows() && problem.has_time_constraints() &&
         problem.jobs.size() >= kMinSweptJobsPerVehicle * problem.vehicle_count();
}

size_t count_clients(const Routes& routes) {
  size_t count = 0;
  for (const std::vector<int>& route : routes) count += route.size();
  return count;
}

// Starts `annealer` from `routes`, unless its best solution is better than the one that they give.
void restart_if_better(Annealer& annealer, const Routes& routes) {
  const ScoredSolution previous = annealer.best();
  annealer.start_from(routes);
  if (previous < annealer.best()) annealer.start_from(previous.routes);
}

}  // namespace

void construct_solution(const Problem& problem, Annealer& annealer, Budget& budget) {
  if (problem.data.has_initial_clients()) {
    const Routes routes = filter_initial_routes(problem);
    annealer.set_reassignment_penalty(
        routes, kReassignmentWeight * problem.spacing * problem.mean_distance_cost);
    return annealer.start_from(routes);
  }
  const std::vector<int> excess_jobs = select_excess_jobs(problem);
  annealer.exclude_jobs(excess_jobs);
  if (problem.has_shipments) return annealer.start_from({});

  std::vector<char> is_excluded(problem.node_count);
  for (const int job : excess_jobs) is_excluded[job] = true;
  const std::vector<int> jobs = drop_nodes(problem.jobs, is_excluded);

  // Savings and the sweep can fill scarce vehicles with jobs that others could serve, or that
  // matter little. Insertion starts with the jobs of highest priority and size.
  const bool may_need_insertion = problem.is_heterogeneous() || problem.has_priorities;
  Routes swept_routes;
  if (should_sweep_over_time(problem)) {
    swept_routes = build_time_sweep_routes(problem, jobs, budget);
    const bool is_overloaded = count_clients(swept_routes) < kOverloadedFraction * jobs.size();
    if (is_overloaded && !may_need_insertion && !problem.travel.has_forbidden_arcs()) {
      return annealer.start_from(swept_routes);
    }
  }
  annealer.start_from(build_savings_routes(problem, jobs, budget));
  if (annealer.lacks_jobs() && may_need_insertion) restart_if_better(annealer, {});
  if (swept_routes.empty()) return;
  if (count_clients(annealer.best().routes) < kNearlyCompleteFraction * jobs.size()) {
    restart_if_better(annealer, swept_routes);
  }
}

}  // namespace ptrnet::vrp
