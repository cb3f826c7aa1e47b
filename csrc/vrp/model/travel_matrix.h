// The distance and the travel time of each arc.
//
// Open routes end at a dummy node, numbered after the others, at distance 0 from every node.
// Without a duration matrix, time is measured in units of distance, so one table holds both.
#pragma once

#include <memory>

#include "common/budget.h"
#include "vrp/model/problem_data.h"

namespace ptrnet::vrp {

class TravelMatrix {
 public:
  TravelMatrix(const ProblemData& data, Budget& budget);

  // Stores all arcs in a table, if `search_seconds` of search amortise that. The columns start with
  // the nodes of `order`, so that arcs to nodes that are adjacent in it share cache lines.
  void build_table(const std::vector<int>& order, double search_seconds);

  double distance(int from, int to) const {
    return distances_ ? distances_[from * stride_ + columns_[to]] : compute_distance(from, to);
  }

  // A forbidden arc takes no time, so that the search can pass through solutions that use one.
  double time(int from, int to) const {
    return times_ ? times_[from * stride_ + columns_[to]] : compute_time(from, to);
  }

  // Returns use(get_distance), where `get_distance` is `distance` without its branch.
  template <class Use>
  auto with_distances(Use use) const {
    if (!distances_) return use([this](int from, int to) { return compute_distance(from, to); });
    return use([table = distances_, stride = stride_, columns = columns_.data()](int from, int to) {
      return table[from * stride + columns[to]];
    });
  }

  // Both are null without a table. Otherwise they are [size, size + 1], and may be the same.
  const double* distance_table() const { return distances_; }
  const double* time_table() const { return times_; }
  int column(int node) const { return columns_[node]; }
  bool is_symmetric() const { return is_symmetric_; }
  bool has_separate_times() const { return has_separate_times_; }
  bool has_forbidden_arcs() const { return has_forbidden_arcs_; }

  // The distance of a forbidden arc: over twice the length of any solution without one.
  double forbidden_distance() const { return forbidden_distance_; }

 private:
  double compute_distance(int from, int to) const {
    if (to == data_.metric.size || from == to) return 0;
    const double distance = data_.metric(from, to);
    if (!has_forbidden_arcs_) return distance;
    const bool exists =
        distance < INFINITY && (!data_.durations || get_duration(from, to) < INFINITY);
    return exists ? distance : forbidden_distance_;
  }

  double compute_time(int from, int to) const {
    const double distance = compute_distance(from, to);
    if (distance == forbidden_distance_) return 0;
    if (!data_.durations) return distance;
    return to == data_.metric.size || from == to ? 0 : get_duration(from, to);
  }

  double get_duration(int from, int to) const {
    return data_.durations[int64_t{from} * data_.metric.size + to];
  }

  const ProblemData& data_;
  const int64_t stride_;
  const bool is_symmetric_;
  bool has_forbidden_arcs_ = false;
  bool has_separate_times_;
  double forbidden_distance_;
  std::vector<int> columns_;  // of each node, the dummy included
  std::unique_ptr<double[]> tables_;
  const double* distances_ = nullptr;
  const double* times_ = nullptr;
};

}  // namespace ptrnet::vrp
