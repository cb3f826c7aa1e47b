#include "vrp/construction/vehicle_assignment.h"

namespace ptrnet::vrp {
namespace {

double compute_excess_demand(const Problem& problem, const VehicleType& type,
                             const std::vector<int>& clients) {
  double excess = 0;
  for (int dimension = 0; dimension < problem.dimension_count; ++dimension) {
    double demand = 0;
    for (const int node : clients) demand += problem.get_loads(node)[dimension].delivery;
    excess += std::max(demand - type.capacity[dimension], 0.0);
  }
  return excess;
}

}  // namespace

Routes assign_vehicles(const Problem& problem, std::vector<TypedRoute> routes) {
  std::vector<std::pair<double, size_t>> order;
  for (size_t i = 0; i < routes.size(); ++i) {
    double fullness = 0;
    for (const int node : routes[i].clients) {
      fullness += problem.is_heterogeneous() ? (problem.job_sizes[node] + 1e-9) *
                                                   problem.min_direct_costs[problem.get_job(node)]
                                             : 1;
    }
    order.emplace_back(-fullness, i);
  }
  std::sort(order.begin(), order.end());
  if (!problem.is_heterogeneous()) {
    Routes assigned(std::min<size_t>(routes.size(), problem.vehicle_count()));
    for (size_t i = 0; i < assigned.size(); ++i)
      assigned[i] = std::move(routes[order[i].second].clients);
    return assigned;
  }

  std::vector<std::vector<int>> free_vehicles(problem.type_count());
  for (int vehicle = problem.vehicle_count() - 1; vehicle >= 0; --vehicle) {
    free_vehicles[problem.type_indices[vehicle]].push_back(vehicle);
  }
  Routes assigned(problem.vehicle_count());
  const auto try_assignment = [&](TypedRoute& route) {
    std::vector<int>& vehicles = free_vehicles[route.type_index];
    if (vehicles.empty() || route.clients.empty()) return;
    assigned[vehicles.back()].swap(route.clients);
    vehicles.pop_back();
  };
  for (const auto& [key, index] : order) try_assignment(routes[index]);
  for (const auto& [key, index] : order) {
    TypedRoute& route = routes[index];
    if (route.clients.empty()) continue;
    std::pair<double, double> best(INFINITY, INFINITY);
    problem.for_each_nearby_type(route.clients[0], [&](int type_index) {
      const auto can_serve = [&](int node) {
        return problem.compatibility.can_serve(type_index, node);
      };
      if (free_vehicles[type_index].empty()) return;
      if (!std::all_of(route.clients.begin(), route.clients.end(), can_serve)) return;
      const VehicleType& type = problem.types[type_index];
      const std::pair rank(compute_excess_demand(problem, type, route.clients),
                           problem.compute_cost(type, route.clients));
      if (rank >= best) return;
      best = rank;
      route.type_index = type_index;
    });
    try_assignment(route);
  }
  return assigned;
}

}  // namespace ptrnet::vrp
