#pragma once

#include <optional>

#include "common/budget.h"
#include "tsp/cpu/tour_constraints.h"

namespace ptrnet::tsp {

struct SolveRequest {
  TourConstraints constraints;

  // The initial tour, instead of the greedy-edge tour. At most one of these is set.
  std::optional<Order> partial_tour = {};  // may omit cities; the result keeps its direction
  std::optional<Order> closed_tour = {};   // a permutation of all cities

  uint64_t seed = 0;
  int thread_count = 1;         // used only if time is the only limit
  bool is_low_latency = false;  // see `StageOptions`
};

struct Solution {
  Order tour;
  Vector<double> legs;  // infinite for a missing arc that the search could not avoid
  double length;
  double initial_length;       // of the tour from which the search started
  bool is_infeasible = false;  // proved: every tour has a missing arc
};

// Requires metric.size < 2^20.
Solution solve(const Metric& metric, const SolveRequest& request, Budget& budget);

}  // namespace ptrnet::tsp
