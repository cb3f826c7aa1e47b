// Distances between nodes, in the user's metric.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

#include "common/memory_pool.h"
#include "common/metric_type.h"

namespace ptrnet {

// In every `MetricType`, distance is a non-decreasing function of one of these norms of the
// coordinate difference, so one spatial index serves them all. The exception is the first axis of
// the X-ray metrics, which is periodic.
enum class Norm { kL2, kL1, kLInf };

// A position in space, in the plane (z = 0) or on the unit sphere.
using Point = std::array<double, 3>;

inline double compute_squared_distance(const Point& a, const Point& b) {
  const double x = a[0] - b[0];
  const double y = a[1] - b[1];
  const double z = a[2] - b[2];
  return x * x + y * y + z * z;
}

struct Metric {
  MetricType type;
  int size;
  Norm norm = Norm::kL2;
  Vector<Point> points = {};       // [size], or empty if `has_matrix()`
  const double* matrix = nullptr;  // [size, size]; the diagonal is ignored
  double unit = 1;                 // a power of two: input coordinates = `points` x `unit`

  // `data` is [size, column_count]: a matrix, (x, y), (x, y, z) or (latitude, longitude).
  static Metric from_array(MetricType type, const double* data, int size, int column_count);

  bool has_matrix() const { return type >= MetricType::kMatrix; }
  bool is_symmetric() const { return type != MetricType::kAsymmetricMatrix; }
  const double* row(int node) const { return matrix + int64_t{node} * size; }

  // Returns the distance: never negative or NaN, infinite for a missing arc, and 0 if `from == to`.
  double operator()(int from, int to) const {
    if (type == MetricType::kEuclidean) {
      return std::sqrt(compute_squared_distance(points[from], points[to])) * unit;
    }
    if (from == to) return 0;
    return has_matrix() ? row(from)[to] : compute_point_distance(points[from], points[to]);
  }

  // Returns an upper bound on the Euclidean distance between two entries of `points` whose distance
  // in this metric is at most `distance`.
  double get_search_radius(double distance) const;

  // Returns the distance of each edge of `tour`. If `closed`, the last is the edge back to
  // `tour[0]`.
  Vector<double> compute_legs(const Vector<int>& tour, bool closed) const;
  double compute_length(const Vector<int>& tour, bool closed) const;

 private:
  double compute_point_distance(const Point& a, const Point& b) const;
};

}  // namespace ptrnet
