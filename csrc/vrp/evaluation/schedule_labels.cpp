#include "vrp/evaluation/schedule_labels.h"

namespace ptrnet::vrp {
namespace {

// Returns `before`, followed by an arc that contains the merged `breaks`. Breaks may interrupt
// travel, so the travel time adds to their duration but does not move their bounds.
DurationSegment merge_arc(const DurationSegment& before, DurationSegment breaks,
                          double travel_time) {
  breaks.duration_without_wait += travel_time;
  return before.merge(0, breaks);
}

}  // namespace

template <bool kMirrored>
DurationSegment Scheduler::get_break(int index) const {
  const auto& [window, duration] = type_.breaks[kMirrored ? get_break_count() - 1 - index : index];
  const auto segment = DurationSegment::from_service(window.earliest, window.latest, duration);
  return kMirrored ? segment.mirror_time() : segment;
}

ScheduleLabels Scheduler::make_start_labels() const {
  ScheduleLabels labels;
  auto breaks = DurationSegment::from_end(type_.earliest_start);
  for (int16_t count = 0;; ++count) {
    if (breaks.earliest_end <= type_.latest_start) {
      const auto start = DurationSegment::from_service(breaks.earliest_end, type_.latest_start,
                                                       type_.start_service);
      labels.push_back({start, count, 0, 0});
    }
    if (count == get_break_count()) break;
    breaks = breaks.merge(0, get_break<false>(count));
  }
  return breaks.time_warp > 0 ? ScheduleLabels{} : labels;
}

ScheduleLabels Scheduler::make_end_labels() const {
  ScheduleLabels labels;
  auto breaks = DurationSegment::from_end(-INFINITY);
  for (int16_t count = 0;; ++count) {
    const double latest_finish = std::min(type_.latest_finish, -breaks.earliest_end);
    const auto end = DurationSegment::from_service(type_.earliest_start, latest_finish, 0);
    labels.push_back({end.mirror_time(), count, 0, 0});
    if (count == get_break_count()) return labels;
    breaks = breaks.merge(0, get_break<true>(count));
  }
}

void Scheduler::extend_prefix(Span<ScheduleLabel> labels, double travel_time,
                              Span<DurationSegment> windows, ScheduleLabels& result) const {
  extend_labels<false>(labels, travel_time, windows, result);
}

void Scheduler::extend_suffix(Span<ScheduleLabel> labels, double travel_time,
                              Span<DurationSegment> windows, ScheduleLabels& result) const {
  extend_labels<true>(labels, travel_time, windows, result);
}

template <bool kMirrored>
void Scheduler::extend_labels(Span<ScheduleLabel> labels, double travel_time,
                              Span<DurationSegment> windows, ScheduleLabels& result) const {
  const bool limits_duration = type_.max_duration < INFINITY;
  double min_lateness = INFINITY;
  result.clear();
  for (int16_t parent = 0; parent < labels.size(); ++parent) {
    DurationSegment before = labels[parent].segment;
    DurationSegment breaks{};
    double remaining_travel = travel_time;
    for (int16_t count = labels[parent].break_count;; ++count) {
      const bool is_last = count == get_break_count();
      const DurationSegment next_break =
          is_last ? DurationSegment::from_latest_start(INFINITY) : get_break<kMirrored>(count);
      double earliest_end = INFINITY;
      for (int rank = 0; rank < windows.size(); ++rank) {
        const int window = kMirrored ? windows.size() - 1 - rank : rank;
        const DurationSegment segment = before.merge(
            remaining_travel, kMirrored ? windows[window].mirror_time() : windows[window]);
        if (segment.earliest_end > next_break.latest_start) break;
        add_label({segment, count, parent, window}, min_lateness, result);
        if (segment.time_warp > before.time_warp) continue;
        earliest_end = std::min(earliest_end, segment.earliest_end);
        if (!limits_duration || segment.get_duration() > type_.max_duration) break;
      }
      // A break that cannot start before the service ends gains nothing on this arc.
      const double earliest_break = next_break.earliest_end - next_break.duration_without_wait;
      if (is_last || (!limits_duration && earliest_end <= earliest_break)) break;
      breaks = count == labels[parent].break_count ? next_break : breaks.merge(0, next_break);
      before = merge_arc(labels[parent].segment, breaks, travel_time);
      remaining_travel = 0;
    }
  }
}

// Only labels of minimum lateness are kept, which is exact if that minimum is 0.
void Scheduler::add_label(const ScheduleLabel& label, double& min_lateness,
                          ScheduleLabels& labels) const {
  const double lateness = label.segment.get_lateness(type_.max_duration);
  if (lateness > min_lateness) return;
  if (lateness < min_lateness) labels.clear();
  min_lateness = lateness;
  size_t kept_count = 0;
  for (const ScheduleLabel& other : labels) {
    if (is_dominant(other, label)) return;  // by transitivity, nothing was dropped before
    if (!is_dominant(label, other)) labels[kept_count++] = other;
  }
  labels.erase(labels.begin() + kept_count, labels.end());
  labels.push_back(label);
  if (static_cast<int>(labels.size()) > max_labels_) drop_longest_label(labels);
}

// The earliest label of each break count is never dropped, so windows are still met if they can be.
void Scheduler::drop_longest_label(ScheduleLabels& labels) const {
  const ScheduleLabel* earliest[kMaxBreaks + 1] = {};
  for (const ScheduleLabel& label : labels) {
    const ScheduleLabel*& best = earliest[label.break_count];
    if (!best || label.segment.earliest_end < best->segment.earliest_end) best = &label;
  }
  ScheduleLabel* longest = nullptr;
  for (ScheduleLabel& label : labels) {
    if (earliest[label.break_count] == &label) continue;
    if (!longest || label.segment.get_duration() > longest->segment.get_duration()) {
      longest = &label;
    }
  }
  if (!longest) return;
  *longest = labels.back();
  labels.pop_back();
}

RouteTimes Scheduler::join_labels(Span<ScheduleLabel> prefix, double travel_time,
                                  Span<ScheduleLabel> suffix) const {
  RouteTimes best;
  for (int i = 0; i < prefix.size(); ++i) {
    for (int j = 0; j < suffix.size(); ++j) {
      // If both labels contain a break, the schedule stays feasible without the second copy.
      const int first_break = prefix[i].break_count;
      const int end_break = get_break_count() - suffix[j].break_count;
      const DurationSegment after = suffix[j].segment.mirror_time();
      DurationSegment route;
      if (first_break < end_break) {
        DurationSegment breaks = get_break<false>(first_break);
        for (int index = first_break + 1; index < end_break; ++index) {
          breaks = breaks.merge(0, get_break<false>(index));
        }
        route = merge_arc(prefix[i].segment, breaks, travel_time).merge(0, after);
      } else {
        route = prefix[i].segment.merge(travel_time, after);
      }
      const double lateness = route.get_lateness(type_.max_duration);
      if (std::pair(lateness, route.earliest_end) < std::pair(best.lateness, best.finish)) {
        best = {lateness, route.earliest_end, i, j};
      }
    }
  }
  return best;
}

}  // namespace ptrnet::vrp
