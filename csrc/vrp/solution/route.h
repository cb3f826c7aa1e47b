// One vehicle's visits, with the prefix and suffix data that evaluate an edit in constant time.
#pragma once

#include <utility>
#include <vector>

#include "vrp/model/problem.h"

namespace ptrnet::vrp {

// `distance` and `load` are valid after `Route::recompute_totals`.
struct Visit {
  int node;
  int column;           // of `node` in the travel tables
  double arc_distance;  // from the previous visit
  double travel_time;   // from the previous visit
  double departure;     // the earliest end of service
  double latest_start;  // the latest start of service that adds no time warp to later visits
  double distance;      // cumulative
  double load;          // cumulative `Node::demand`
};

// The label sets of successive prefixes or suffixes.
class LabelSets {
 public:
  Span<ScheduleLabel> operator[](int index) const {
    return {labels_.data() + offsets_[index], labels_.data() + offsets_[index + 1]};
  }
  int label_count() const { return static_cast<int>(labels_.size()); }

  void push_back(Span<ScheduleLabel> labels) {
    if (offsets_.empty()) offsets_.push_back(0);
    for (const ScheduleLabel& label : labels) labels_.push_back(label);
    offsets_.push_back(label_count());
  }

  // Keeps the first `count` sets.
  void truncate(int count) {
    offsets_.resize(count + 1);
    labels_.resize(offsets_.back());
  }

 private:
  ScheduleLabels labels_;
  std::vector<int> offsets_;
};

// Position 0 is the start, 1 to size() are the clients, and size() + 1 is the end.
class Route {
 public:
  Route(const Problem& problem, int vehicle);

  // Equivalent to assignment, but skips the arrays that the problem does not use.
  void copy_from(const Route& other);

  int size() const { return static_cast<int>(visits_.size()) - 2; }
  bool empty() const { return visits_.size() == 2; }
  bool is_slice() const { return is_slice_; }
  bool is_idle() const { return empty() && !type_->is_started && !is_slice_; }
  const Visit& operator[](int position) const { return visits_[position]; }
  const VehicleType& type() const { return *type_; }
  int type_index() const { return type_index_; }

  // `node` must be on the route. Takes linear time.
  int find_position(int node) const {
    int position = 1;
    while (visits_[position].node != node) ++position;
    return position;
  }

  double distance() const { return distance_; }  // with the type's `initial_distance`
  double cost() const {
    return is_idle() ? 0 : type_->fixed_cost + type_->distance_cost * distance_;
  }
  double excess_distance() const { return max_value(distance_ - type_->max_distance, 0); }
  bool has_forbidden_arc() const { return distance_ > problem_->travel.forbidden_distance() / 2; }

  // The load at the start and the capacity, in the first dimension.
  double load() const { return load_; }
  double capacity() const { return capacity_; }

  // Summed over the dimensions.
  double excess_load() const { return excess_load_; }

  // The time warp plus the excess duration. With `TimeModel::kWindows`, an edit that adds lateness
  // is reflected only after `recompute_totals`.
  double lateness() const { return lateness_; }

  // These need duration segments. `finish` is -inf for an idle route.
  double finish() const { return finish_; }
  const DurationSegment& get_duration_prefix(int position) const {
    return duration_prefixes_[position];
  }
  const DurationSegment& get_duration_suffix(int position) const {
    return duration_suffixes_[size() + 1 - position];
  }

  // These need load segments, and return one for each dimension.
  const LoadSegment* get_load_prefix(int position) const {
    return &load_prefixes_[position * problem_->dimension_count];
  }
  const LoadSegment* get_load_suffix(int position) const {
    return &load_suffixes_[(size() + 1 - position) * problem_->dimension_count];
  }

  // These need `TimeModel::kLabels`.
  Span<ScheduleLabel> get_prefix_labels(int position) const { return prefix_labels_[position]; }
  Span<ScheduleLabel> get_suffix_labels(int position) const {
    return suffix_labels_[size() + 1 - position];
  }

  bool is_feasible() const {
    return excess_load_ == 0 && lateness_ == 0 && excess_distance() == 0 && !has_forbidden_arc();
  }

  // Returns the first position that misses its window, size() + 1 for the end, or 0 if none does.
  int find_late_position() const;

  // Returns the position of the first pickup that exceeds a capacity, or 0 if none does.
  int find_overloaded_position() const;

  // Returns whether the positions from `begin` up to `end` hold both nodes of each of their
  // shipments. The range must be a head, a tail, or at most two visits.
  bool has_whole_jobs(int begin, int end) const;

  // Returns whether a vehicle of `type_index` may serve the positions from `begin` up to `end`.
  bool is_compatible(int begin, int end, int type_index) const;

  void assign(const std::vector<int>& clients);
  void append_clients(int begin, int end, std::vector<int>& clients) const;

  // Inserts `node` after `position`.
  void insert(int position, int node);

  // Both positions refer to the route before the insertion, and may be equal.
  void insert_shipment(int pickup_position, int delivery_position, int job);

  // Removes the visits from `first` to `last` for whose node `should_erase` is true.
  template <class Predicate>
  void erase_if(int first, int last, Predicate should_erase);

  // Replaces the positions from `begin` up to `end`. The arcs between `visits` must be correct.
  void replace(int begin, int end, const std::vector<Visit>& visits);

  // Append the visits from `begin` up to `end`. Reversing needs `Problem::is_reversible`.
  void copy_visits(int begin, int end, std::vector<Visit>& visits) const;
  void copy_reversed_visits(int begin, int end, std::vector<Visit>& visits) const;

  // Sets the arc into `visit`.
  void link_visit(int previous_node, Visit& visit) const {
    visit.arc_distance = problem_->travel.distance(previous_node, visit.node);
    visit.travel_time = problem_->travel.has_separate_times()
                            ? problem_->travel.time(previous_node, visit.node)
                            : visit.arc_distance;
  }

  // Recomputes the cumulative values and totals, which also clears their rounding error.
  void recompute_totals();

  // A slice is a route whose start and end stand for the visits before and after it, so that edits
  // of a long route take time proportional to the slice.

  // Makes `position` the start. The visits up to it are no longer part of this object.
  void drop_prefix(int position);

  // The end must stand for the visits of `source` from `old_end` on. Appends those before
  // `new_end`, and makes the end stand for the rest.
  void extend_slice(const Route& source, int old_end, int new_end);

 private:
  Visit make_visit(int node) const {
    return {node, problem_->travel.column(node), 0, 0, 0, 0, 0, 0};
  }
  void insert_visit(int position, int node);
  void relink_visit(int position);

  // Update the data that depend on the positions from `first` to `last`, which have changed.
  void update_data(int first, int last);
  void update_windows(int first, int last);
  void update_duration_segments(int first, int last);
  void update_labels(int first, int last);
  void update_load_segments(int first, int last);

  double compute_time_warp(int position) const;
  void sum_time_warp();

  const Problem* problem_;
  const VehicleType* type_;
  int type_index_;
  bool has_exact_totals_ = false;
  bool is_slice_ = false;
  double capacity_;
  double distance_ = 0;
  double load_ = 0;
  double excess_load_ = 0;
  double lateness_ = 0;
  double finish_ = -INFINITY;
  double tail_distance_ = 0;  // after the end of a slice
  double tail_load_ = 0;      // from the end of a slice on
  std::vector<Visit> visits_;

  // Suffixes are indexed from the end, so that an edit leaves the shorter ones where they are.
  std::vector<DurationSegment> duration_prefixes_;
  std::vector<DurationSegment> duration_suffixes_;
  std::vector<LoadSegment> load_prefixes_;
  std::vector<LoadSegment> load_suffixes_;
  LabelSets prefix_labels_;
  LabelSets suffix_labels_;
};

template <class Predicate>
void Route::erase_if(int first, int last, Predicate should_erase) {
  int target = first;
  bool follows_gap = false;
  for (int position = first; position <= last; ++position) {
    const Visit& visit = visits_[position];
    if (should_erase(visit.node)) {
      distance_ -= visit.arc_distance;
      load_ -= problem_->nodes[visit.node].demand;
      follows_gap = true;
      continue;
    }
    visits_[target] = visit;
    if (std::exchange(follows_gap, false)) relink_visit(target);
    ++target;
  }
  visits_.erase(visits_.begin() + target, visits_.begin() + last + 1);
  relink_visit(target);
  update_data(first, target - 1);
  if (lateness_ > 0) sum_time_warp();
}

}  // namespace ptrnet::vrp
