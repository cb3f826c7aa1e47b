// The search for large instances. Each round splits the routes into groups of adjacent ones, and
// anneals each group as a subproblem. Its arcs fit in a cached table, its temperature and penalty
// weights suit its region, and the groups can be solved in parallel.
#pragma once

#include "common/random.h"
#include "vrp/search/annealer.h"

namespace ptrnet::vrp {

// Returns whether `improve_by_decomposition` supports the problem, and is expected to beat a search
// of the whole. `routes` must serve every job.
bool should_decompose(const Problem& problem, const Routes& routes, double search_seconds,
                      int thread_count);

// Returns routes that cost no more than `routes`. More than one thread needs a `budget` that has no
// work limit.
Routes improve_by_decomposition(const Problem& problem, Routes routes, AnnealingSchedule schedule,
                                double search_seconds, int thread_count, Budget& budget,
                                Random& random);

}  // namespace ptrnet::vrp
