#include "vrp/search/decomposition.h"

#include <map>
#include <numeric>

#include "common/parallel_for.h"
#include "vrp/model/subproblem.h"

namespace ptrnet::vrp {
namespace {

// The client counts from which an instance is decomposed, on one thread and on several.
// Below the first, the whole instance has a table of arcs.
constexpr double kMinClientCount = 2048;
constexpr double kMinParallelClientCount = 500;

// A group has at least this many clients and routes. More threads may halve both.
constexpr double kGroupClientCount = 400;
constexpr double kGroupRouteCount = 12;
constexpr double kMaxGroupClientCount = 2000;
constexpr int kIdleVehiclesPerType = 2;

// In thread-seconds per client: the budget that amortises building the subproblems, and the budget
// of one round. A larger budget goes partly into more rounds, and partly into longer ones.
constexpr double kMinSecondsPerClient = 30e-6;
constexpr double kRoundSecondsPerClient = 15e-6;
constexpr double kRoundCountExponent = 0.6;

// The ratio of the last round's start temperature to the first's.
constexpr double kLastRoundTemperature = 0.4;

// Changing the structure of long routes needs a higher temperature. It is scaled by the mean route
// size over this reference, within bounds.
constexpr double kReferenceRouteSize = 30;
constexpr double kMinTemperatureFactor = 0.85;
constexpr double kMaxTemperatureFactor = 3;

// With many short routes, some would be overloaded at nearly all times under the usual load weight,
// and few solutions could be recorded. It is scaled up by this value over the mean route size.
constexpr double kLoadWeightTimesRouteSize = 45;

double compute_mean_route_size(const Problem& problem, const Routes& routes) {
  const auto is_used = [](const std::vector<int>& route) { return !route.empty(); };
  return 1.0 * problem.clients.size() / std::count_if(routes.begin(), routes.end(), is_used);
}

struct Group {
  std::vector<int> vehicles;
  int client_count = 0;
  uint64_t seed = 0;
};

// Grows each group from one route, by adding the route that has most neighbours of its clients.
std::vector<Group> group_routes(const Problem& problem, const Routes& routes, double size_factor,
                                Random& random) {
  std::vector<int> vehicles(problem.node_count, kNoVehicle);
  for (size_t vehicle = 0; vehicle < routes.size(); ++vehicle) {
    for (const int node : routes[vehicle]) vehicles[node] = vehicle;
  }
  std::vector<Group> groups(1);
  std::vector<char> is_grouped(routes.size());
  std::map<int, double> link_counts;  // from the current group to each ungrouped route
  const auto has_size = [&](const Group& group, double factor) {
    return group.client_count >= factor * kGroupClientCount &&
           group.vehicles.size() >= factor * kGroupRouteCount;
  };
  const size_t offset = random.next_int(problem.clients.size());
  for (size_t index = 0; index < problem.clients.size();) {
    int vehicle = vehicles[problem.clients[(offset + index) % problem.clients.size()]];
    if (!link_counts.empty()) {
      vehicle = std::max_element(link_counts.begin(), link_counts.end(), [](auto& a, auto& b) {
                  return a.second < b.second;
                })->first;
    } else if (is_grouped[vehicle]) {
      ++index;
      continue;
    }
    if (has_size(groups.back(), size_factor)) {
      groups.emplace_back();
      link_counts.clear();
    }
    is_grouped[vehicle] = true;
    link_counts.erase(vehicle);
    groups.back().vehicles.push_back(vehicle);
    groups.back().client_count += routes[vehicle].size();
    for (const int node : routes[vehicle]) {
      const int other =
          vehicles[problem.get_neighbours(node)[random.next_int(Problem::kNeighbourCount)]];
      if (!is_grouped[other]) link_counts[other] += 1.0 / routes[other].size();
    }
  }
  if (groups.size() > 1 && !has_size(groups.back(), size_factor / 2)) {
    const Group last = groups.back();
    groups.pop_back();
    groups.back().vehicles.insert(groups.back().vehicles.end(), last.vehicles.begin(),
                                  last.vehicles.end());
    groups.back().client_count += last.client_count;
  }
  for (Group& group : groups) group.seed = random.next_bits();
  return groups;
}

void add_idle_vehicles(const Problem& problem, const Routes& routes, std::vector<Group>& groups) {
  Routes idle_vehicles(problem.type_count());
  for (int vehicle = routes.size() - 1; vehicle >= 0; --vehicle) {
    if (routes[vehicle].empty()) idle_vehicles[problem.type_indices[vehicle]].push_back(vehicle);
  }
  for (int turn = 0; turn < kIdleVehiclesPerType; ++turn) {
    for (Group& group : groups) {
      problem.for_each_nearby_type(routes[group.vehicles[0]][0], [&](int type_index) {
        if (idle_vehicles[type_index].empty()) return;
        group.vehicles.push_back(idle_vehicles[type_index].back());
        idle_vehicles[type_index].pop_back();
      });
    }
  }
}

// Touches only the routes of the group's vehicles.
void improve_group(const ProblemData& parent, const std::vector<int>& type_indices,
                   const Group& group, AnnealingSchedule schedule, Budget& budget, Routes& routes) {
  const Subproblem subproblem(parent, type_indices, group.vehicles, routes);
  const Problem problem(subproblem.data(), budget.get_planning_seconds(), budget);
  if (!problem.infeasible_clients.empty()) return;
  Annealer annealer(problem, budget, group.seed);
  annealer.scale_load_weight(std::max(
      kLoadWeightTimesRouteSize / compute_mean_route_size(problem, subproblem.routes()), 1.0));
  annealer.start_from(subproblem.routes());
  if (annealer.lacks_jobs()) return;
  annealer.minimise_objective(schedule);
  subproblem.export_routes(annealer.best().routes, routes);
}

// Returns each worker's groups, with similar numbers of clients.
std::vector<std::vector<Group>> distribute_groups(std::vector<Group> groups, size_t worker_count) {
  std::vector<std::vector<Group>> queues(std::min(worker_count, groups.size()));
  std::vector<int> client_counts(queues.size());
  for (Group& group : groups) {
    const auto worker = std::min_element(client_counts.begin(), client_counts.end());
    *worker += group.client_count;
    queues[worker - client_counts.begin()].push_back(std::move(group));
  }
  return queues;
}

}  // namespace

bool should_decompose(const Problem& problem, const Routes& routes, double search_seconds,
                      int thread_count) {
  const double client_count = problem.clients.size();
  const double min_group_size = kGroupRouteCount * compute_mean_route_size(problem, routes);
  return !problem.minimises_peak() && !problem.has_started_vehicles &&
         !problem.data.has_initial_clients() &&
         client_count >= (thread_count > 1 ? kMinParallelClientCount : kMinClientCount) &&
         min_group_size <= std::min(client_count / 2, kMaxGroupClientCount) &&
         search_seconds * thread_count >= kMinSecondsPerClient * client_count;
}

Routes improve_by_decomposition(const Problem& problem, Routes routes, AnnealingSchedule schedule,
                                double search_seconds, int thread_count, Budget& budget,
                                Random& random) {
  routes.resize(problem.vehicle_count());
  schedule.start_temperature *=
      std::clamp(compute_mean_route_size(problem, routes) / kReferenceRouteSize,
                 kMinTemperatureFactor, kMaxTemperatureFactor);
  const std::vector<int> type_indices = problem.data.list_vehicle_types();
  const double client_count = problem.clients.size();
  const double seconds_per_client = search_seconds * thread_count / client_count;
  const int round_count = std::clamp(
      std::pow(seconds_per_client / kRoundSecondsPerClient, kRoundCountExponent), 2.0, 1e4);
  const double size_factor =
      std::clamp(client_count / (kGroupClientCount * thread_count), 0.5, 1.0);

  const auto run_queue = [&](const std::vector<Group>& queue, Budget& worker_budget) {
    double remaining_count = 0;
    for (const Group& group : queue) remaining_count += group.client_count;
    for (const Group& group : queue) {
      if (worker_budget.is_exhausted()) return;
      worker_budget.run_with_sub_budget(group.client_count / remaining_count, [&](Budget& part) {
        improve_group(problem.data, type_indices, group, schedule, part, routes);
      });
      remaining_count -= group.client_count;
    }
  };
  const auto run_round = [&](Budget& round_budget) {
    std::vector<Group> groups = group_routes(problem, routes, size_factor, random);
    add_idle_vehicles(problem, routes, groups);
    const auto queues = distribute_groups(std::move(groups), thread_count);
    if (queues.size() == 1) return run_queue(queues[0], round_budget);
    const Budget limits = round_budget;
    cancellable_parallel_for(
        queues.size(), thread_count, [&](double) { round_budget.poll_remaining_seconds(); },
        [&](int64_t worker, const Poll& poll) {
          Budget worker_budget = limits.with_poll(poll);
          run_queue(queues[worker], worker_budget);
        });
  };
  for (int round = 0; round < round_count && !budget.is_exhausted(); ++round) {
    budget.run_with_sub_budget(1.0 / (round_count - round), run_round);
    schedule.start_temperature *= std::pow(kLastRoundTemperature, 1.0 / (round_count - 1));
  }
  return routes;
}

}  // namespace ptrnet::vrp
