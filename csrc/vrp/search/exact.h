#pragma once

#include <optional>

#include "vrp/model/problem.h"

namespace ptrnet::vrp {

// Returns optimal routes by dynamic programming over the subsets of `Problem::clients`, or nothing
// if that takes more than `max_work` nanoseconds, by an estimate that needs no clock. Ten clients
// and one type take a few milliseconds, and each further client triples the time.
std::optional<Routes> find_optimal_routes(const Problem& problem, int64_t max_work);

}  // namespace ptrnet::vrp
