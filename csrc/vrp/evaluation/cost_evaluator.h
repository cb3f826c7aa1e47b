// The penalised cost that the search minimises.
#pragma once

#include <vector>

#include "vrp/solution/route.h"

namespace ptrnet::vrp {

struct CostEvaluator {
  explicit CostEvaluator(const Problem& problem)
      : max_allowed_distance(problem.travel.forbidden_distance() / 2),
        minimises_distance_peak(problem.data.objective == Objective::kBalance) {}

  // Per unit of violation. An infinite weight makes the constraint hard.
  double load_weight = INFINITY;
  double time_weight = INFINITY;
  double distance_weight = INFINITY;

  // Whether a route may use a forbidden arc, at the cost of its large distance.
  bool allows_forbidden_arcs = false;

  // Per unit by which a route's finish or distance exceeds `peak_target`.
  double peak_weight = 0;
  double peak_target = 0;

  // Per client that is not on its vehicle in `initial_vehicles`, where new clients have none.
  double reassignment_weight = 0;
  std::vector<int> initial_vehicles;

  const double max_allowed_distance;  // a longer route has a forbidden arc
  const bool minimises_distance_peak;

  double penalise_load(double excess) const { return excess > 0 ? load_weight * excess : 0; }
  double penalise_lateness(double lateness) const {
    return lateness > 0 ? time_weight * lateness : 0;
  }

  double penalise_times(double lateness, double finish) const {
    return penalise_lateness(lateness) + (minimises_distance_peak ? 0 : penalise_peak(finish));
  }
  double penalise_times(const Route& route) const {
    return penalise_times(route.lateness(), route.finish());
  }

  // Returns the fixed cost, the distance cost and the distance penalties of a used vehicle.
  double evaluate_distance(const VehicleType& type, double distance) const {
    if (distance > max_allowed_distance) {
      return allows_forbidden_arcs ? type.fixed_cost + distance : INFINITY;
    }
    double cost = type.fixed_cost + type.distance_cost * distance;
    if (distance > type.max_distance) cost += distance_weight * (distance - type.max_distance);
    return minimises_distance_peak ? cost + penalise_peak(distance) : cost;
  }
  double evaluate_distance(const Route& route) const {
    return route.is_idle() ? 0 : evaluate_distance(route.type(), route.distance());
  }

  // Returns the penalised cost of `route`, without reassignments.
  double evaluate_route(const Route& route) const {
    return evaluate_distance(route) + penalise_load(route.excess_load()) + penalise_times(route);
  }

  double penalise_reassignment(int node, int vehicle) const {
    if (reassignment_weight == 0) return 0;
    const int initial_vehicle = initial_vehicles[node];
    return initial_vehicle != kNoVehicle && initial_vehicle != vehicle ? reassignment_weight : 0;
  }

  double penalise_reassignments(const Route& route, int vehicle) const {
    double penalty = 0;
    if (reassignment_weight == 0) return penalty;
    for (int position = 1; position <= route.size(); ++position) {
      penalty += penalise_reassignment(route[position].node, vehicle);
    }
    return penalty;
  }

 private:
  double penalise_peak(double peak) const { return peak_weight * max_value(peak - peak_target, 0); }
};

}  // namespace ptrnet::vrp
