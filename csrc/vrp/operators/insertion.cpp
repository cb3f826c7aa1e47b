#include "vrp/operators/insertion.h"

#include <utility>

namespace ptrnet::vrp {
namespace {

// The neighbours whose routes are tried: of a single client that any vehicle may serve, and of each
// node of a shipment.
constexpr int kNeighboursPerClient = 12;
constexpr int kNeighboursPerShipmentNode = 8;

// Up to this many routes are all tried if the neighbours are unassigned.
constexpr int kMaxExhaustiveRouteCount = 24;

// The route sizes from which positions are bisected by time.
constexpr int kMinBisectedSize = 20;
constexpr int kMinBisectedSizeForShipments = 6;

// Below `kInfeasibleCost` times any distance cost.
constexpr double kMaxCost = 1e280;

// In spacings: above the precision that packing a position into a cost loses.
constexpr double kRelaxationTolerance = 1e-6;

// A search of any route samples this many routes divided by the client count, but no fewer than
// the minimum. That keeps construction near-linear.
constexpr int kSampledRoutesTimesClients = 250'000;
constexpr int kMinSampledRouteCount = 16;

PTRNET_INLINE PositionRange find_positions(const Route& route, const Node& node,
                                           int min_bisected_size) {
  return route.size() >= min_bisected_size ? find_timely_positions(route, node)
                                           : PositionRange{0, route.size()};
}

}  // namespace

InsertionFinder::InsertionFinder(const Problem& problem, Solution& solution,
                                 const CostEvaluator& evaluator, Random& random)
    : problem_(problem),
      solution_(solution),
      evaluator_(evaluator),
      random_(random),
      arcs_(problem),
      delivery_arcs_(problem) {}

template <class Mark>
int InsertionFinder::list_neighbour_routes(int job, Mark mark) {
  int count = 0;
  const auto add_route = [&](int vehicle) {
    candidates_[count] = vehicle;
    count += mark(vehicle);
  };
  const auto add_neighbours = [&](int node, int neighbour_count) {
    const int* neighbours = problem_.get_neighbours(node);
    for (int rank = 0; rank < neighbour_count; ++rank) {
      add_route(solution_.get_vehicle(neighbours[rank]));
    }
  };
  mark(kNoVehicle);
  if (const int delivery = problem_.get_delivery(job); delivery == kNoNode) {
    if (problem_.compatibility.has_restrictions()) {
      add_neighbours(job, Problem::kNeighbourCount);
    } else {
      add_neighbours(job, kNeighboursPerClient);
    }
  } else {
    add_neighbours(job, kNeighboursPerShipmentNode);
    add_neighbours(delivery, kNeighboursPerShipmentNode);
  }
  const IndexSet& vehicles = solution_.nonempty_vehicles();
  if (count == 0 && vehicles.size() <= kMaxExhaustiveRouteCount) {
    for (const int vehicle : vehicles.elements()) add_route(vehicle);
  }
  if (evaluator_.reassignment_weight > 0) add_route(evaluator_.initial_vehicles[job]);
  for (const int vehicle : solution_.edited_vehicles()) {
    if (count < kMaxCandidates) add_route(vehicle);
  }
  return count;
}

Insertion InsertionFinder::find_in_neighbour_routes(int job, double limit) {
  int count;
  if (const int vehicle = get_or(problem_.data.nodes.locked_vehicles, job, kNoVehicle);
      vehicle != kNoVehicle) {
    candidates_[0] = vehicle;
    return find_in_candidates(job, 1, limit);
  }
  if (solution_.route_count() < 64) {
    // Marks in memory would each wait for the previous store.
    count = list_neighbour_routes(job, [marks = uint64_t{0}](int vehicle) mutable {
      const uint64_t bit = uint64_t{1} << (vehicle - kNoVehicle);
      return !(std::exchange(marks, marks | bit) & bit);
    });
  } else {
    last_queries_.resize(solution_.route_count() + 1);
    count = list_neighbour_routes(job, [this, query = ++query_count_](int vehicle) {
      return std::exchange(last_queries_[vehicle - kNoVehicle], query) != query;
    });
  }
  solution_.work += 40;

  const Insertion best = find_in_candidates(job, count, limit);
  if (problem_.min_direct_costs[job] >= best.cost) return best;
  const Insertion alone = find_in_nearby_empty_routes(job, best.cost);
  return alone.is_found() ? alone : best;
}

Insertion InsertionFinder::find_in_any_route(int job, double limit) {
  const std::vector<int>& vehicles = solution_.nonempty_vehicles().elements();
  const int size = static_cast<int>(vehicles.size());
  const int count =
      std::min(size, std::clamp<int>(kSampledRoutesTimesClients / problem_.clients.size(),
                                     kMinSampledRouteCount, kMaxCandidates));
  const int first = size > count ? random_.next_int(size) : 0;
  for (int i = 0; i < count; ++i)
    candidates_[i] = vehicles[first + i - (first + i < size ? 0 : size)];
  return find_in_candidates(job, count, limit);
}

void InsertionFinder::add_empty_route(int job, int type_index, double limit, int& count) {
  solution_.work += 5;
  const int vehicle = solution_.find_empty_vehicle(type_index);
  if (vehicle == kNoVehicle) return;
  if (problem_.compute_direct_cost(problem_.types[type_index], job) >= limit) return;
  candidates_[count++] = vehicle;
}

Insertion InsertionFinder::find_in_nearby_empty_routes(int job, double limit) {
  int count = 0;
  problem_.for_each_nearby_type(job, [&](int index) { add_empty_route(job, index, limit, count); });
  return find_in_candidates(job, count, limit);
}

Insertion InsertionFinder::find_in_any_empty_route(int job, double limit) {
  const int type_count = problem_.type_count();
  const int first = random_.next_int(type_count);
  int count = 0;
  for (int i = 0; i < std::min(type_count, 8 * kMaxCandidates) && count < kMaxCandidates; ++i) {
    const int index = (first + i) % type_count;
    if (problem_.compatibility.can_serve(index, job)) add_empty_route(job, index, limit, count);
  }
  return find_in_candidates(job, count, limit);
}

Insertion InsertionFinder::find_in_random_empty_route(int job, double limit) {
  int count = 0;
  problem_.for_each_nearby_type(job, [&](int index) { add_empty_route(job, index, limit, count); });
  if (count > 1) candidates_[0] = candidates_[random_.next_int(count)];
  return find_in_candidates(job, std::min(count, 1), limit);
}

double InsertionFinder::estimate_added_excess(const Route& route, int job) const {
  if (!problem_.has_load_segments()) {
    const double demand = problem_.get_job_load(job, 0).delivery;
    return min_value(max_value(route.load() + demand - route.capacity(), 0), demand);
  }
  double excess = 0;
  for (int dimension = 0; dimension < problem_.dimension_count; ++dimension) {
    const LoadSegment load = problem_.get_job_load(job, dimension);
    const double start_peak = route.get_load_prefix(0)[dimension].peak +
                              route.get_load_suffix(1)[dimension].delivery + load.delivery;
    excess += max_value(max_value(start_peak, load.peak) - route.type().capacity[dimension], 0);
  }
  return max_value(excess - route.excess_load(), 0);
}

template <class Reader>
__attribute__((noinline)) Insertion InsertionFinder::refine_insertion(int job, Insertion relaxed,
                                                                      PositionRange range,
                                                                      double added_excess,
                                                                      Reader arcs, Insertion best) {
  RouteScan scan(problem_, evaluator_, solution_.route(relaxed.vehicle), relaxed.vehicle, job,
                 added_excess, evaluator_.penalise_reassignment(job, relaxed.vehicle), buffers_,
                 best);
  scan.scan_node({relaxed.position, relaxed.position}, arcs);
  if (best.cost > relaxed.cost + kRelaxationTolerance * problem_.spacing) {
    scan.scan_node({range.first, relaxed.position - 1}, arcs);
    scan.scan_node({relaxed.position + 1, range.last}, arcs);
    scan.work += 2 * (range.last - range.first);
  }
  solution_.work += 15 + scan.work;
  return best;
}

template <class Reader>
__attribute__((noinline)) Insertion InsertionFinder::scan_for_shipment(int job, int vehicle,
                                                                       double added_excess,
                                                                       Reader arcs,
                                                                       Insertion best) {
  const Route& route = solution_.route(vehicle);
  const int delivery = problem_.get_delivery(job);
  const bool bisects = problem_.has_windows() && problem_.has_time_constraints();
  const int min_size = bisects ? kMinBisectedSizeForShipments : INT32_MAX;
  const PositionRange pickups = find_positions(route, problem_.nodes[job], min_size);
  PositionRange deliveries = find_positions(route, problem_.nodes[delivery], min_size);
  deliveries.last = std::max(deliveries.last, pickups.first);
  arcs_.prepare_arcs(job, route, pickups.first, pickups.last + 1);
  delivery_arcs_.prepare_arcs(delivery, route, pickups.first, deliveries.last + 1);
  const double surcharge = evaluator_.penalise_reassignment(job, vehicle) +
                           evaluator_.penalise_reassignment(delivery, vehicle);
  RouteScan scan(problem_, evaluator_, route, vehicle, job, added_excess, surcharge, buffers_,
                 best);
  scan.scan_shipment(pickups, deliveries, arcs, delivery_arcs_.make_reader<Reader>(delivery));
  solution_.work += 25 + 2 * (pickups.last - pickups.first) + scan.work;
  return best;
}

Insertion InsertionFinder::find_in_candidates(int job, int count, double limit) {
  const Node node = problem_.nodes[job];
  const int delivery = problem_.get_delivery(job);
  Insertion best{std::min(limit, kMaxCost)};
  solution_.work += 4 * count;

  // Routes with enough capacity come first, so that their costs prune most of the others.
  int fitting[kMaxCandidates + 1];
  int overloaded[kMaxCandidates + 1];
  double added_excesses[kMaxCandidates + 1];
  int fitting_count = 0;
  int overloaded_count = 0;
  if (problem_.compatibility.has_restrictions()) {
    const int listed_count = std::exchange(count, 0);
    for (int i = 0; i < listed_count; ++i) {
      candidates_[count] = candidates_[i];
      count += problem_.compatibility.can_serve(problem_.type_indices[candidates_[i]], job);
    }
  }
  const auto classify_routes = [&](auto compute_excess) {
    for (int i = 0; i < count; ++i) {
      const double excess = compute_excess(solution_.route(candidates_[i]));
      fitting[fitting_count] = candidates_[i];
      overloaded[overloaded_count] = candidates_[i];
      added_excesses[overloaded_count] = excess;
      fitting_count += excess <= 0;
      overloaded_count += excess > 0;
    }
  };
  if (problem_.has_load_segments() || delivery != kNoNode) {
    classify_routes(

        [&](const Route& route) { return estimate_added_excess(route, job); });
  } else {
    classify_routes([&](const Route& route) {
      return min_value(route.load() + node.demand - route.capacity(), node.demand);
    });
  }
  const auto for_each_route = [&](auto scan_route) __attribute__((always_inline)) {
    const int route_count =
        fitting_count + (evaluator_.load_weight < INFINITY ? overloaded_count : 0);
    for (int i = 0; i < route_count; ++i) {
      const bool fits = i < fitting_count;
      const double added_excess = fits ? 0 : added_excesses[i - fitting_count];
      const double penalty = fits ? 0 : evaluator_.load_weight * added_excess;
      if (!fits && penalty >= best.cost) continue;
      scan_route(fits ? fitting[i] : overloaded[i - fitting_count], added_excess, penalty);
    }
  };
  if (delivery != kNoNode) {
    arcs_.with_reader(job, [&](const auto arcs) {
      for_each_route([&](int vehicle, double added_excess, double) {
        best = scan_for_shipment(job, vehicle, added_excess, arcs, best);
      });
    });
    return best;
  }

  const bool has_times = problem_.has_time_constraints();
  const bool has_plain_costs = problem_.has_plain_costs;
  const bool is_relaxation = problem_.has_duration_segments() || problem_.has_pickups;
  const int min_bisected_size = has_times && problem_.has_windows() ? kMinBisectedSize : INT32_MAX;
  int64_t work = 0;
  arcs_.with_reader(job, [&](const auto arcs) {
    for_each_route([&](int vehicle, double added_excess,
                       double penalty) __attribute__((always_inline)) {
      const Route& route = solution_.route(vehicle);
      const PositionRange range = find_positions(route, node, min_bisected_size);
      arcs_.prepare_arcs(job, route, range.first, range.last + 1);
      double cost;
      if (has_times) {
        work += 20 + 3 * (range.last - range.first);
        double time_weight = evaluator_.time_weight;
        if (!has_plain_costs) time_weight /= route.type().distance_cost;
        cost = scan_detours_with_windows(route, range, node, time_weight, arcs);
      } else {
        work += 12 + route.size();
        cost = scan_detours(route, range, arcs);
      }
      const int position = unpack_index(cost);
      if (!has_plain_costs) {
        const double detour = arcs.compute_detour(&route[position]);
        cost = route.type().distance_cost * (cost - detour) - evaluator_.evaluate_distance(route) +
               evaluator_.evaluate_distance(route.type(), route.distance() + detour);
      }
      cost += penalty + evaluator_.penalise_reassignment(job, vehicle);
      if (is_relaxation) {
        if (cost >= best.cost) return;
        best = refine_insertion(job, {cost, vehicle, position}, range, added_excess, arcs, best);
        return;
      }
      const int is_better = -(cost < best.cost);
      best.cost = min_value(cost, best.cost);
      best.vehicle ^= (best.vehicle ^ vehicle) & is_better;
      best.position ^= (best.position ^ position) & is_better;
    });
  });
  solution_.work += work;
  return best;
}

}  // namespace ptrnet::vrp
