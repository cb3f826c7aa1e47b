#pragma once

#include "vrp/model/problem.h"

namespace ptrnet::vrp {

// Returns routes for `clients` by Clarke and Wright's savings, assigned to compatible vehicles. The
// problem must have no shipments. Routes beyond the fleet are dropped, and the others may still
// need repair: breaks, gaps between windows and forbidden arcs are ignored.
Routes build_savings_routes(const Problem& problem, const std::vector<int>& clients,
                            Budget& budget);

}  // namespace ptrnet::vrp
