// The cheapest position for one node in a route with at most one window per node, no duration
// limit and no pickups.
//
// Most of a simple search's time is spent here, and a mispredicted branch costs as much as ten
// positions. So two positions are evaluated at a time without a branch: each cost carries its
// position in its lowest bits, and the minimum is kept.
#pragma once

#include "vrp/solution/route.h"

namespace ptrnet::vrp {

// The cost of an infeasible position. It is finite, so that it can carry an index.
constexpr double kInfeasibleCost = 0x1p1020;

// The arcs after the positions from `first` to `last`: at least two, unless the route is empty.
struct PositionRange {
  int first;
  int last;
};

// Returns how many of `count` visits, at least one, pass `test`. Those that pass come first.
template <class Test>
PTRNET_INLINE int count_passing_visits(const Visit* visits, int count, Test test) {
  int low = 0;
  for (; count > 1; count -= count / 2) low += count / 2 & -test(visits[low + count / 2 - 1]);
  return low + test(visits[low]);
}

// Outside the result, `node` or the visit after it would be late even without travel time.
PTRNET_INLINE PositionRange find_timely_positions(const Route& route, const Node& node) {
  const int size = route.size();
  const double earliest_end = node.earliest + node.service;
  const int first = count_passing_visits(
      &route[1], size, [&](const Visit& next) { return next.latest_start < earliest_end; });
  const int last = count_passing_visits(
      &route[1], size, [&](const Visit& previous) { return previous.departure <= node.latest; });
  const int low = std::min({first, last, size - 1});
  return {low, std::max({first, last, low + 1})};
}

// Returns the minimum of compute_costs(visit, next visit), with the position packed into it.
template <class ComputeCosts>
PTRNET_INLINE double find_min_packed_cost(const Route& route, PositionRange range,
                                          ComputeCosts compute_costs) {
  using Int2 = int64_t __attribute__((vector_size(16)));
  const auto pack_positions = [](Double2 costs, Int2 positions) {
    return Double2((Int2(costs) & ~kPackedIndexMask) | positions);
  };
  if (route.empty()) return pack_positions(compute_costs(&route[0], &route[0]), Int2{})[0];
  Double2 min_costs = broadcast(kInfeasibleCost);
  for (int64_t next = range.first; next <= range.last; next += 2) {
    const int64_t position = std::min<int64_t>(next, range.last - 1);  // the last pair may overlap
    const Visit* visit = &route[0] + position;
    min_costs = min_value(min_costs,
                          pack_positions(compute_costs(visit, visit + 1), Int2{0, 1} + position));
  }
  return std::min(min_costs[0], min_costs[1]);
}

template <class Reader>
PTRNET_INLINE Double2 compute_detours(const Reader& arcs, const Visit* a, const Visit* b) {
  return Double2{arcs.get_distance_from(a[0]), arcs.get_distance_from(b[0])} +
         Double2{arcs.get_distance_to(a[1]), arcs.get_distance_to(b[1])} -
         Double2{a[1].arc_distance, b[1].arc_distance};
}

template <class Reader>
PTRNET_INLINE double scan_detours(const Route& route, PositionRange range, const Reader& arcs) {
  return find_min_packed_cost(
      route, range, [&](const Visit* a, const Visit* b) { return compute_detours(arcs, a, b); });
}

// The cost of a position is its detour plus `time_weight` times the time warp that it adds.
template <class Reader>
PTRNET_INLINE double scan_detours_with_windows(const Route& route, PositionRange range,
                                               const Node& node, double time_weight,
                                               const Reader& arcs) {
  using Segment2 = BasicDurationSegment<Double2>;
  using Int2 = int64_t __attribute__((vector_size(16)));
  const auto service = Segment2::from_service(broadcast(node.earliest), broadcast(node.latest),
                                              broadcast(node.service));
  return find_min_packed_cost(route, range, [&](const Visit* a, const Visit* b) {
    const Double2 departure = {a->departure, b->departure};
    const Double2 old_arrival =
        departure + Double2{arcs.get_travel_time(a[1]), arcs.get_travel_time(b[1])};
    // Time warp that the next visit already has is not counted.
    const Double2 latest = max_value(old_arrival, Double2{a[1].latest_start, b[1].latest_start});
    const Double2 time_warp =
        Segment2::from_end(departure)
            .merge(Double2{arcs.get_time_from(*a), arcs.get_time_from(*b)}, service)
            .merge(Double2{arcs.get_time_to(a[1]), arcs.get_time_to(b[1])},
                   Segment2::from_latest_start(latest))
            .time_warp;
    const Double2 penalty = min_value(time_weight * time_warp, broadcast(kInfeasibleCost));
    return compute_detours(arcs, a, b) + Double2((time_warp > 0) & Int2(penalty));
  });
}

}  // namespace ptrnet::vrp
