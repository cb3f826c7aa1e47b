#include "tsp/cpu/forbidden_arcs.h"

#include <numeric>

namespace ptrnet::tsp {
namespace {

constexpr double kBigMFactor = 2;

// Returns whether arcs below `limit` lead from city 0 to all cities, or from all cities to city 0
// if `is_outgoing` is false.
bool reaches_all_cities(const Metric& metric, double limit, bool is_outgoing) {
  Vector<int> cities(metric.size);
  std::iota(cities.begin(), cities.end(), 0);
  auto unreached = cities.begin() + 1;
  for (auto next = cities.begin(); next < unreached && unreached < cities.end(); ++next) {
    const int city = *next;
    unreached = std::partition(unreached, cities.end(), [&](int other) {
      return (is_outgoing ? metric(city, other) : metric(other, city)) < limit;
    });
  }
  return unreached == cities.end();
}

}  // namespace

bool has_forbidden_leg(const Metric& metric, const Vector<double>& legs) {
  if (!metric.has_matrix() || legs.empty()) return false;
  const double longest = *std::max_element(legs.begin(), legs.end());
  if (longest == INFINITY) return true;
  double short_total = 0;
  for (const double leg : legs) short_total += leg < longest / 2 ? leg : 0;
  const auto is_short = [&](double leg) { return leg < longest / 2; };
  if (longest <= kBigMFactor * short_total || std::none_of(legs.begin(), legs.end(), is_short))
    return false;
  return reaches_all_cities(metric, longest / 2, true) &&
         (metric.is_symmetric() || reaches_all_cities(metric, longest / 2, false));
}

bool is_disconnected(const Metric& metric, const TourConstraints& constraints) {
  if (metric.is_symmetric()) return !reaches_all_cities(metric, INFINITY, true);
  return constraints.closed && !(reaches_all_cities(metric, INFINITY, true) &&
                                 reaches_all_cities(metric, INFINITY, false));
}

bool has_degree_deficit(const Nodes& nodes, const Graph& graph) {
  if (!nodes.metric.has_matrix()) return false;
  Vector<int> degree_deficits(nodes.size());
  for (int node = 0; node < nodes.size(); ++node) {
    degree_deficits[node] =
        (nodes.get_fixed_edges()[node][0] < 0) + (nodes.get_fixed_edges()[node][1] < 0);
  }
  const int free_endpoint_count =
      std::accumulate(degree_deficits.begin() + nodes.get_first_dummy(), degree_deficits.end(), 0);
  for (const Edge& edge : graph.edges) --degree_deficits[edge.a], --degree_deficits[edge.b];
  int total_deficit = 0;
  for (int node = 0; node < nodes.get_first_dummy(); ++node)
    total_deficit += std::max(degree_deficits[node], 0);
  return total_deficit > free_endpoint_count;
}

}  // namespace ptrnet::tsp
