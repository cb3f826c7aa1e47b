#include "vrp/construction/pending_clients.h"

#include "common/kd_tree.h"

namespace ptrnet::vrp {
namespace {

constexpr int kLeafSize = 8;  // as in `compute_spatial_order`, so that subtrees do not overlap
constexpr int kMaxRejectionCount = 256;

}  // namespace

bool PendingClients::Range::is_leaf() const { return end - begin <= kLeafSize; }

std::pair<PendingClients::Range, PendingClients::Range> PendingClients::Range::split() const {
  const int leaf_count = (end - begin + kLeafSize - 1) / kLeafSize;
  const int middle = begin + leaf_count / 2 * kLeafSize;
  return {{2 * index, begin, middle}, {2 * index + 1, middle, end}};
}

PendingClients::PendingClients(const Problem& problem, const std::vector<int>& clients)
    : problem_(problem),
      is_spatial_(!problem.data.metric.has_matrix() && !problem.data.durations),
      subtrees_(4 * (clients.size() / kLeafSize + 1)) {
  for (const int node : clients) entries_.push_back({node, problem.nodes[node].earliest});
  if (is_spatial_) {
    Vector<Point> points;
    for (const int node : clients) points.push_back(problem.data.metric.points[node]);
    std::vector<Entry> ordered;
    for (const int index : compute_spatial_order(points)) ordered.push_back(entries_[index]);
    entries_ = std::move(ordered);
  } else {
    std::stable_sort(entries_.begin(), entries_.end(),
                     [](const Entry& a, const Entry& b) { return a.opening < b.opening; });
  }
  build_subtree(get_root());
}

int PendingClients::pop_earliest_client(int origin, double time,
                                        const std::function<bool(int)>& is_feasible) {
  Query query{origin, time, is_feasible};
  search_subtree(get_root(), 0, query);
  if (query.best_index < 0) return kNoNode;
  remove_entry(get_root(), query.best_index);
  return entries_[query.best_index].node;
}

void PendingClients::build_subtree(Range range) {
  Subtree& subtree = subtrees_[range.index];
  for (int index = range.begin; index < range.end && is_spatial_; ++index) {
    const Point& point = problem_.data.metric.points[entries_[index].node];
    for (int axis = 0; axis < 3; ++axis) {
      subtree.low[axis] = std::min(subtree.low[axis], point[axis]);
      subtree.high[axis] = std::max(subtree.high[axis], point[axis]);
    }
  }
  if (!range.is_leaf()) {
    build_subtree(range.split().first);
    build_subtree(range.split().second);
  }
  update_opening(range);
}

void PendingClients::update_opening(Range range) {
  double opening = INFINITY;
  if (range.is_leaf()) {
    for (int index = range.begin; index < range.end; ++index) {
      opening = min_value(opening, entries_[index].opening);
    }
  } else {
    const auto [left, right] = range.split();
    opening = min_value(subtrees_[left.index].min_opening, subtrees_[right.index].min_opening);
  }
  subtrees_[range.index].min_opening = opening;
}

void PendingClients::remove_entry(Range range, int entry_index) {
  if (range.is_leaf()) {
    entries_[entry_index].opening = INFINITY;
  } else {
    const auto [left, right] = range.split();
    remove_entry(entry_index < left.end ? left : right, entry_index);
  }
  update_opening(range);
}

double PendingClients::compute_squared_gap(Range range, int origin) const {
  if (!is_spatial_) return 0;
  const Subtree& subtree = subtrees_[range.index];
  const Point& point = problem_.data.metric.points[origin];
  Point nearest;
  for (int axis = 0; axis < 3; ++axis) {
    nearest[axis] = min_value(max_value(point[axis], subtree.low[axis]), subtree.high[axis]);
  }
  return compute_squared_distance(point, nearest);
}

void PendingClients::search_subtree(Range range, double squared_gap, Query& query) {
  const double min_start = max_value(subtrees_[range.index].min_opening, query.time);
  if (min_start >= query.best_start || squared_gap > query.squared_radius) return;
  if (query.rejection_count > kMaxRejectionCount) return;
  if (range.is_leaf()) {
    for (int index = range.begin; index < range.end; ++index) try_entry(index, query);
  } else {
    const auto [left, right] = range.split();
    const double left_gap = compute_squared_gap(left, query.origin);
    const double right_gap = compute_squared_gap(right, query.origin);
    const bool is_left_nearer = left_gap <= right_gap;
    search_subtree(is_left_nearer ? left : right, min_value(left_gap, right_gap), query);
    search_subtree(is_left_nearer ? right : left, max_value(left_gap, right_gap), query);
  }
  update_opening(range);
}

void PendingClients::try_entry(int entry_index, Query& query) {
  Entry& entry = entries_[entry_index];
  if (entry.opening >= query.best_start) return;
  if (problem_.nodes[entry.node].latest < query.time) {
    entry.opening = INFINITY;
    return;
  }
  const double arrival = query.time + problem_.travel.time(query.origin, entry.node);
  if (arrival >= query.best_start) return;
  double start = INFINITY;
  for (const DurationSegment& window : problem_.get_windows(entry.node)) {
    if (arrival > window.latest_start) continue;
    const double opening = window.earliest_end - window.duration_without_wait;
    start = min_value(start, max_value(arrival, opening));
  }
  if (start >= query.best_start) return;
  if (!query.is_feasible(entry.node)) {
    ++query.rejection_count;
    return;
  }
  query.best_index = entry_index;
  query.best_start = start;
  if (!is_spatial_) return;
  const double radius = problem_.data.metric.get_search_radius(start - query.time);
  query.squared_radius = radius * radius;
}

}  // namespace ptrnet::vrp
