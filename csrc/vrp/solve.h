#pragma once

#include "common/budget.h"
#include "vrp/model/problem_data.h"

namespace ptrnet::vrp {

// Returns verified routes. The first solution is always completed, whatever the budget.
// Several threads are used only for a large instance, and if `budget` has no work limit.
Result solve(const ProblemData& data, Budget& budget, uint64_t seed, int thread_count);

}  // namespace ptrnet::vrp
