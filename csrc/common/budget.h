#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <functional>
#include <utility>

namespace ptrnet {

// Called periodically with the job's progress, from 0 to 1. It may throw to cancel the job.
using Poll = std::function<void(double)>;

// Returns the seconds since an arbitrary epoch.
using Clock = std::function<double()>;

inline double read_steady_clock() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// The time limit and the work limit of a solve. Checking them also calls the `Poll`.
class Budget {
 public:
  // The search ends when either limit is reached; both `seconds` and `effort` may be infinite.
  // `effort` multiplies the argument of `limit_work`. Without a time limit, results are
  // deterministic.
  Budget(double seconds, double effort, Poll poll, Clock clock = read_steady_clock)
      : effort(effort), time_limit_(seconds), poll_(std::move(poll)), clock_(std::move(clock)) {}

  const double effort;

  // Returns the seconds until the deadline. Calls the `Poll` at most once per `kPollSeconds`.
  double poll_remaining_seconds() {
    elapsed_seconds_ = clock_() - start_time_;
    if (elapsed_seconds_ > next_poll_seconds_) {
      next_poll_seconds_ = elapsed_seconds_ + kPollSeconds;
      poll_(progress());
    }
    return time_limit_ - elapsed_seconds_;
  }

  // Moves the deadline `seconds` earlier, to leave time for post-processing.
  void reserve(double seconds) { time_limit_ -= seconds; }

  // Allows at most `effort * default_units` further units of work.
  void limit_work(int64_t default_units) {
    max_work_ = static_cast<int64_t>(std::min<double>(work_ + effort * default_units, max_work_));
  }

  // A unit of work is one move evaluation, some tens of nanoseconds.
  void add_work(int64_t units) { work_ += units; }

  // Adds one unit of work and checks both limits; cheap enough for inner loops. Once true, it stays
  // true.
  bool is_exhausted() {
    if (++work_ >= next_clock_read_) {
      next_clock_read_ = work_ + kWorkPerClockRead;
      if (poll_remaining_seconds() <= 0) max_work_ = 0;
    }
    return work_ >= max_work_;
  }

  // Returns the larger of the used fractions of the two limits. Does not read the clock.
  double progress() const {
    if (work_ >= max_work_ || elapsed_seconds_ >= time_limit_) return 1;
    return std::max(static_cast<double>(work_) / max_work_, elapsed_seconds_ / time_limit_);
  }

  // Returns min(seconds to the deadline, remaining work units x `kSecondsPerWork`). Deterministic
  // when the work limit binds.
  double get_planning_seconds() {
    return std::min(poll_remaining_seconds(),
                    kSecondsPerWork * static_cast<double>(max_work_ - work_));
  }

  // Runs stage(sub_budget), where `sub_budget` has `fraction` of the remaining time and work, and
  // at most `max_units` of work. The work that the stage does is added to this budget.
  template <class Stage>
  void run_with_sub_budget(double fraction, Stage stage, double max_units = kUnlimitedWork) {
    Budget sub_budget = with_poll([this](double) { poll_remaining_seconds(); });
    const double seconds = std::max(poll_remaining_seconds(), 0.0);
    sub_budget.time_limit_ = elapsed_seconds_ + fraction * seconds;
    sub_budget.max_work_ =
        work_ + static_cast<int64_t>(std::min(fraction * (max_work_ - work_), max_units));
    stage(sub_budget);
    work_ = sub_budget.work_;
    next_clock_read_ = 0;
  }

  // Returns a copy with the same limits and another `Poll`, such as for a worker thread.
  Budget with_poll(Poll poll) const {
    Budget copy = *this;
    copy.poll_ = std::move(poll);
    return copy;
  }

  // Returns a new budget with effort 1, no time limit and the same `Poll`.
  Budget without_deadline() const { return {INFINITY, 1, poll_, clock_}; }

  bool has_deadline() const { return time_limit_ < INFINITY; }

  int64_t work() const { return work_; }

 private:
  static constexpr double kSecondsPerWork = 20e-9;
  static constexpr double kPollSeconds = 0.05;
  static constexpr double kUnlimitedWork = 0x1p62;
  static constexpr int64_t kWorkPerClockRead = 128;

  double time_limit_;
  Poll poll_;
  Clock clock_;
  double start_time_ = clock_();
  double elapsed_seconds_ = 0;
  double next_poll_seconds_ = kPollSeconds;
  int64_t work_ = 0;
  int64_t max_work_ = kUnlimitedWork;
  int64_t next_clock_read_ = 0;
};

}  // namespace ptrnet
