// Schedules of routes with breaks or with several windows per node.
//
// Fixing the window of each node and the arc of each break reduces a route to a `DurationSegment`.
// A label is one such choice for a prefix or a suffix, and only non-dominated labels are kept.
// Suffix labels are stored on the mirrored time axis, so one algorithm serves both directions.
#pragma once

#include <vector>

#include "vrp/evaluation/duration_segment.h"
#include "vrp/model/problem_data.h"

namespace ptrnet::vrp {

// A read-only view of contiguous elements.
template <class Element>
struct Span {
  const Element* first;
  const Element* last;  // exclusive

  Span(const Element* first, const Element* last) : first(first), last(last) {}
  Span(const std::vector<Element>& elements)
      : Span(elements.data(), elements.data() + elements.size()) {}

  const Element* begin() const { return first; }
  const Element* end() const { return last; }
  int size() const { return static_cast<int>(last - first); }
  const Element& operator[](int index) const { return first[index]; }
};

// The segments of a route's start and end, without breaks.
inline DurationSegment make_start_segment(const VehicleType& type) {
  return DurationSegment::from_service(type.earliest_start, type.latest_start, type.start_service);
}
inline DurationSegment make_end_segment(const VehicleType& type) {
  return DurationSegment::from_service(type.earliest_start, type.latest_finish, 0);
}

struct ScheduleLabel {
  DurationSegment segment;
  int16_t break_count;
  int16_t parent;  // the index of the label that this one extends
  int window;      // the index of the window used at the label's node
};

using ScheduleLabels = std::vector<ScheduleLabel>;

// The best schedule of a whole route, by lateness and then by finish.
struct RouteTimes {
  double lateness = INFINITY;
  double finish = INFINITY;
  int prefix_label = 0;
  int suffix_label = 0;
};

class Scheduler {
 public:
  // Label sets are truncated to `max_labels`, which can only overestimate the lateness. They stay
  // small anyway unless `type` has a `max_duration`.
  Scheduler(const VehicleType& type, int max_labels) : type_(type), max_labels_(max_labels) {}

  // Return a label for each feasible number of breaks before the departure or after the finish.
  ScheduleLabels make_start_labels() const;
  ScheduleLabels make_end_labels() const;

  // Set `result` to the labels after adding a node, given as one segment per window.
  void extend_prefix(Span<ScheduleLabel> labels, double travel_time, Span<DurationSegment> windows,
                     ScheduleLabels& result) const;
  void extend_suffix(Span<ScheduleLabel> labels, double travel_time, Span<DurationSegment> windows,
                     ScheduleLabels& result) const;

  // Joins a prefix and a suffix by an arc, on which the vehicle takes the remaining breaks.
  RouteTimes join_labels(Span<ScheduleLabel> prefix, double travel_time,
                         Span<ScheduleLabel> suffix) const;

  // Returns whether every completion of `b` is at least as good with `a`.
  bool is_dominant(const ScheduleLabel& a, const ScheduleLabel& b) const {
    if (a.break_count < b.break_count || a.segment.earliest_end > b.segment.earliest_end) {
      return false;
    }
    return type_.max_duration == INFINITY ||
           (a.segment.duration_without_wait <= b.segment.duration_without_wait &&
            a.segment.latest_start >= b.segment.latest_start);
  }

 private:
  template <bool kMirrored>
  DurationSegment get_break(int index) const;
  template <bool kMirrored>
  void extend_labels(Span<ScheduleLabel> labels, double travel_time, Span<DurationSegment> windows,
                     ScheduleLabels& result) const;
  void add_label(const ScheduleLabel& label, double& min_lateness, ScheduleLabels& labels) const;
  void drop_longest_label(ScheduleLabels& labels) const;
  int get_break_count() const { return static_cast<int>(type_.breaks.size()); }

  const VehicleType& type_;
  int max_labels_;
};

}  // namespace ptrnet::vrp
