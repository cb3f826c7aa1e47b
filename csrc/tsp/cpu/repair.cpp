// No one method suits all sparse graphs, so three run in rounds of increasing work:
// - The walk over directed cycle covers, which is the fastest if the graph is well connected.
// - SAT on the undirected graph. Where directions matter, its cycle is the next start of the walk:
//   on a planar graph such as a grid, the walk cannot merge nested cycles of the same orientation.
// - SAT on the directed graph, which detects the bottlenecks that leave no perfect matching.
#include "tsp/cpu/repair.h"

#include "tsp/cpu/cycle_cover.h"
#include "tsp/cpu/hamiltonian_cycle.h"

namespace ptrnet::tsp {
namespace {

constexpr size_t kMaxEdgesPerCity = 32;
constexpr double kFirstRoundWorkPerCity = 500;
constexpr double kRoundGrowth = 4;

using EdgeList = Vector<std::array<int, 2>>;

// Returns an edge for each arc below `limit`, or nothing if there are too many.
std::optional<EdgeList> list_all_edges(const Nodes& nodes, double limit, Budget& budget) {
  const Metric& metric = nodes.metric;
  EdgeList edges;
  for (int a = 0; a < metric.size; ++a) {
    if (a % 64 == 63) budget.poll_remaining_seconds();  // allows cancellation
    const double* row = metric.row(a);
    for (int b = 0; b < metric.size; ++b) {
      if (!(row[b] < limit) || a == b) continue;
      if (nodes.directed) {
        edges.push_back({Nodes::get_departure_node(a), Nodes::get_arrival_node(b)});
      } else if (a < b || !(metric(b, a) < limit)) {
        edges.push_back({a, b});
      }
    }
    if (edges.size() > kMaxEdgesPerCity * metric.size) return std::nullopt;
  }
  return edges;
}

// Returns the edges of `graph` below `limit` and those of `tour`, each once.
EdgeList list_candidate_edges(const Nodes& nodes, const Graph& graph, const Links& tour,
                              double limit) {
  EdgeList edges;
  const auto add_edge = [&](int a, int b) {
    if (std::max(a, b) >= nodes.get_first_dummy() || has_link(nodes.get_fixed_edges(), a, b))
      return;
    if (nodes.get_distance(a, b) < limit) edges.push_back({std::min(a, b), std::max(a, b)});
  };
  for (const Edge& edge : graph.edges) add_edge(edge.a, edge.b);
  for (int a = 0; a < nodes.size(); ++a) add_edge(a, tour[a][0]);
  std::sort(edges.begin(), edges.end());
  edges.erase(std::unique(edges.begin(), edges.end()), edges.end());
  return edges;
}

// Entry 0 of each node is its successor.
Links convert_to_links(const Vector<int>& tour) {
  Links links(tour.size());
  int previous = tour.back();
  for (const int node : tour) {
    links[previous][0] = node;
    links[node][1] = std::exchange(previous, node);
  }
  return links;
}

void prefer_tour(const Links& tour, SparseGraph& graph) {
  graph.is_preferred.clear();
  for (const auto [a, b] : graph.edges) graph.is_preferred.push_back(has_link(tour, a, b));
}

// Adds the edges of the dummy nodes to `edges`, and drops those that the fixed edges rule out.
SparseGraph make_sparse_graph(const Nodes& nodes, EdgeList edges, const Links& tour) {
  for (int dummy = nodes.get_first_dummy(); dummy < nodes.size(); ++dummy) {
    for (int node = 0; node < nodes.get_first_dummy(); ++node) {
      if (nodes.may_join(node, dummy)) edges.push_back({node, dummy});
    }
  }
  SparseGraph graph{nodes.get_fixed_edges(), {}, {}, nodes.directed};
  const Links& fixed = graph.fixed_edges;
  for (const auto [a, b] : edges) {
    if (fixed[a][1] >= 0 || fixed[b][1] >= 0 || has_link(fixed, a, b)) continue;
    graph.edges.push_back({a, b});
  }
  prefer_tour(tour, graph);
  return graph;
}

// The directed or the undirected form of the problem.
struct Formulation {
  Nodes nodes;
  std::optional<SparseGraph> graph = {};  // empty if this form is unusable or has been decided
  bool is_complete = false;               // whether every allowed tour is a cycle of `graph`
};

Formulation make_formulation(const Nodes& search_nodes, bool directed, const Graph& candidates,
                             const Order& order, double limit, Budget& budget) {
  Formulation formulation{{search_nodes.metric, search_nodes.constraints, directed}};
  const Nodes& nodes = formulation.nodes;
  const bool is_native = directed == search_nodes.directed;
  if (!is_native && !nodes.constraints.fixed_edges.empty()) return formulation;
  const Links tour = convert_to_links(nodes.to_node_tour(order));
  std::optional<EdgeList> edges = list_all_edges(nodes, limit, budget);
  formulation.is_complete = edges.has_value();
  if (!edges && is_native) edges = list_candidate_edges(nodes, candidates, tour, limit);
  if (edges) formulation.graph = make_sparse_graph(nodes, std::move(*edges), tour);
  return formulation;
}

}  // namespace

RepairResult repair_forbidden_arcs(const Nodes& nodes, const Graph& graph, const Order& order,
                                   double limit, uint64_t seed, Budget& budget) {
  Formulation directed = make_formulation(nodes, true, graph, order, limit, budget);
  Formulation undirected = make_formulation(nodes, false, graph, order, limit, budget);
  RepairResult result{{}, false};
  const auto should_continue = [&] {
    return result.order.empty() && !result.is_infeasible && (directed.graph || undirected.graph) &&
           !budget.is_exhausted();
  };
  std::optional<SparseGraph> walk_graph = directed.graph;
  const auto run_walk = [&](Budget& sub_budget) {
    const Vector<int> successors = walk_cycle_covers(*walk_graph, seed++, sub_budget);
    if (!successors.empty()) result.order = directed.nodes.follow_successors(successors);
  };
  const auto run_sat = [&](Formulation& formulation, Budget& sub_budget) {
    const auto [status, cycle] = find_hamiltonian_cycle(*formulation.graph, sub_budget);
    if (status == SatStatus::kUnknown) return;
    formulation.graph.reset();
    if (status == SatStatus::kUnsatisfiable) {
      result.is_infeasible = formulation.is_complete;
    } else if (formulation.nodes.directed || nodes.metric.is_symmetric()) {
      result.order = formulation.nodes.to_city_order(cycle);
    } else if (walk_graph) {
      const Order start = formulation.nodes.to_city_order(cycle);
      prefer_tour(convert_to_links(directed.nodes.to_node_tour(start)), *walk_graph);
    }
  };
  for (double work = kFirstRoundWorkPerCity * order.size(); should_continue();
       work *= kRoundGrowth) {
    if (directed.graph) budget.run_with_sub_budget(1.0 / 3, run_walk, work);
    for (Formulation* formulation : {&undirected, &directed}) {
      if (!formulation->graph || !should_continue()) continue;
      const bool is_last = formulation == &directed || !directed.graph;
      budget.run_with_sub_budget(
          is_last ? 1 : 0.5, [&](Budget& sub_budget) { run_sat(*formulation, sub_budget); }, work);
    }
  }
  return result;
}

}  // namespace ptrnet::tsp
