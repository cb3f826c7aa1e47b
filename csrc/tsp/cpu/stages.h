// The stages of one search, and the division of the budget among them.
#pragma once

#include "common/budget.h"
#include "tsp/cpu/tour_constraints.h"

namespace ptrnet::tsp {

struct StageOptions {
  uint64_t seed;
  int thread_count = 1;
  bool require_feasible = false;    // exceed the work limit to remove forbidden legs
  bool stop_when_feasible = false;  // stop at the first tour with no forbidden leg

  // Search a matrix with a wide range of entries in clamped form, with extra work if it is small.
  bool may_clamp = false;

  // The schedule of `solve_batch`, for searches of microseconds to milliseconds: one pruned descent
  // that ignores the work limit, then kicks up to a work limit about a tenth of the default.
  bool is_low_latency = false;
};

struct SearchResult {
  Order best;
  Order initial;               // the tour from which the search started
  bool is_infeasible = false;  // proved: every tour has a missing arc
};

// Improves `initial`, or a greedy-edge tour if `initial` is empty, until `budget` is exhausted.
SearchResult run_search(const Metric& metric, const TourConstraints& constraints,
                        const Order& initial, const StageOptions& options, Budget& budget);

}  // namespace ptrnet::tsp
