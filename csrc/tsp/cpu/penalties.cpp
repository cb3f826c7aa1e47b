#include "tsp/cpu/penalties.h"

#include "common/packed_keys.h"

namespace ptrnet::tsp {
namespace {

constexpr double kInitialStepSize = 0.55;
constexpr double kFinalStepSize = 0.08;
constexpr double kMomentumFactor = 0.4;

// Boruvka's algorithm, which needs no sorting and few unpredictable branches.
class SpanningForest {
 public:
  SpanningForest(int node_count, const Vector<Edge>& edges)
      : edges_(edges),
        links_(edges.size()),
        cheapest_(node_count),
        parent_(node_count),
        label_(node_count) {}

  // Returns the indices of the minimum spanning forest's edges under the penalties.
  const Vector<int>& compute_edges(const Vector<double>& penalties) {
    size_t active_count = edges_.size();
    for (size_t e = 0; e < active_count; ++e) {
      const Edge& edge = edges_[e];
      links_[e] = {make_sort_key(edge.distance + penalties[edge.a] + penalties[edge.b], e), edge.a,
                   edge.b};
    }
    chosen_.clear();
    for (int component_count = static_cast<int>(penalties.size()); active_count > 0;) {
      std::fill_n(cheapest_.begin(), component_count, kNone);
      for (size_t i = 0; i < active_count; ++i) {
        const Link link = links_[i];
        const uint64_t key = (link.key & ~kSortKeyIndexMask) | i;
        cheapest_[link.a] = std::min(cheapest_[link.a], key);
        cheapest_[link.b] = std::min(cheapest_[link.b], key);
      }
      component_count = merge_components(component_count);
      size_t kept_count = 0;
      for (size_t i = 0; i < active_count; ++i) {
        const Link link = {links_[i].key, label_[links_[i].a], label_[links_[i].b]};
        links_[kept_count] = link;
        kept_count += link.a != link.b;
      }
      active_count = kept_count;
    }
    return chosen_;
  }

 private:
  static constexpr uint64_t kNone = ~uint64_t{0};

  // An edge between two components.
  struct Link {
    uint64_t key;
    int a;
    int b;
  };

  // Contracts the cheapest link of each component, labels the new components and returns their
  // count.
  int merge_components(int component_count) {
    int merged_count = 0;
    for (int component = 0; component < component_count; ++component) {
      parent_[component] = component;
      if (cheapest_[component] != kNone) {
        const Link& link = links_[cheapest_[component] & kSortKeyIndexMask];
        const int other = link.a ^ link.b ^ component;
        // If two components chose the same link, the lower index becomes the root.
        if (cheapest_[other] != cheapest_[component] || other < component) {
          parent_[component] = other;
          chosen_.push_back(link.key & kSortKeyIndexMask);
          continue;
        }
      }
      label_[component] = merged_count++;
    }
    for (int component = 0; component < component_count; ++component) {
      int root = parent_[parent_[parent_[component]]];
      while (parent_[root] != root) root = parent_[root] = parent_[parent_[root]];
      parent_[component] = root;
      label_[component] = label_[root];
    }
    return merged_count;
  }

  const Vector<Edge>& edges_;
  Vector<Link> links_;
  Vector<uint64_t> cheapest_;
  Vector<int> parent_;
  Vector<int> label_;
  Vector<int> chosen_;
};

// Returns each node's mean edge cost, which scales its step size, because density may vary by
// orders of magnitude. Costs are clamped to `kMaxCostRatio` x the fourth largest of `kSampleCount`
// samples. The longest edges are excluded, because one big-M value may encode all missing arcs.
Vector<double> compute_step_scales(const Graph& graph) {
  constexpr size_t kSampleCount = 32;
  constexpr double kMaxCostRatio = 30;
  constexpr double kBigMFraction = 0.9999;
  double longest = 0;
  for (const Edge& edge : graph.edges) longest = max_value(longest, edge.distance);
  const auto is_counted = [&](const Edge& edge) {
    return !edge.is_quadrant_neighbour & (edge.distance < kBigMFraction * longest);
  };
  const auto get_counted_cost = [&](const Edge& edge) {
    return is_counted(edge) ? std::abs(graph.get_cost(edge)) : 0;
  };
  double negated_costs[4] = {};
  for (size_t i = 0; i < kSampleCount; ++i) {
    insert_into_smallest(negated_costs, 4,
                         -get_counted_cost(graph.edges[i * graph.edges.size() / kSampleCount]));
  }
  const double max_cost = -negated_costs[3] * kMaxCostRatio;

  Vector<double> scales(graph.penalties.size());
  Vector<int> degrees(scales.size());
  for (const Edge& edge : graph.edges) {
    const double clamped_cost = min_value(get_counted_cost(edge), max_cost);
    for (const int node : {edge.a, edge.b}) {
      scales[node] += clamped_cost;
      degrees[node] += is_counted(edge);
    }
  }
  for (size_t node = 0; node < scales.size(); ++node) scales[node] /= std::max(degrees[node], 1);
  return scales;
}

}  // namespace

void run_subgradient_ascent(const Nodes& nodes, Graph& graph, int rounds, Budget& budget) {
  if (rounds == 0 || graph.edges.empty()) return;
  const int size = nodes.size();
  Vector<Edge> edges;
  edges.reserve(graph.edges.size() + size);
  const auto is_full = [&](int node) { return nodes.get_fixed_edges()[node][1] >= 0; };
  for (const Edge& edge : graph.edges) {
    if (!is_full(edge.a) && !is_full(edge.b)) edges.push_back(edge);
  }
  for (int a = 0; a < size; ++a) {
    for (const int b : nodes.get_fixed_edges()[a]) {
      if (a < b) edges.push_back({a, b, -kForbiddenCost, false});
    }
  }

  Vector<double> momentum(size);
  Vector<double>& penalties = graph.penalties;
  const Vector<double> scale = compute_step_scales(graph);
  Vector<int> degree(size);
  SpanningForest forest(size, edges);
  const double decay = std::pow(kFinalStepSize / kInitialStepSize, 1.0 / rounds);
  double step = kInitialStepSize;
  for (int i = 0; i < rounds && (i == 0 || budget.poll_remaining_seconds() > 0); ++i) {
    std::fill(degree.begin(), degree.end(), 0);
    for (const int e : forest.compute_edges(penalties)) {
      ++degree[edges[e].a];
      ++degree[edges[e].b];
    }
    for (int node = 0; node < size; ++node) {
      momentum[node] = kMomentumFactor * momentum[node] +
                       (1 - kMomentumFactor) * (std::min(degree[node], 5) - 2);
      penalties[node] += step * scale[node] * momentum[node];
    }
    step *= decay;
  }
}

}  // namespace ptrnet::tsp
