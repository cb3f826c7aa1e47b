#pragma once

#include "vrp/model/problem.h"

namespace ptrnet::vrp {

// Returns feasible routes for some of `clients`, built in order of time: the vehicle that is free
// first appends the client whose service can start first (Solomon's time-oriented nearest
// neighbour). The problem must have no shipments.
Routes build_time_sweep_routes(const Problem& problem, const std::vector<int>& clients,
                               Budget& budget);

}  // namespace ptrnet::vrp
