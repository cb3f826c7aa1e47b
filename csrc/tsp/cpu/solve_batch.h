#pragma once

#include "common/budget.h"
#include "tsp/batch_params.h"

namespace ptrnet::tsp {

// Solves each instance of `params` on one of `thread_count` threads. A result depends only on its
// own instance, `effort` and `seed`. `poll` is called on the calling thread, and may throw to
// cancel the batch.
void solve_batch(const BatchParams& params, int thread_count, const Poll& poll);

}  // namespace ptrnet::tsp
