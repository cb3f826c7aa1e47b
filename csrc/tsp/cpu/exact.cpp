#include "tsp/cpu/exact.h"

#include "common/packed_keys.h"
#include "common/vectorised.h"
#include "tsp/cpu/cost_scale.h"

namespace ptrnet::tsp {
namespace {

constexpr int kWidth = (kMaxExactCities + 3) / 4 * 4;  // padded to whole SIMD vectors

// The constructor leaves the entries uninitialised: zeroing the table would cost as much as filling
// it.
struct Row : std::array<double, kWidth> {
  Row() {}
};

using Costs = std::array<Row, kMaxExactCities>;

// Sets paths[set][next] to the minimum cost of visiting the cities in `set` and then `next`.
PTRNET_VECTORISED void extend_paths(const Costs& steps, int cities, Row* __restrict paths) {
  for (unsigned set = 1; set < 1u << cities; ++set) {
    Row best;
    for (double& cost : best) cost = INFINITY;
    for (unsigned remaining = set; remaining; remaining &= remaining - 1) {
      const int last = __builtin_ctz(remaining);
      const double path_cost = paths[set ^ 1u << last][last];
#pragma omp simd
      for (int next = 0; next < kWidth; ++next) {
        best[next] = min_value(best[next], path_cost + steps[last][next]);
      }
    }
    paths[set] = best;
  }
}

Order find_cheapest_order(const Costs& costs, int size, const TourConstraints& constraints) {
  const int first = constraints.start;
  const int last = constraints.closed ? constraints.start : constraints.end;
  Order inner_cities;
  for (int city = 0; city < size; ++city) {
    if (city != first && city != last) inner_cities.push_back(city);
  }
  const int count = static_cast<int>(inner_cities.size());
  Vector<Row> paths(1 << count);
  Costs steps;
  for (Row& row : steps) row.fill(0);
  for (int i = 0; i < count; ++i) {
    paths[0][i] = first < 0 ? 0 : costs[first][inner_cities[i]];
    for (int j = 0; j < count; ++j) steps[i][j] = costs[inner_cities[i]][inner_cities[j]];
  }
  extend_paths(steps, count, paths.data());

  Order reversed_order;
  if (constraints.end >= 0) reversed_order.push_back(constraints.end);
  int next = last;
  for (int set = (1 << count) - 1; set;) {
    int best = -1;
    double min_cost = INFINITY;
    for (int i = 0; i < count; ++i) {
      if (!(set >> i & 1)) continue;
      const double cost = paths[set ^ 1 << i][i] + (next < 0 ? 0 : costs[inner_cities[i]][next]);
      if (cost < min_cost) {
        best = i;
        min_cost = cost;
      }
    }
    next = inner_cities[best];
    reversed_order.push_back(next);
    set ^= 1 << best;
  }
  if (first >= 0) reversed_order.push_back(first);
  return {reversed_order.rbegin(), reversed_order.rend()};
}

// A missing arc costs more than any tour of finite arcs, and a fixed edge gains more than both.
template <class ToCost>
Costs make_cost_matrix(const Metric& metric, const TourConstraints& constraints, ToCost to_cost) {
  Costs costs;
  double max_cost = 0;
  for (int a = 0; a < metric.size; ++a) {
    for (int b = 0; b < metric.size; ++b) {
      costs[a][b] = b < a && metric.is_symmetric() ? costs[b][a] : to_cost(metric(a, b));
      if (costs[a][b] < INFINITY) max_cost = max_value(max_cost, costs[a][b]);
    }
  }
  const double missing_arc_cost = max_cost > 0 ? 2 * kMaxExactCities * max_cost : 1;
  for (int a = 0; a < metric.size; ++a) {
    for (int b = 0; b < metric.size; ++b) costs[a][b] = min_value(costs[a][b], missing_arc_cost);
  }
  for (const auto [from, to] : constraints.fixed_edges) {
    costs[from][to] -= 2 * kMaxExactCities * missing_arc_cost;
    if (metric.is_symmetric()) costs[to][from] = costs[from][to];
  }
  return costs;
}

}  // namespace

Order solve_exactly(const Metric& metric, const TourConstraints& constraints) {
  if (metric.size < 2) return Order(metric.size);
  const auto identity = [](double distance) { return distance; };
  const Order order = find_cheapest_order(make_cost_matrix(metric, constraints, identity),
                                          metric.size, constraints);

  // Outlier legs may have absorbed the differences between small legs in floating-point sums.
  const Vector<double> legs = metric.compute_legs(order, constraints.closed);
  const CostScale scale(legs, false);
  if (!scale.has_outliers() && constraints.fixed_edges.empty()) return order;
  const Order rescaled_order =
      find_cheapest_order(make_cost_matrix(metric, constraints, scale), metric.size, constraints);
  return is_shorter(metric.compute_legs(rescaled_order, constraints.closed), legs) ? rescaled_order
                                                                                   : order;
}

}  // namespace ptrnet::tsp
