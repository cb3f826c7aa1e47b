// A parallel for over long tasks, with progress reports and cancellation.
#pragma once

#include <cstdint>
#include <functional>

#include "common/budget.h"

namespace ptrnet {

// Runs task(index, task_poll) for each index below `count`. Each task passes `task_poll` to its
// `Budget`. `poll` receives the overall progress, on the calling thread only. If `poll` or a task
// throws, the other tasks stop at their next poll and the exception propagates to the caller.
void cancellable_parallel_for(int64_t count, int thread_count, const Poll& poll,
                              const std::function<void(int64_t, const Poll&)>& task);

}  // namespace ptrnet
