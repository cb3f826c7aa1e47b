// Threads come from OpenMP, so that the kernels share torch's pool instead of competing with it.
#pragma once

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstdint>

namespace ptrnet {

// Runs task(index, worker) for each index below `count`, with worker < min(count, thread_count).
// `task` must not throw.
template <class Task>
void parallel_for(int64_t count, int thread_count, Task task) {
  if (count < 2 || thread_count < 2) {
    for (int64_t index = 0; index < count; ++index) task(index, 0);
    return;
  }
  // Always start the whole team: libgomp terminates the threads that a smaller team omits.
  std::atomic<int64_t> next_index{0};
#pragma omp parallel num_threads(thread_count)
  if (const int worker = omp_get_thread_num(); worker < count) {
    for (int64_t index; (index = next_index++) < count;) task(index, worker);
  }
}

// Runs task(stage, index, worker) for each index below `count`, with a barrier after each stage, on
// up to `worker_count` threads of a team of `thread_count`. A worker gets the same indices in every
// stage, for cache locality.
template <class Task>
void staged_parallel_for(int stage_count, int64_t count, int worker_count, int thread_count,
                         Task task) {
  if (worker_count < 2) {
    for (int64_t i = 0; i < stage_count * count; ++i)
      task(static_cast<int>(i / count), i % count, 0);
    return;
  }
#pragma omp parallel num_threads(thread_count)
  {
    const int worker = omp_get_thread_num();
    const int active_count = std::min(worker_count, omp_get_num_threads());
    const int64_t end = worker < active_count ? count * (worker + 1) / active_count : 0;
    for (int stage = 0; stage < stage_count; ++stage) {
      for (int64_t index = count * worker / active_count; index < end; ++index)
        task(stage, index, worker);
#pragma omp barrier
    }
  }
}

// A forked child has none of the pool's threads and would deadlock waiting for them. Releasing the
// pool before each fork lets the parent and the child each start a new one on demand.
inline void make_threads_fork_safe() {
  pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
}

}  // namespace ptrnet
