#include "tsp/cpu/asymmetry.h"

#include "common/packed_keys.h"

namespace ptrnet::tsp {
namespace {

constexpr int kMaxTriangles = 32;
constexpr double kMaxSkew = 0.15;
constexpr int kPotentialRounds = 12;

}  // namespace

bool is_nearly_symmetric(const Metric& metric) {
  const int triangle_count = std::min(kMaxTriangles, metric.size);
  int symmetric_count = 0;
  for (int i = 0; i < triangle_count; ++i) {
    const int a = i * metric.size / triangle_count;
    double nearest[2] = {INFINITY, INFINITY};
    for (int other = 0; other < metric.size; ++other) {
      // Coincident cities give a degenerate triangle.
      const double distance =
          metric(a, other) > 0 ? min_value(metric(a, other), kForbiddenCost) : kForbiddenCost;
      insert_into_smallest(nearest, 2, pack_index(distance, other));
    }
    const int b = unpack_index(nearest[0]);
    const int c = unpack_index(nearest[1]);
    const auto compute_asymmetry = [&](int from, int to) {
      return metric(from, to) == metric(to, from) ? 0 : metric(from, to) - metric(to, from);
    };
    const auto compute_round_trip = [&](int from, int to) {
      return metric(from, to) + metric(to, from);
    };
    const double opposite_side =
        min_value(compute_round_trip(b, c), compute_round_trip(a, b) + compute_round_trip(a, c));
    const double skew =
        std::abs(compute_asymmetry(a, b) + compute_asymmetry(b, c) + compute_asymmetry(c, a));
    // The same big-M value on both reverse arcs cancels out of `skew`, so it is tested separately.
    const bool is_one_way = metric(b, a) == metric(c, a) && metric(b, a) > 10 * metric(a, c);
    symmetric_count += !is_one_way && skew < kMaxSkew * (compute_round_trip(a, b) +
                                                         compute_round_trip(a, c) + opposite_side);
  }
  return 3 * symmetric_count >= 2 * triangle_count;
}

Graph make_directed_graph(const Graph& symmetrised_graph, const Nodes& directed_nodes) {
  const Metric& metric = directed_nodes.metric;
  Graph graph{{}, Vector<double>(directed_nodes.size())};
  Vector<double> asymmetries;
  Vector<int> degrees(metric.size);
  for (const auto& [a, b, mean, is_quadrant_neighbour] : symmetrised_graph.edges) {
    graph.edges.push_back({Nodes::get_departure_node(a), Nodes::get_arrival_node(b), metric(a, b),
                           is_quadrant_neighbour});
    graph.edges.push_back({Nodes::get_departure_node(b), Nodes::get_arrival_node(a), metric(b, a),
                           is_quadrant_neighbour});
    asymmetries.push_back((metric(a, b) - metric(b, a)) / 2);
    degrees[a] += !is_quadrant_neighbour;
    degrees[b] += !is_quadrant_neighbour;
  }

  // Jacobi iteration for node potentials whose differences fit the asymmetries of the
  // nearest-neighbour edges in the least-squares sense.
  Vector<double> potentials(metric.size);
  Vector<double> residuals(metric.size);
  for (int round = 0; round < kPotentialRounds; ++round) {
    for (size_t e = 0; e < asymmetries.size(); ++e) {
      const auto& [a, b, mean, is_quadrant_neighbour] = symmetrised_graph.edges[e];
      const double residual =
          is_quadrant_neighbour ? 0 : asymmetries[e] - (potentials[b] - potentials[a]);
      residuals[a] -= residual;
      residuals[b] += residual;
    }
    for (int city = 0; city < metric.size; ++city) {
      potentials[city] += std::exchange(residuals[city], 0) / (degrees[city] + 1);
    }
  }
  for (int city = 0; city < metric.size; ++city) {
    graph.penalties[Nodes::get_departure_node(city)] =
        symmetrised_graph.penalties[city] + potentials[city];
    graph.penalties[Nodes::get_arrival_node(city)] =
        symmetrised_graph.penalties[city] - potentials[city];
  }
  return graph;
}

}  // namespace ptrnet::tsp
