// Relocate, swap, 2-opt and 2-opt* moves that make a client adjacent to one of its neighbours.
// Nearly all are rejected after a few additions, so hundreds cost as much as one ruin and recreate.
#pragma once

#include "vrp/evaluation/cost_evaluator.h"
#include "vrp/solution/solution.h"

namespace ptrnet::vrp {

class LocalSearch {
 public:
  LocalSearch(const Problem& problem, Solution& solution, const CostEvaluator& evaluator);

  // Applies to a committed solution the first move around `node` whose estimated cost is below
  // `threshold`, if there is one. The move keeps shipments and compatibility intact, but the
  // estimate relaxes other constraints, so the caller must evaluate the edited routes.
  bool apply_first_move(int node, double threshold);

 private:
  // With `kUniform`, all routes have the same start and end, and cost their distance.
  template <bool kUniform, class GetDistance>
  bool try_inter_route_moves(int node, int neighbour, double threshold, GetDistance get_distance);
  template <class GetDistance>
  bool try_intra_route_moves(int node, int neighbour, GetDistance get_distance);

  // Returns whether `Solution::move_range` keeps each pickup before its delivery.
  bool keeps_precedence(RouteRange range, int position) const;

  // Returns whether `Solution::move_range` adds less time penalty than `saving`.
  bool is_move_timely(RouteRange range, int position, double saving);

  // Swaps the ranges if that is allowed and the routes' time penalties are then below `threshold`.
  bool try_swap(double threshold, RouteRange a, RouteRange b, bool reverses);

  // Returns the time penalty of the route of `target` after `source` replaces it. If
  // `is_tail_swap`, runs in O(1) from the suffix data of `source`.
  double estimate_time_penalty(RouteRange source, RouteRange target, bool is_tail_swap) const;
  template <bool kHasSegments>
  DurationSegment splice_times(RouteRange source, RouteRange target, bool is_tail_swap) const;

  // Merges the visits of `range` into `times`, which ends at the node `previous`, and updates that.
  PTRNET_INLINE void append_visits(RouteRange range, DurationSegment& times, int& previous) const;

  const Problem& problem_;
  Solution& solution_;
  const CostEvaluator& evaluator_;
  bool has_uniform_routes_;
};

}  // namespace ptrnet::vrp
