#include "vrp/operators/local_search.h"

#include <utility>

namespace ptrnet::vrp {
namespace {

constexpr int kNeighbourCount = 8;

// Ruin and recreate already orders a shorter route well.
constexpr int kMinIntraRouteSize = 15;

}  // namespace

LocalSearch::LocalSearch(const Problem& problem, Solution& solution, const CostEvaluator& evaluator)
    : problem_(problem), solution_(solution), evaluator_(evaluator) {
  const int start = problem.types[0].start;
  const int end = problem.types[0].end;
  const bool is_open = end == problem.node_count;
  has_uniform_routes_ =
      problem.has_plain_costs && (is_open ? !problem.is_reversible : end == start);
  for (const VehicleType& type : problem.types) {
    has_uniform_routes_ &= type.start == start && type.end == end;
  }
}

bool LocalSearch::apply_first_move(int node, double threshold) {
  const int vehicle = solution_.get_vehicle(node);
  if (vehicle == kNoVehicle) return false;
  solution_.work += 50;
  int same_route[kNeighbourCount];
  int other_routes[kNeighbourCount];
  int same_count = 0;
  int other_count = 0;
  for (int rank = 0; rank < kNeighbourCount; ++rank) {
    const int neighbour = problem_.get_neighbours(node)[rank];
    const int other_vehicle = solution_.get_vehicle(neighbour);
    same_route[same_count] = neighbour;
    other_routes[other_count] = neighbour;
    same_count += other_vehicle == vehicle;
    other_count += (other_vehicle != vehicle) & (other_vehicle != kNoVehicle);
  }
  if (solution_.route(vehicle).size() < kMinIntraRouteSize) same_count = 0;
  return problem_.travel.with_distances([&](auto get_distance) {
    for (int i = 0; i < other_count; ++i) {
      if (has_uniform_routes_
              ? try_inter_route_moves<true>(node, other_routes[i], threshold, get_distance)
              : try_inter_route_moves<false>(node, other_routes[i], threshold, get_distance)) {
        return true;
      }
    }
    for (int i = 0; i < same_count; ++i) {
      if (try_intra_route_moves(node, same_route[i], get_distance)) return true;
    }
    return false;
  });
}

template <bool kUniform, class GetDistance>
bool LocalSearch::try_inter_route_moves(int node, int neighbour, double threshold,
                                        GetDistance get_distance) {
  const int vehicle_a = solution_.get_vehicle(node);
  const int vehicle_b = solution_.get_vehicle(neighbour);
  const Route& route_a = solution_.route(vehicle_a);
  const Route& route_b = solution_.route(vehicle_b);
  const Visit* a = &route_a[0];
  const Visit* b = &route_b[0];
  const int i = solution_.get_position(node);
  const int j = solution_.get_position(neighbour);
  const int end_a = route_a.size() + 1;
  const int end_b = route_b.size() + 1;
  const double residual_a = route_a.capacity() - route_a.load();
  const double residual_b = route_b.capacity() - route_b.load();
  const double load_weight = std::min(evaluator_.load_weight, 1e200);

  // Returns the penalty on the first load dimension after `load` moves from route b to route a.
  const auto penalise_transfer = [&](double load) {
    const Double2 excess = max_value(Double2{load - residual_a, -load - residual_b}, Double2{});
    return load_weight * (excess[0] + excess[1]);
  };
  threshold += penalise_transfer(0);
  if (problem_.has_time_constraints()) {
    threshold += evaluator_.penalise_times(route_a) + evaluator_.penalise_times(route_b);
  }
  if constexpr (!kUniform) {
    threshold += evaluator_.evaluate_distance(route_a) + evaluator_.evaluate_distance(route_b);
  }

  const auto measure_arc = [&](const Visit& from, const Visit& to) {
    return get_distance(from.node, to.node);
  };
  // Returns the distance cost of `route` with [begin, end) replaced by `other`[first, last).
  const auto evaluate_splice = [&](const Route& route, int begin, int end, const Visit* other,
                                   int first, int last, bool reverses) {
    double distance = route[begin - 1].distance + (route.distance() - route[end].distance);
    if (first < last) {
      distance += measure_arc(route[begin - 1], other[reverses ? last - 1 : first]) +
                  measure_arc(other[reverses ? first : last - 1], route[end]) +
                  (other[last - 1].distance - other[first].distance);
    } else if (end - begin < route.size() || route.type().is_started) {
      distance += measure_arc(route[begin - 1], route[end]);
    } else {
      return 0.0;
    }
    return evaluator_.evaluate_distance(route.type(), distance);
  };
  // Tries to swap [a0, a1) with [b0, b1). `compute_change` is the fast path for uniform routes.
  const auto try_ranges = [&](int a0, int a1, int b0, int b1, bool reverses,
                              auto compute_change) __attribute__((always_inline)) {
    const double load = (b[b1 - 1].load - b[b0 - 1].load) - (a[a1 - 1].load - a[a0 - 1].load);
    double remaining = threshold - penalise_transfer(load);
    if constexpr (kUniform) {
      remaining -= compute_change();
    } else {
      remaining -= evaluate_splice(route_a, a0, a1, b, b0, b1, reverses) +
                   evaluate_splice(route_b, b0, b1, a, a0, a1, reverses);
    }
    return remaining > 0 && try_swap(remaining, {vehicle_a, a0, a1}, {vehicle_b, b0, b1}, reverses);
  };
  const auto try_exchange = [&](int a0, int b0, int b1) __attribute__((always_inline)) {
    return try_ranges(a0, a0 + 1, b0, b1, false, [&] {
      return measure_arc(a[a0 - 1], b[b0]) + measure_arc(b[b1 - 1], a[a0 + 1]) +
             measure_arc(b[b0 - 1], a[a0]) + measure_arc(a[a0], b[b1]) -
             (a[a0].arc_distance + a[a0 + 1].arc_distance + b[b0].arc_distance +
              b[b1].arc_distance);
    });
  };
  const auto try_relocate = [&](int a0, int b0, int b1) __attribute__((always_inline)) {
    return try_ranges(a0, a0, b0, b1, false, [&] {
      return measure_arc(a[a0 - 1], b[b0]) + measure_arc(b[b1 - 1], a[a0]) +
             measure_arc(b[b0 - 1], b[b1]) -
             (a[a0].arc_distance + b[b0].arc_distance + b[b1].arc_distance);
    });
  };
  const auto try_two_opt_star = [&](int a0, int b0) __attribute__((always_inline)) {
    return try_ranges(a0, end_a, b0, end_b, false, [&] {
      return measure_arc(a[a0 - 1], b[b0]) + measure_arc(b[b0 - 1], a[a0]) -
             (a[a0].arc_distance + b[b0].arc_distance);
    });
  };
  // Joins the two heads into one route, and the two tails into the other.
  const auto try_reversed_two_opt_star = [&](int a0, int b0) __attribute__((always_inline)) {
    return try_ranges(a0, end_a, 1, b0, true, [&] {
      return measure_arc(a[a0 - 1], b[b0 - 1]) + measure_arc(a[a0], b[b0]) -
             (a[a0].arc_distance + b[b0].arc_distance);
    });
  };

  if (!problem_.compatibility.can_serve(route_a.type_index(), neighbour)) {
    solution_.work += 15;
    return try_two_opt_star(i, j + 1);  // the only move that leaves `neighbour` on its route
  }
  solution_.work += kUniform ? 50 : 120;
  if (try_two_opt_star(i + 1, j) || try_two_opt_star(i, j + 1)) return true;
  if (problem_.is_reversible &&
      (try_reversed_two_opt_star(i + 1, j + 1) || try_reversed_two_opt_star(i, j))) {
    return true;
  }
  if (problem_.get_partner(neighbour) != kNoNode) return false;

  // Ranges are clamped to the route, which repeats a move but needs no branch.
  const int next = std::min(i + 1, end_a - 1);
  const int previous = std::max(i - 1, 1);
  const int pair_end = std::min(j + 2, end_b);
  const int pair_begin = std::max(j - 1, 1);
  return try_relocate(i + 1, j, j + 1) || try_relocate(i, j, j + 1) ||
         try_relocate(i + 1, j, pair_end) || try_relocate(i, pair_begin, j + 1) ||
         try_exchange(next, j, j + 1) || try_exchange(previous, j, j + 1) ||
         try_exchange(next, j, pair_end) || try_exchange(previous, pair_begin, j + 1);
}

template <class GetDistance>
bool LocalSearch::try_intra_route_moves(int node, int neighbour, GetDistance get_distance) {
  solution_.work += 20;
  const double threshold = -1e-9 * problem_.spacing;
  const int vehicle = solution_.get_vehicle(node);
  const Route& route = solution_.route(vehicle);
  const Visit* visits = &route[0];
  const int i = solution_.get_position(node);
  const int j = solution_.get_position(neighbour);
  const auto measure_arc = [&](int from, int to) {
    return get_distance(visits[from].node, visits[to].node);
  };

  const auto try_relocate = [&](int position, int begin, int end) __attribute__((always_inline)) {
    const double change =
        measure_arc(position, begin) + measure_arc(end - 1, position + 1) +
        measure_arc(begin - 1, end) -
        (visits[position + 1].arc_distance + visits[begin].arc_distance + visits[end].arc_distance);
    if (!((change < threshold) & ((position < begin - 1) | (position >= end)))) return false;
    const RouteRange range{vehicle, begin, end};
    if (!keeps_precedence(range, position)) return false;
    if (!is_move_timely(range, position, -change * route.type().distance_cost)) return false;
    solution_.move_range(range, position);
    return true;
  };
  const auto try_two_opt = [&](int begin, int end) __attribute__((always_inline)) {
    const double change = measure_arc(begin - 1, end - 1) + measure_arc(begin, end) -
                          (visits[begin].arc_distance + visits[end].arc_distance);
    if (!((change < threshold) & (end - begin > 1))) return false;
    solution_.reverse_range({vehicle, begin, end});
    return true;
  };
  const int low = std::min(i, j);
  const int high = std::max(i, j);
  return (problem_.is_reversible && (try_two_opt(low + 1, high + 1) || try_two_opt(low, high))) ||
         try_relocate(i, j, j + 1) || try_relocate(i - 1, j, j + 1) ||
         try_relocate(i, j, std::min(j + 2, route.size() + 1)) ||
         try_relocate(i - 1, std::max(j - 1, 1), j + 1);
}

bool LocalSearch::keeps_precedence(RouteRange range, int position) const {
  if (!problem_.has_shipments) return true;
  const int passed_begin = position < range.begin ? position + 1 : range.end;
  const int passed_end = position < range.begin ? range.begin : position + 1;
  for (int moved = range.begin; moved < range.end; ++moved) {
    const int partner = problem_.get_partner(solution_.route(range.vehicle)[moved].node);
    if (partner == kNoNode) continue;
    const int partner_position = solution_.get_position(partner);
    if (passed_begin <= partner_position && partner_position < passed_end) return false;
  }
  return true;
}

void LocalSearch::append_visits(RouteRange range, DurationSegment& times, int& previous) const {
  const Route& route = solution_.route(range.vehicle);
  for (int position = range.begin; position < range.end; ++position) {
    const int node = route[position].node;
    times = times.merge(problem_.travel.time(previous, node), problem_.nodes[node].to_segment());
    previous = node;
  }
}

bool LocalSearch::is_move_timely(RouteRange range, int position, double saving) {
  if (!problem_.has_time_constraints()) return true;
  const Route& route = solution_.route(range.vehicle);
  const int first = std::min(position + 1, range.begin);
  const int last = std::max(position + 1, range.end);
  const int middle = position < range.begin ? range.begin : range.end;
  const double max_warp = saving / evaluator_.time_weight + route.lateness();
  auto times = DurationSegment::from_end(route[first - 1].departure);
  int previous = route[first - 1].node;
  for (const auto& [begin, end] : {std::pair(middle, last), std::pair(first, middle)}) {
    for (int next = begin; next < end; ++next) {
      solution_.work += 3;
      append_visits({range.vehicle, next, next + 1}, times, previous);
      if (times.time_warp > max_warp) return false;
    }
  }
  const auto suffix = DurationSegment::from_latest_start(route[last].latest_start);
  return times.merge(problem_.travel.time(previous, route[last].node), suffix).time_warp <=
         max_warp;
}

// Without segments, the result has only the time warp within `source` and on the arc after it.
template <bool kHasSegments>
DurationSegment LocalSearch::splice_times(RouteRange source, RouteRange target,
                                          bool is_tail_swap) const {
  const Route& target_route = solution_.route(target.vehicle);
  int previous = target_route[target.begin - 1].node;
  DurationSegment times = kHasSegments
                              ? target_route.get_duration_prefix(target.begin - 1)
                              : DurationSegment::from_end(target_route[target.begin - 1].departure);
  const bool uses_source_suffix = is_tail_swap && source.begin < source.end;
  if (!uses_source_suffix) append_visits(source, times, previous);
  const Route& route = uses_source_suffix ? solution_.route(source.vehicle) : target_route;
  const int position = uses_source_suffix ? source.begin : target.end;
  return times.merge(problem_.travel.time(previous, route[position].node),
                     kHasSegments
                         ? route.get_duration_suffix(position)
                         : DurationSegment::from_latest_start(route[position].latest_start));
}

double LocalSearch::estimate_time_penalty(RouteRange source, RouteRange target,
                                          bool is_tail_swap) const {
  const Route& route = solution_.route(target.vehicle);
  if (problem_.has_duration_segments()) {
    const DurationSegment times = splice_times<true>(source, target, is_tail_swap);
    return evaluator_.penalise_times(times.get_lateness(route.type().max_duration),
                                     times.earliest_end);
  }
  double other_warp = route.lateness();
  if (other_warp > 0) other_warp -= splice_times<false>(target, target, is_tail_swap).time_warp;
  return evaluator_.penalise_lateness(other_warp +
                                      splice_times<false>(source, target, is_tail_swap).time_warp);
}

__attribute__((noinline)) bool LocalSearch::try_swap(double threshold, RouteRange a, RouteRange b,
                                                     bool reverses) {
  const Route& route_a = solution_.route(a.vehicle);
  const Route& route_b = solution_.route(b.vehicle);
  if (problem_.compatibility.has_restrictions() &&
      !(route_a.is_compatible(a.begin, a.end, route_b.type_index()) &&
        route_b.is_compatible(b.begin, b.end, route_a.type_index()))) {
    return false;
  }
  if (problem_.has_time_constraints() && !reverses) {
    solution_.work += 10;
    const bool is_tail_swap = a.end > route_a.size() && b.end > route_b.size();
    threshold -= estimate_time_penalty(b, a, is_tail_swap);
    if (threshold <= 0 || threshold <= estimate_time_penalty(a, b, is_tail_swap)) return false;
  }
  if (!route_a.has_whole_jobs(a.begin, a.end) || !route_b.has_whole_jobs(b.begin, b.end))
    return false;
  solution_.swap_ranges(a, b, reverses);
  return true;
}

}  // namespace ptrnet::vrp
