// The time summary of consecutive visits, after Vidal and others (2013). Two segments merge in
// constant time, and all time-window propagation in the search goes through `merge`.
//
// A segment that starts at t <= latest_start ends at max(t + duration_without_wait, earliest_end).
// A visit that would be late starts at its latest time, and the difference is counted as time warp.
#pragma once

#include "common/packed_keys.h"

namespace ptrnet::vrp {

// Two SIMD lanes, which every supported processor has.
using Double2 = double __attribute__((vector_size(16)));

using ptrnet::max_value;
using ptrnet::min_value;
PTRNET_INLINE Double2 min_value(Double2 a, Double2 b) { return a < b ? a : b; }
PTRNET_INLINE Double2 max_value(Double2 a, Double2 b) { return a > b ? a : b; }
PTRNET_INLINE Double2 broadcast(double value) { return Double2{value, value}; }

// `Time` is double or `Double2`. The methods are inlined, so unused fields cost nothing.
template <class Time>
struct BasicDurationSegment {
  Time duration_without_wait;
  Time earliest_end;
  Time latest_start;
  Time time_warp;

  // Negative zero, because the compiler may drop only that from a sum.
  static constexpr Time kNoWarp = -Time{};

  // Returns the segment of one service that must start between `earliest` and `latest`.
  PTRNET_INLINE static BasicDurationSegment from_service(Time earliest, Time latest, Time service) {
    return {service, earliest + service, latest, kNoWarp};
  }

  // Returns a prefix of which only the end is known. Merging keeps its end and time warp exact.
  PTRNET_INLINE static BasicDurationSegment from_end(Time end) {
    return {Time{}, end, end, kNoWarp};
  }

  // Returns a suffix of which only the latest start is known. Merging keeps it exact.
  PTRNET_INLINE static BasicDurationSegment from_latest_start(Time latest) {
    return {Time{}, Time{}, latest, kNoWarp};
  }

  // Returns this segment, then `travel_time`, then `next`.
  PTRNET_INLINE BasicDurationSegment merge(Time travel_time,
                                           const BasicDurationSegment& next) const {
    const Time arrival = earliest_end + travel_time;
    const Time added_warp = max_value(arrival - next.latest_start, Time{});
    const Time next_start = min_value(arrival, next.latest_start);
    const Time latest_end = max_value(next.latest_start - travel_time, earliest_end);
    return {duration_without_wait + (travel_time - added_warp) + next.duration_without_wait,
            max_value(next_start + next.duration_without_wait, next.earliest_end),
            min_value(latest_end - duration_without_wait, latest_start),
            time_warp + next.time_warp + added_warp};
  }

  // Returns the minimum duration over all start times.
  PTRNET_INLINE Time get_duration() const {
    return max_value(duration_without_wait, earliest_end - latest_start);
  }

  // Returns the time warp plus the excess over `max_duration`: 0 if the segment is feasible.
  PTRNET_INLINE Time get_lateness(Time max_duration) const {
    return time_warp + max_value(get_duration() - max_duration, Time{});
  }

  // Returns the segment on a negated time axis, on which segments merge in reverse order.
  PTRNET_INLINE BasicDurationSegment mirror_time() const {
    return {duration_without_wait, -latest_start, -earliest_end, time_warp};
  }
};

using DurationSegment = BasicDurationSegment<double>;

}  // namespace ptrnet::vrp
