#include "vrp/model/travel_matrix.h"

#include <numeric>

namespace ptrnet::vrp {
namespace {

// In nodes. Above the maximum, cache misses make a table no faster than computing each arc.
constexpr int kMaxTableSize = 2048;
constexpr int kAlwaysTabulatedSize = 256;

// The seconds of search that amortise filling one entry.
constexpr double kSecondsPerEntry = 1.5e-08;

// Returns the largest finite off-diagonal entry. Sets `has_infinity` if another is infinite.
double find_max_entry(const double* matrix, int size, bool& has_infinity, Budget& budget) {
  double max_entry = 0;
  for (int from = 0; from < size; ++from) {
    if (from % 64 == 0) budget.poll_remaining_seconds();
    const double* row = matrix + int64_t{from} * size;
    for (int to = 0; to < size; ++to) {
      if (row[to] <= max_entry || to == from) continue;
      if (row[to] < INFINITY) {
        max_entry = row[to];
      } else {
        has_infinity = true;
      }
    }
  }
  return max_entry;
}

}  // namespace

TravelMatrix::TravelMatrix(const ProblemData& data, Budget& budget)
    : data_(data),
      stride_(data.metric.size + 1),
      is_symmetric_(data.metric.is_symmetric() && !data.durations),
      columns_(stride_) {
  std::iota(columns_.begin(), columns_.end(), 0);
  const Metric& metric = data.metric;
  double max_distance = 0;
  if (metric.has_matrix()) {
    max_distance = find_max_entry(metric.matrix, metric.size, has_forbidden_arcs_, budget);
  } else {
    for (int node = 0; node < metric.size; ++node) {
      max_distance = std::max(max_distance, 3 * metric(0, node));
    }
  }
  if (data.durations) find_max_entry(data.durations, metric.size, has_forbidden_arcs_, budget);
  has_separate_times_ = data.durations || has_forbidden_arcs_;
  double initial_distance = 0;
  for (const VehicleType& type : data.vehicle_types) {
    initial_distance = std::max(initial_distance, type.initial_distance);
  }
  forbidden_distance_ =
      8.0 * metric.size * (max_distance > 0 ? max_distance : 1) + 4 * initial_distance;
}

void TravelMatrix::build_table(const std::vector<int>& order, double search_seconds) {
  const int size = data_.metric.size;
  if (size > kAlwaysTabulatedSize &&
      (size > kMaxTableSize || search_seconds < kSecondsPerEntry * size * size)) {
    return;
  }
  std::vector<int> column_nodes = order;
  std::fill_n(columns_.begin(), size, -1);
  for (size_t i = 0; i < order.size(); ++i) columns_[order[i]] = i;
  for (int node = 0; node < size; ++node) {
    if (columns_[node] >= 0) continue;
    columns_[node] = column_nodes.size();
    column_nodes.push_back(node);
  }

  const int64_t entry_count = size * stride_;
  tables_.reset(new double[has_separate_times() ? 2 * entry_count : entry_count]);
  double* distances = tables_.get();
  double* times = has_separate_times() ? distances + entry_count : distances;
  for (const int from : column_nodes) {
    const int diagonal = columns_[from];
    const auto fill_row = [&](double* table, int mirrored_count, auto get_entry) {
      double* row = table + from * stride_;
      for (int i = 0; i < mirrored_count; ++i) row[i] = table[column_nodes[i] * stride_ + diagonal];
      for (int i = mirrored_count; i < size; ++i) row[i] = get_entry(column_nodes[i]);
      row[diagonal] = 0;
      row[size] = 0;
    };
    if (data_.metric.has_matrix() && !has_forbidden_arcs_) {
      fill_row(distances, 0, [row = data_.metric.row(from)](int to) { return row[to]; });
    } else {
      fill_row(distances, is_symmetric_ ? diagonal : 0,
               [&](int to) { return compute_distance(from, to); });
    }
    if (!has_separate_times()) continue;
    fill_row(times, 0, [&](int to) {
      return has_forbidden_arcs_ ? compute_time(from, to) : get_duration(from, to);
    });
  }
  distances_ = distances;
  times_ = times;
}

}  // namespace ptrnet::vrp
