#pragma once

#include "common/random.h"
#include "vrp/search/route_pool.h"

namespace ptrnet::vrp {

// Returns `routes`, with routes of `pool` wherever they serve the same clients at a lower cost. The
// pool must have estimated duals. The work is about `max_work` at most.
Routes recombine_routes(const Problem& problem, const RoutePool& pool, Routes routes,
                        int64_t max_work, Budget& budget, Random& random);

}  // namespace ptrnet::vrp
