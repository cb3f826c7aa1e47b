#include "tsp/cpu/problem.h"

#include "tsp/cpu/forbidden_arcs.h"

namespace ptrnet::tsp {
namespace {

constexpr double kEndpointCostInSpreads = 1.5;

// Returns the distances of the edges of `tour`, except fixed edges and edges to dummy nodes.
Vector<double> compute_free_legs(const Nodes& nodes, const Vector<int>& tour) {
  Vector<double> legs;
  legs.reserve(tour.size());
  int a = tour.back();
  for (const int b : tour) {
    if (std::max(a, b) < nodes.get_first_dummy() && !has_link(nodes.get_fixed_edges(), a, b)) {
      legs.push_back(nodes.get_distance(a, b));
    }
    a = b;
  }
  return legs;
}

}  // namespace

Problem::Problem(const Nodes& nodes, const Graph& graph, const Vector<int>& tour)
    : Problem(nodes, graph, compute_free_legs(nodes, tour)) {}

Problem::Problem(const Nodes& nodes, const Graph& graph, const Vector<double>& legs)
    : nodes_(nodes),
      scale_(legs, has_forbidden_leg(nodes.metric, legs)),
      points_(nodes.metric.points.data()),
      penalties_(nodes.size()) {
  const Metric& metric = nodes.metric;
  min_radius_ = metric.get_search_radius(0);
  const double reference = scale_.get_distance_per_cost() * CostScale::kReference;
  cost_per_radius_ = CostScale::kReference / metric.get_search_radius(reference);
  const bool has_bound = !scale_.has_outliers() && std::isnormal(cost_per_radius_);
  point_count_ = has_bound ? static_cast<int>(metric.points.size()) : 0;

  double total = 0;
  for (const double leg : legs) total += scale_(leg);
  rescaling_gain_ = total > 0 ? static_cast<Cost>(std::min(total / 2, 0x1p60)) + 1 : 0;

  for (int node = 0; node < nodes.get_first_dummy(); ++node) {
    const double penalty = graph.penalties[node];
    penalties_[node] = penalty < 0 ? -scale_(-penalty) : scale_(penalty);
  }
  build_candidate_lists(graph);
}

void Problem::build_candidate_lists(const Graph& graph) {
  const Links& fixed = nodes_.get_fixed_edges();
  const int first_dummy = nodes_.get_first_dummy();

  // Each list has one extra entry for a dummy node, and one for the sentinel.
  list_offsets_.assign(size() + 1, 0);
  for (const Edge& edge : graph.edges) {
    ++list_offsets_[edge.a + 1];
    ++list_offsets_[edge.b + 1];
  }
  for (int node = 0; node < size(); ++node) {
    list_offsets_[node + 1] =
        list_offsets_[node] + 1 +
        (node < first_dummy ? std::min(list_offsets_[node + 1] + 1, kMaxCandidates)
                            : kMaxCandidates);
  }
  candidates_.assign(list_offsets_.back(), {INT64_MAX, -1});
  candidate_counts_.assign(size(), 0);

  const auto insert_candidate = [&](int node, Candidate candidate) {
    Candidate* list = &candidates_[list_offsets_[node]];
    if (candidate_counts_[node] == kMaxCandidates &&
        candidate.cost >= list[kMaxCandidates - 1].cost)
      return;
    int i =
        candidate_counts_[node] < kMaxCandidates ? candidate_counts_[node]++ : kMaxCandidates - 1;
    for (; i > 0 && list[i - 1].cost > candidate.cost; --i) list[i] = list[i - 1];
    list[i] = candidate;
  };
  const auto add_edge = [&](int a, int b, double distance) {
    if ((fixed[a][1] >= 0) | (fixed[b][1] >= 0) | (fixed[a][0] == b)) return;
    const Cost cost = scale_(distance) + penalties_[a] + penalties_[b];
    insert_candidate(a, {cost, b});
    insert_candidate(b, {cost, a});
  };
  for (const Edge& edge : graph.edges) add_edge(edge.a, edge.b, edge.distance);

  // The spread is invariant to per-node offsets such as service times.
  double spread_sum = 0;
  double min_cost_sum = 0;
  int counted_nodes = 0;
  spreads_.resize(size());
  for (int node = 0; node < first_dummy; ++node) {
    if (candidate_counts_[node] < 2) continue;
    const Cost min_cost = get_candidates(node)[0].cost;
    const Cost spread =
        get_candidates(node)[std::min(candidate_counts_[node], 6) - 1].cost - min_cost;
    if (is_outlier(min_cost) || is_outlier(spread)) continue;
    spreads_[node] = spread;
    spread_sum += spread;
    min_cost_sum += min_cost;
    ++counted_nodes;
  }
  const double mean_leg = static_cast<double>(CostScale::kReference) / nodes_.metric.size;
  mean_spread_ = static_cast<Cost>(std::min(spread_sum / std::max(counted_nodes, 1), 2 * mean_leg));
  for (Cost& spread : spreads_) spread = std::min(spread, mean_spread_);

  // An edge to a dummy node is priced like a poor candidate, so that moves of a path's endpoints
  // are tried, but not first.
  for (int dummy = first_dummy; dummy < size(); ++dummy) {
    double penalty_sum = 0;
    for (int node = 0; node < first_dummy; ++node) {
      if (nodes_.may_join(node, dummy) && !is_outlier(std::abs(penalties_[node])))
        penalty_sum += penalties_[node];
    }
    penalties_[dummy] =
        static_cast<Cost>(min_cost_sum / std::max(counted_nodes, 1) -
                          penalty_sum / nodes_.metric.size + kEndpointCostInSpreads * mean_spread_);
    for (int node = 0; node < first_dummy; ++node) {
      if (nodes_.may_join(node, dummy)) add_edge(node, dummy, 0);
    }
  }

  thresholds_.resize(size());
  for (int node = 0; node < size(); ++node) {
    thresholds_[node] =
        get_candidates(node)[std::min(1 + (fixed[node][0] < 0), candidate_counts_[node])].cost;
  }
}

}  // namespace ptrnet::tsp
