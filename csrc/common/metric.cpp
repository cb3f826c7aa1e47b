#include "common/metric.h"

#include <numeric>

namespace ptrnet {
namespace {

constexpr double kTsplibEarthRadius = 6378.388;
constexpr double kTsplibPi = 3.141592;

// TSPLIB writes angles as degrees.minutes.
double convert_tsplib_to_radians(double angle) {
  const double degrees = std::trunc(angle);
  return kTsplibPi * (degrees + 5 * (angle - degrees) / 3) / 180;
}

Point project_to_sphere(double latitude, double longitude) {
  return {std::cos(latitude) * std::cos(longitude), std::cos(latitude) * std::sin(longitude),
          std::sin(latitude)};
}

double compute_central_angle(double squared_chord) {
  return 2 * std::asin(std::min(std::sqrt(squared_chord) / 2, 1.0));
}

// The speeds of a diffractometer's three motors. A distance is 100 x the longest motor time.
constexpr Point kXray1Speeds = {1, 1, 1};
constexpr Point kXray2Speeds = {1.25, 1.5, 1.15};

Norm get_norm(MetricType type) {
  switch (type) {
    case MetricType::kManhattan:
    case MetricType::kMan2d:
    case MetricType::kMan3d:
      return Norm::kL1;
    case MetricType::kChebyshev:
    case MetricType::kMax2d:
    case MetricType::kMax3d:
    case MetricType::kXray1:
    case MetricType::kXray2:
      return Norm::kLInf;
    default:
      return Norm::kL2;
  }
}

double round_to_nearest(double value) { return std::floor(value + 0.5); }

}  // namespace

Metric Metric::from_array(MetricType type, const double* data, int size, int column_count) {
  Metric metric{type, size, get_norm(type)};
  if (metric.has_matrix()) {
    metric.matrix = data;
    return metric;
  }

  // Scaling by a power of two is exact, and keeps squares from overflowing or underflowing.
  double max_magnitude = 0;
  for (int i = 0; i < column_count * size; ++i)
    max_magnitude = std::max(max_magnitude, std::abs(data[i]));
  if (max_magnitude > 0)
    metric.unit = std::ldexp(1.0, std::max(std::ilogb(max_magnitude) - 500, -1000));
  const double inverse_unit = 1 / metric.unit;

  metric.points.resize(size);
  for (Point& point : metric.points) {
    if (type == MetricType::kGeo) {
      point =
          project_to_sphere(convert_tsplib_to_radians(data[0]), convert_tsplib_to_radians(data[1]));
    } else if (type == MetricType::kHaversine) {
      point = project_to_sphere(data[0] * (M_PI / 180), data[1] * (M_PI / 180));
    } else {
      point = {data[0] * inverse_unit, data[1] * inverse_unit,
               column_count == 3 ? data[2] * inverse_unit : 0};
    }
    data += column_count;
  }
  return metric;
}

double Metric::compute_point_distance(const Point& a, const Point& b) const {
  const double x = std::abs(a[0] - b[0]);
  const double y = std::abs(a[1] - b[1]);
  const double z = std::abs(a[2] - b[2]);
  const double squared = x * x + y * y + z * z;
  switch (type) {
    case MetricType::kManhattan:
      return (x + y + z) * unit;
    case MetricType::kChebyshev:
      return std::max({x, y, z}) * unit;
    case MetricType::kEuc2d:
    case MetricType::kEuc3d:
      return round_to_nearest(std::sqrt(squared) * unit);
    case MetricType::kCeil2d:
      return std::ceil(std::sqrt(squared) * unit);
    case MetricType::kMan2d:
    case MetricType::kMan3d:
      return round_to_nearest((x + y + z) * unit);
    case MetricType::kMax2d:
    case MetricType::kMax3d:
      return round_to_nearest(std::max({x, y, z}) * unit);
    case MetricType::kAtt:
      return std::ceil(std::sqrt(squared / 10) * unit);
    case MetricType::kGeo:
      return std::floor(kTsplibEarthRadius * compute_central_angle(squared) + 1);
    case MetricType::kXray1:
    case MetricType::kXray2: {
      const Point& speeds = type == MetricType::kXray1 ? kXray1Speeds : kXray2Speeds;
      const double rotation = std::min(x * unit, std::abs(x * unit - 360));
      return round_to_nearest(
          100 * std::max({rotation / speeds[0], y * unit / speeds[1], z * unit / speeds[2]}));
    }
    default:
      return kMeanEarthRadius * compute_central_angle(squared);
  }
}

double Metric::get_search_radius(double distance) const {
  const double norm_ratio = norm == Norm::kLInf ? std::sqrt(3.0) : 1;
  switch (type) {
    case MetricType::kGeo:
    case MetricType::kHaversine:
      return distance / kMeanEarthRadius;
    case MetricType::kAtt:
      return distance / unit * std::sqrt(10.0);
    case MetricType::kXray1:
    case MetricType::kXray2:
      return INFINITY;
    case MetricType::kEuclidean:
    case MetricType::kManhattan:
    case MetricType::kChebyshev:
    case MetricType::kCeil2d:
      return distance / unit * norm_ratio;
    default:  // `distance` may have been rounded down by up to 0.5
      return (distance + 0.5) / unit * norm_ratio;
  }
}

Vector<double> Metric::compute_legs(const Vector<int>& tour, bool closed) const {
  Vector<double> legs;
  legs.reserve(tour.size());
  for (size_t i = 1; i < tour.size(); ++i) legs.push_back((*this)(tour[i - 1], tour[i]));
  if (closed && !tour.empty()) legs.push_back((*this)(tour.back(), tour.front()));
  return legs;
}

double Metric::compute_length(const Vector<int>& tour, bool closed) const {
  const Vector<double> legs = compute_legs(tour, closed);
  return std::accumulate(legs.begin(), legs.end(), 0.0);
}

}  // namespace ptrnet
