#include "tsp/cpu/neighbours.h"

#include "common/kd_tree.h"
#include "common/matrix_neighbours.h"
#include "common/packed_keys.h"
#include "tsp/cpu/nodes.h"

namespace ptrnet::tsp {
namespace {

// A pass over a matrix that takes less than this time (s) is made regardless of the budget.
constexpr double kNegligibleSeconds = 0.3e-3;

// Converts neighbour `lists`, whose rows have `count` nearest neighbours followed by quadrant
// neighbours, to edges without duplicates.
Vector<Edge> make_edges(const Nodes& nodes, const Vector<int>& lists, int count) {
  const int city_count = nodes.metric.size;
  const int width = static_cast<int>(lists.size()) / city_count;
  Vector<Edge> edges;
  edges.reserve(city_count * (count + 1));
  Vector<int> kept_columns(width);
  for (int a = 0; a < city_count; ++a) {
    int kept_count = 0;
    for (int i = 0; i < width; ++i) {
      const int b = lists[a * width + i];
      const int* reverse_list = &lists[std::max(b, 0) * width];
      int is_mutual = 0;
      for (int j = 0; j < width; ++j) is_mutual |= reverse_list[j] == a;
      kept_columns[kept_count] = i;
      kept_count += (b >= 0) & ((a < b) | !is_mutual);
    }
    for (int k = 0; k < kept_count; ++k) {
      const int b = lists[a * width + kept_columns[k]];
      edges.push_back({a, b, nodes.get_distance(a, b), kept_columns[k] >= count});
    }
  }
  return edges;
}

// Sets each penalty to minus the mean of the row and column reductions. Either alone would favour
// arcs into cities with short service times; their mean estimates each city's own offset.
void set_penalties(const Vector<double>& rows, const Vector<double>& columns, Graph& graph) {
  for (size_t city = 0; city < rows.size(); ++city) {
    graph.penalties[city] = -(rows[city] + columns[city]) / 2;
  }
}

// The reductions overestimate the smallest service time, which makes all edges of that city (the
// hub) cheap. Raises its penalty until none of its edges has a negative cost.
void correct_hub_penalty(const Nodes& nodes, Vector<double>& penalties) {
  const int city_count = nodes.metric.size;
  const int hub =
      std::max_element(penalties.begin(), penalties.begin() + city_count) - penalties.begin();
  double min_cost = 0;
  for (int city = 0; city < city_count; ++city) {
    if (city != hub)
      min_cost =
          min_value(min_cost, nodes.get_distance(hub, city) + penalties[hub] + penalties[city]);
  }
  penalties[hub] -= min_cost;
}

void set_penalties_from_edges(int city_count, Graph& graph) {
  const Vector<Edge>& edges = graph.edges;
  Reduction minima{Vector<double>(city_count, kForbiddenCost),
                   Vector<double>(city_count, kForbiddenCost)};
  for (const auto& [a, b, distance, is_quadrant_neighbour] : edges) {
    minima.rows[a] = min_value(minima.rows[a], distance);
    minima.rows[b] = min_value(minima.rows[b], distance);
  }
  for (const auto& [a, b, distance, is_quadrant_neighbour] : edges) {
    minima.columns[a] = min_value(minima.columns[a], distance - minima.rows[b]);
    minima.columns[b] = min_value(minima.columns[b], distance - minima.rows[a]);
  }
  for (int city = 0; city < city_count; ++city) {
    if (minima.rows[city] == kForbiddenCost) minima.rows[city] = minima.columns[city] = 0;
  }
  set_penalties(minima.rows, minima.columns, graph);
}

// Adds the edges that cross the period boundary of the first axis of the X-ray metrics.
void add_wrapped_edges(const Nodes& nodes, int count, Graph& graph, Budget& budget) {
  Vector<Point> wrapped_points = nodes.metric.points;
  const double period = 360 / nodes.metric.unit;
  for (Point& point : wrapped_points) point[0] -= period * std::round(point[0] / period);
  const auto lists = find_nearest_points(wrapped_points, nodes.metric.norm, count, false, budget);
  for (const Edge& edge : make_edges(nodes, lists, count)) {
    const double difference = nodes.metric.points[edge.a][0] - nodes.metric.points[edge.b][0];
    if (std::abs(difference) > period / 2) graph.edges.push_back(edge);
  }
}

}  // namespace

Graph make_neighbour_graph(const Nodes& nodes, int count, Budget& budget) {
  const Metric& metric = nodes.metric;
  Graph graph{{}, Vector<double>(nodes.size())};
  if (!metric.has_matrix()) {
    graph.edges = make_edges(
        nodes, find_nearest_points(metric.points, metric.norm, count, true, budget), count);
    if (metric.type == MetricType::kXray1 || metric.type == MetricType::kXray2) {
      add_wrapped_edges(nodes, count, graph, budget);
    }
    set_penalties_from_edges(metric.size, graph);
    return graph;
  }

  const Direction direction =
      metric.is_symmetric() ? Direction::kOutgoing : Direction::kSymmetrised;
  const double pass_seconds =
      estimate_pass_seconds(metric) * (direction == Direction::kSymmetrised ? 3 : 1);
  const double seconds = budget.get_planning_seconds();
  const bool should_reduce =
      pass_seconds < kNegligibleSeconds || seconds > 3 * pass_seconds || !budget.has_deadline();
  const bool with_quadrants = seconds > 30 * estimate_pass_seconds(metric) + 3e-6 * metric.size;
  if (should_reduce) {
    // The city with the smallest service time has its row over-reduced and is the minimum of every
    // column, so the second minima are used.
    const Reduction reduction = reduce_matrix(metric, direction, budget);
    set_penalties(reduction.rows, reduction.second_columns, graph);
    correct_hub_penalty(nodes, graph.penalties);
  }
  graph.edges = make_edges(
      nodes,
      find_nearest_in_matrix(metric, direction, graph.penalties, count, with_quadrants, budget),
      count);
  if (!should_reduce) set_penalties_from_edges(metric.size, graph);
  return graph;
}

void add_cheapest_arcs(const Nodes& nodes, int count, Graph& graph, Budget& budget) {
  const Metric& metric = nodes.metric;
  Vector<Vector<int>> adjacency(nodes.size());
  const auto add_adjacency = [&](int a, int b) {
    adjacency[a].push_back(b);
    adjacency[b].push_back(a);
  };
  for (const Edge& edge : graph.edges) add_adjacency(edge.a, edge.b);

  const auto add_arcs = [&](Direction direction, auto row_node, auto column_node) {
    Vector<double> penalties(metric.size);
    for (int city = 0; city < metric.size; ++city)
      penalties[city] = graph.penalties[column_node(city)];
    const Vector<int> lists =
        find_nearest_in_matrix(metric, direction, penalties, count, false, budget);
    for (size_t i = 0; i < lists.size(); ++i) {
      const int a = row_node(i / count);
      const int b = column_node(lists[i]);
      if (lists[i] < 0 || std::count(adjacency[a].begin(), adjacency[a].end(), b)) continue;
      add_adjacency(a, b);
      graph.edges.push_back({a, b, nodes.get_distance(a, b), false});
    }
  };
  const auto identity = [](int city) { return city; };
  if (!nodes.directed)
    return add_arcs(metric.is_symmetric() ? Direction::kOutgoing : Direction::kSymmetrised,
                    identity, identity);
  add_arcs(Direction::kOutgoing, Nodes::get_departure_node, Nodes::get_arrival_node);
  if (budget.get_planning_seconds() > 6 * estimate_pass_seconds(metric) || !budget.has_deadline()) {
    add_arcs(Direction::kIncoming, Nodes::get_arrival_node, Nodes::get_departure_node);
  }
}

void sort_edges(Graph& graph) {
  Vector<uint64_t> order(graph.edges.size());
  for (size_t e = 0; e < order.size(); ++e)
    order[e] = make_sort_key(graph.get_cost(graph.edges[e]), e);
  radix_sort_keys(order);
  Vector<Edge> sorted(order.size());
  for (size_t e = 0; e < order.size(); ++e) sorted[e] = graph.edges[order[e] & kSortKeyIndexMask];
  graph.edges = std::move(sorted);
}

}  // namespace ptrnet::tsp
