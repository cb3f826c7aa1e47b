#include "tsp/cpu/clamping.h"

#include <numeric>

namespace ptrnet::tsp {
namespace {

constexpr double kMinLongestLegFraction = 0.05;

// The copy takes 32 MB at this size. In larger matrices a city's nearest arcs span a narrow range.
constexpr int kMaxClampedCities = 2000;

}  // namespace

bool has_wide_range(const Metric& metric, const Graph& graph, const Vector<double>& legs) {
  if (!metric.has_matrix() || metric.size > kMaxClampedCities) return false;
  const double length = std::accumulate(legs.begin(), legs.end(), 0.0);
  if (*std::max_element(legs.begin(), legs.end()) < kMinLongestLegFraction * length) return false;
  double min_distance = INFINITY;
  double max_distance = 0;
  for (const Edge& edge : graph.edges) {
    if (edge.distance <= length) continue;
    min_distance = std::min(min_distance, edge.distance);
    max_distance = std::max(max_distance, edge.distance);
  }
  return max_distance > 2 * min_distance;
}

Metric clamp_matrix(const Metric& metric, double length, Vector<double>& storage) {
  storage.clear();
  for (int a = 0; a < metric.size; ++a) {
    for (int b = 0; b < metric.size; ++b) {
      storage.push_back(std::min(metric(a, b), length) + length / metric.size);
    }
  }
  return Metric::from_array(metric.type, storage.data(), metric.size, metric.size);
}

}  // namespace ptrnet::tsp
