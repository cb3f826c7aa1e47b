#include "tsp/cpu/greedy_edge.h"

#include <numeric>

#include "common/nearest_nodes.h"
#include "common/packed_keys.h"

namespace ptrnet::tsp {
namespace {

// At least two of an endpoint's three nearest endpoints are on other paths, so every round joins
// some paths.
constexpr int kNeighbourCount = 3;
constexpr size_t kMaxBruteForceEndpoints = 16;
constexpr int kMaxPathsPerJoin = 8;  // a round that joins a smaller fraction has stalled

class Paths {
 public:
  explicit Paths(const Nodes& nodes)
      : links_(nodes.size(), {-1, -1}),
        opposite_endpoints_(nodes.size()),
        path_count_(nodes.size()) {
    std::iota(opposite_endpoints_.begin(), opposite_endpoints_.end(), 0);
    for (int a = 0; a < nodes.size(); ++a) {
      for (const int b : nodes.get_fixed_edges()[a]) {
        if (a < b) join_if_possible(a, b);
      }
    }
  }

  int get_path_count() const { return path_count_; }
  bool is_inner(int node) const { return links_[node][1] >= 0; }
  int get_opposite_endpoint(int end) const { return opposite_endpoints_[end]; }

  void join_if_possible(int a, int b) {
    if (is_inner(a) | is_inner(b) | (opposite_endpoints_[a] == b)) return;
    add_link(links_, a, b);
    const int opposite_a = opposite_endpoints_[a];
    const int opposite_b = opposite_endpoints_[b];
    opposite_endpoints_[opposite_a] = opposite_b;
    opposite_endpoints_[opposite_b] = opposite_a;
    --path_count_;
  }

  Vector<int> extract_path(int end) const {
    Vector<int> path;
    path.reserve(links_.size());
    append_linked_nodes(links_, end, path);
    return path;
  }

 private:
  Links links_;
  Vector<int> opposite_endpoints_;
  int path_count_;
};

Vector<Edge> find_edges_by_kd_tree(const Nodes& nodes, Vector<int> endpoints, Budget& budget) {
  if (endpoints.back() >= nodes.get_first_dummy()) endpoints.pop_back();
  const Vector<int> lists = find_nearest_nodes(nodes.metric, endpoints, kNeighbourCount, budget);
  Vector<Edge> edges(lists.size());
  for (size_t i = 0; i < lists.size(); ++i) {
    const int a = endpoints[i / kNeighbourCount];
    const int b = lists[i];
    edges[i] = {a, b, nodes.get_distance(a, b), false};
  }
  return edges;
}

// Appends to `edges` the cheapest edges from endpoints[i] to endpoints of other paths. Missing arcs
// rank after finite ones, and dummy nodes, which are at distance 0 from everything, rank last.
void add_cheapest_edges(int i, const Nodes& nodes, const Graph& graph, const Paths& paths,
                        const Vector<int>& endpoints, Vector<Edge>& edges) {
  const int count = static_cast<int>(endpoints.size());
  const int a = endpoints[i];
  if (nodes.directed && !Nodes::is_departure(a)) return;
  const auto get_ranking_distance = [&](int b) {
    return std::max(a, b) >= nodes.get_first_dummy()
               ? 2 * kForbiddenCost
               : min_value(nodes.get_distance(a, b), kForbiddenCost);
  };
  double nearest[kNeighbourCount] = {INFINITY, INFINITY, INFINITY};
  for (int j = 0; j < count; ++j) {
    const int b = endpoints[j];
    if (!nodes.may_join(a, b) || b == paths.get_opposite_endpoint(a) || paths.is_inner(b)) continue;
    const double cost = get_ranking_distance(b) + graph.penalties[a] + graph.penalties[b];
    insert_into_smallest(nearest, kNeighbourCount, pack_index(cost, j - i + (j < i ? count : 0)));
  }
  for (const double key : nearest) {
    const int b = endpoints[(i + unpack_index(key)) % count];
    if (key < INFINITY) edges.push_back({a, b, get_ranking_distance(b), false});
  }
}

Vector<Edge> find_edges_by_brute_force(const Nodes& nodes, const Graph& graph, const Paths& paths,
                                       const Vector<int>& endpoints, Budget& budget) {
  Vector<Edge> edges;
  for (size_t i = 0; i < endpoints.size(); ++i) {
    if (i % 256 == 255) budget.poll_remaining_seconds();  // allows cancellation
    add_cheapest_edges(i, nodes, graph, paths, endpoints, edges);
  }
  return edges;
}

// If all endpoints have the same few nearest neighbours, a round joins only those. This instead
// joins each endpoint in sequence to its cheapest remaining neighbour.
void join_sequentially(const Nodes& nodes, const Graph& graph, Paths& paths,
                       const Vector<int>& endpoints, Budget& budget) {
  for (size_t i = 0; i < endpoints.size(); ++i) {
    if (i % 256 == 255) budget.poll_remaining_seconds();  // allows cancellation
    Vector<Edge> edges;
    if (!paths.is_inner(endpoints[i])) add_cheapest_edges(i, nodes, graph, paths, endpoints, edges);
    if (!edges.empty() && edges[0].distance <= kForbiddenCost)
      paths.join_if_possible(edges[0].a, edges[0].b);
  }
}

}  // namespace

Order make_greedy_edge_tour(const Nodes& nodes, const Graph& graph, Budget& budget) {
  Paths paths(nodes);
  // A quadrant edge would leave a cluster before the paths inside it are joined.
  for (const Edge& edge : graph.edges) {
    if (!edge.is_quadrant_neighbour) paths.join_if_possible(edge.a, edge.b);
  }

  Vector<int> endpoints(nodes.size());
  std::iota(endpoints.begin(), endpoints.end(), 0);
  for (Graph round_graph{{}, graph.penalties};;) {
    const auto is_inner = [&](int node) { return paths.is_inner(node); };
    endpoints.erase(std::remove_if(endpoints.begin(), endpoints.end(), is_inner), endpoints.end());
    if (paths.get_path_count() == 1) return nodes.to_city_order(paths.extract_path(endpoints[0]));
    round_graph.edges = nodes.metric.has_matrix() || endpoints.size() <= kMaxBruteForceEndpoints
                            ? find_edges_by_brute_force(nodes, graph, paths, endpoints, budget)
                            : find_edges_by_kd_tree(nodes, endpoints, budget);
    sort_edges(round_graph);
    const int previous_count = paths.get_path_count();
    for (const Edge& edge : round_graph.edges) {
      if (edge.distance > kForbiddenCost && paths.get_path_count() < previous_count) break;
      paths.join_if_possible(edge.a, edge.b);
    }
    if (nodes.metric.has_matrix() &&
        (previous_count - paths.get_path_count()) * kMaxPathsPerJoin < previous_count) {
      join_sequentially(nodes, graph, paths, endpoints, budget);
    }
  }
}

}  // namespace ptrnet::tsp
