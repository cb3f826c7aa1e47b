// The heuristic search as a whole. A short budget goes into one annealing run. A long one goes into
// many, since a run cannot leave the route structure in which it freezes: a small population of
// their solutions is recombined by crossover, and their routes by set partitioning.
#pragma once

#include "vrp/model/problem.h"

namespace ptrnet::vrp {

// `search_seconds` is the approximate length of `budget`. It must not come from the clock if the
// work limit binds. Throws `std::invalid_argument` if no feasible solution is found, which only a
// started vehicle can cause.
Routes search_routes(const Problem& problem, double search_seconds, Budget& budget, uint64_t seed,
                     int thread_count);

}  // namespace ptrnet::vrp
