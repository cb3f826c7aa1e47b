// Each edge is a variable, and each node has degree 2, so an assignment is a cycle cover. Its
// cycles are merged by 2-opt moves where possible. Each cycle that remains yields a cut constraint.
//
// In a directed graph the degree constraints are a bipartite perfect matching, which clause
// learning handles poorly. So a matching is maintained by augmenting paths: it supplies the values
// of decisions, and a Hall violator is the conflict when none exists.
#include "tsp/cpu/hamiltonian_cycle.h"

#include "tsp/cpu/nodes.h"

namespace ptrnet::tsp {
namespace {

class CycleTheory : public Theory {
 public:
  CycleTheory(const SparseGraph& graph, Budget& budget)
      : graph_(graph),
        budget_(budget),
        size_(static_cast<int>(graph.fixed_edges.size())),
        solver_(graph.is_preferred),
        incident_edges_(size_),
        matched_edges_(size_, -1),
        path_edges_(size_, -1) {
    for (size_t edge = 0; edge < graph.edges.size(); ++edge) {
      const auto [a, b] = graph.edges[edge];
      incident_edges_[a].push_back(edge);
      incident_edges_[b].push_back(edge);
      if (graph.directed && graph.is_preferred[edge] && matched_edges_[a] < 0 &&
          matched_edges_[b] < 0) {
        matched_edges_[a] = edge;
        matched_edges_[b] = edge;
      }
    }
    for (int node = 0; node < size_; ++node) {
      const int free_degree = (graph.fixed_edges[node][0] < 0) + (graph.fixed_edges[node][1] < 0);
      add_degree_constraints(node, free_degree);
      if (graph.directed && Nodes::is_departure(node) && free_degree > 0 &&
          matched_edges_[node] < 0)
        unmatched_nodes_.push_back(node);
    }
  }

  CycleSearchResult run_search() {
    const SatStatus status = solver_.solve(*this, budget_);
    CycleSearchResult result{status, {}};
    if (status == SatStatus::kSatisfiable) append_linked_nodes(cover_, 0, result.cycle);
    return result;
  }

  std::optional<Vector<Literal>> find_conflict(const Literal* first, const Literal* last) override {
    if (!graph_.directed) return std::nullopt;
    for (; first < last; ++first) {
      const int edge = *first / 2;
      const auto [a, b] = graph_.edges[edge];
      if (*first != make_literal(edge, false) || matched_edges_[a] != edge) continue;
      matched_edges_[a] = -1;
      matched_edges_[b] = -1;
      unmatched_nodes_.push_back(Nodes::is_departure(a) ? a : b);
    }
    for (; !unmatched_nodes_.empty(); unmatched_nodes_.pop_back()) {
      if (auto conflict = augment_matching(unmatched_nodes_.back())) return conflict;
    }
    return std::nullopt;
  }

  bool choose_phase(int edge, bool saved_phase) const override {
    return graph_.directed ? matched_edges_[graph_.edges[edge][0]] == edge : saved_phase;
  }

  Vector<Constraint> find_violated_constraints() override {
    cover_ = graph_.fixed_edges;
    for (size_t edge = 0; edge < graph_.edges.size(); ++edge) {
      if (!solver_.is_true(make_literal(edge, true))) continue;
      add_link(cover_, graph_.edges[edge][0], graph_.edges[edge][1]);
    }
    label_cycles();
    while (merge_cycles()) continue;

    // The largest cycle's cut is long and rarely needed. A single cycle yields no cut.
    const auto by_size = [](const auto& a, const auto& b) { return a.size() < b.size(); };
    std::max_element(cycles_.begin(), cycles_.end(), by_size)->clear();
    Vector<Constraint> cuts;
    for (const Vector<int>& cycle : cycles_) {
      if (!cycle.empty()) append_cuts(cycle, cuts);
    }
    return cuts;
  }

 private:
  int get_opposite_node(int edge, int node) const {
    return graph_.edges[edge][0] ^ graph_.edges[edge][1] ^ node;
  }

  // Returns the index of the edge (a, b), or -1.
  int find_edge(int a, int b) const {
    if (incident_edges_[a].size() > incident_edges_[b].size()) std::swap(a, b);
    for (const int edge : incident_edges_[a]) {
      if (get_opposite_node(edge, a) == b) return edge;
    }
    return -1;
  }

  void add_degree_constraints(int node, int free_degree) {
    const int edge_count = static_cast<int>(incident_edges_[node].size());
    for (const bool value : {true, false}) {
      Constraint constraint{{}, value ? free_degree : edge_count - free_degree};
      for (const int edge : incident_edges_[node])
        constraint.literals.push_back(make_literal(edge, value));
      solver_.add_constraint(std::move(constraint));
    }
  }

  // Matches `root` along a shortest augmenting path over edges that are not false. If there is
  // none, the nodes reached on the side of `root` have too few neighbours, and the result is the
  // clause of the false edges that would give them more.
  std::optional<Vector<Literal>> augment_matching(int root) {
    Vector<int> queue = {root};
    int end = -1;
    for (size_t i = 0; i < queue.size() && end < 0; ++i) {
      budget_.add_work(1 + incident_edges_[queue[i]].size() / 2);
      for (const int edge : incident_edges_[queue[i]]) {
        const int node = get_opposite_node(edge, queue[i]);
        if (solver_.is_false(make_literal(edge, true)) || path_edges_[node] >= 0) continue;
        path_edges_[node] = edge;
        if (matched_edges_[node] < 0) {
          end = node;
          break;
        }
        queue.push_back(get_opposite_node(matched_edges_[node], node));
      }
    }
    Vector<Literal> clause;
    for (size_t i = 0; i < queue.size() && end < 0; ++i) {
      for (const int edge : incident_edges_[queue[i]]) {
        if (path_edges_[get_opposite_node(edge, queue[i])] < 0)
          clause.push_back(make_literal(edge, true));
      }
    }
    Vector<int> path;
    for (int node = end; node >= 0;) {
      path.push_back(path_edges_[node]);
      const int parent = get_opposite_node(path.back(), node);
      node = parent == root ? -1 : get_opposite_node(matched_edges_[parent], parent);
    }
    for (size_t i = 1; i < queue.size(); ++i) {
      path_edges_[get_opposite_node(matched_edges_[queue[i]], queue[i])] = -1;
    }
    if (end < 0) return clause;
    path_edges_[end] = -1;
    for (const int edge : path) {
      for (const int node : graph_.edges[edge]) matched_edges_[node] = edge;
    }
    return std::nullopt;
  }

  void label_cycles() {
    cycles_.clear();
    labels_.assign(size_, -1);
    for (int node = 0; node < size_; ++node) {
      if (labels_[node] >= 0) continue;
      append_linked_nodes(cover_, node, cycles_.emplace_back());
      for (const int member : cycles_.back())
        labels_[member] = static_cast<int>(cycles_.size()) - 1;
    }
  }

  // Makes one pass of 2-opt moves between different cycles. Returns whether any applied.
  bool merge_cycles() {
    budget_.add_work(graph_.edges.size() / 4);
    bool has_merged = false;
    for (const auto [a, b] : graph_.edges)
      has_merged |= labels_[a] != labels_[b] && try_merge(a, b);
    return has_merged;
  }

  // Replaces (a, next_a) and (b, next_b) with (a, b) and (next_a, next_b), if that edge exists.
  bool try_merge(int a, int b) {
    for (const int next_a : cover_[a]) {
      for (const int next_b : cover_[b]) {
        if (has_link(graph_.fixed_edges, a, next_a) || has_link(graph_.fixed_edges, b, next_b) ||
            find_edge(next_a, next_b) < 0)
          continue;
        replace_link(a, next_a, b);
        replace_link(b, next_b, a);
        replace_link(next_a, a, next_b);
        replace_link(next_b, b, next_a);
        int kept = labels_[a];
        int removed = labels_[b];
        if (cycles_[kept].size() < cycles_[removed].size()) std::swap(kept, removed);
        for (const int node : std::exchange(cycles_[removed], {})) {
          labels_[node] = kept;
          cycles_[kept].push_back(node);
        }
        return true;
      }
    }
    return false;
  }

  void replace_link(int node, int old_neighbour, int new_neighbour) {
    cover_[node][cover_[node][1] == old_neighbour] = new_neighbour;
  }

  // A tour has two edges across the cut around `cycle`: if directed, one in and one out.
  void append_cuts(const Vector<int>& cycle, Vector<Constraint>& cuts) const {
    const size_t first = cuts.size();
    cuts.resize(first + 1 + graph_.directed, {{}, 2 - graph_.directed});
    for (const int node : cycle) {
      for (const int edge : incident_edges_[node]) {
        if (labels_[get_opposite_node(edge, node)] == labels_[node]) continue;
        cuts[first + (graph_.directed && Nodes::is_departure(node))].literals.push_back(
            make_literal(edge, true));
      }
    }
  }

  const SparseGraph& graph_;
  Budget& budget_;
  const int size_;
  SatSolver solver_;
  Vector<Vector<int>> incident_edges_;

  Vector<int> matched_edges_;    // per node, or -1
  Vector<int> unmatched_nodes_;  // the departure nodes among them
  Vector<int> path_edges_;       // per node: the edge by which `augment_matching` reached it

  Links cover_;
  Vector<Vector<int>> cycles_;  // of `cover_`; a merged cycle is empty
  Vector<int> labels_;          // per node: its index in `cycles_`
};

}  // namespace

CycleSearchResult find_hamiltonian_cycle(const SparseGraph& graph, Budget& budget) {
  return CycleTheory(graph, budget).run_search();
}

}  // namespace ptrnet::tsp
