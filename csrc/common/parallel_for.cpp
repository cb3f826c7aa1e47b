#include "common/parallel_for.h"

#include <omp.h>

#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>

namespace ptrnet {
namespace {

constexpr double kPollSeconds = 0.05;

struct Cancelled {};

class TaskQueue {
 public:
  TaskQueue(int64_t count, const Poll& poll) : count_(count), poll_(poll) {}

  void run_worker(bool is_caller, const std::function<void(int64_t, const Poll&)>& task) {
    int64_t reported_ticks = 0;  // of the current task
    const Poll task_poll = [&](double progress) {
      const int64_t ticks = static_cast<int64_t>(progress * kTicksPerTask);
      completed_ticks_ += ticks - std::exchange(reported_ticks, ticks);
      if (has_failed_) throw Cancelled();
      if (is_caller) report_progress();
    };
    try {
      for (int64_t index; (index = next_index_++) < count_; reported_ticks = 0) {
        task(index, task_poll);
        task_poll(1);
        if (++finished_count_ == count_) wake_caller();
      }
      while (is_caller && !wait_for_workers()) report_progress();
    } catch (...) {
      if (!has_failed_.exchange(true)) error_ = std::current_exception();
      wake_caller();
    }
  }

  void rethrow_error() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  static constexpr int64_t kTicksPerTask = 1024;

  void report_progress() {
    if (const double now = read_steady_clock(); now > next_report_time_) {
      next_report_time_ = now + kPollSeconds / 2;
      poll_(static_cast<double>(completed_ticks_) / (count_ * kTicksPerTask));
    }
  }

  void wake_caller() {
    const std::lock_guard lock(mutex_);
    done_condition_.notify_one();
  }

  bool wait_for_workers() {
    std::unique_lock lock(mutex_);
    return done_condition_.wait_for(lock, std::chrono::duration<double>(kPollSeconds),
                                    [&] { return finished_count_ == count_ || has_failed_; });
  }

  const int64_t count_;
  const Poll& poll_;
  double next_report_time_ = read_steady_clock() + kPollSeconds / 2;
  std::atomic<int64_t> next_index_{0};
  std::atomic<int64_t> finished_count_{0};
  std::atomic<int64_t> completed_ticks_{0};
  std::atomic<bool> has_failed_{false};
  std::exception_ptr error_;
  std::mutex mutex_;
  std::condition_variable done_condition_;
};

}  // namespace

void cancellable_parallel_for(int64_t count, int thread_count, const Poll& poll,
                              const std::function<void(int64_t, const Poll&)>& task) {
  if (count == 1) return task(0, poll);
  TaskQueue queue(count, poll);
#pragma omp parallel num_threads(thread_count)
  queue.run_worker(omp_get_thread_num() == 0, task);
  queue.rethrow_error();
}

}  // namespace ptrnet
