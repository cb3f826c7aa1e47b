// The closed, symmetric TSP that the local search solves: integer costs and candidate lists.
#pragma once

#include "tsp/cpu/cost_scale.h"
#include "tsp/cpu/neighbours.h"
#include "tsp/cpu/nodes.h"

namespace ptrnet::tsp {

struct Candidate {
  Cost cost;
  int node;
};

class Problem {
 public:
  // No move can gain enough to remove an edge of this cost.
  static constexpr Cost kFixedCost = -(Cost{1} << 60);

  // Per node. The limit keeps a hub, which is a neighbour of every node, from slowing the search.
  static constexpr int kMaxCandidates = 32;

  // `graph.edges` must be sorted. Costs are scaled to the initial `tour`.
  Problem(const Nodes& nodes, const Graph& graph, const Vector<int>& tour);

  int size() const { return static_cast<int>(penalties_.size()); }
  bool is_directed() const { return nodes_.directed; }
  bool has_points() const { return point_count_ > 0; }
  bool is_fixed(int a, int b) const { return has_link(nodes_.get_fixed_edges(), a, b); }

  // The edge (a, b) must not be fixed.
  Cost get_cost(int a, int b) const {
    return scale_(nodes_.get_distance(a, b)) + penalties_[a] + penalties_[b];
  }

  // Returns a tight lower bound on get_cost(a, b) from the Euclidean distance, which is faster to
  // compute than most metrics.
  Cost get_cost_lower_bound(int a, int b) const {
    if (std::max(a, b) >= point_count_) return get_cost(a, b);
    const double radius = std::sqrt(compute_squared_distance(points_[a], points_[b])) - min_radius_;
    const double scaled =
        std::min<double>(radius * cost_per_radius_, CostScale::kMaxProportionalCost);
    return static_cast<Cost>(scaled) + penalties_[a] + penalties_[b];
  }

  // Returns whether `cost` is that of a missing arc or an outlier.
  static bool is_outlier(Cost cost) { return cost > CostScale::kMaxProportionalCost / 2; }

  // In ascending cost, terminated by a sentinel whose cost exceeds any gain.
  const Candidate* get_candidates(int node) const { return &candidates_[list_offsets_[node]]; }
  int get_candidate_count(int node) const { return candidate_counts_[node]; }

  // Returns the minimum gain for a chain to continue from `node`: the cost of its cheapest
  // candidate after those that are usually tour edges.
  Cost get_threshold(int node) const { return thresholds_[node]; }

  // A node's spread is the cost difference between its first and sixth candidates, which estimates
  // the loss from taking a worse edge there. `get_spread` is capped at the mean.
  Cost get_mean_spread() const { return mean_spread_; }
  Cost get_spread(int node) const { return spreads_[node]; }

  // Returns the gain at which the initial tour's cost has halved and the scale must be recomputed.
  Cost get_rescaling_gain() const { return rescaling_gain_; }

 private:
  Problem(const Nodes& nodes, const Graph& graph, const Vector<double>& legs);

  void build_candidate_lists(const Graph& graph);

  const Nodes& nodes_;
  CostScale scale_;
  const Point* points_;
  int point_count_;  // nodes below this index have coordinates
  double cost_per_radius_;
  double min_radius_;
  Cost mean_spread_;
  Cost rescaling_gain_;
  Vector<Cost> penalties_;
  Vector<Cost> thresholds_;
  Vector<Cost> spreads_;
  Vector<int> list_offsets_;
  Vector<int> candidate_counts_;
  Vector<Candidate> candidates_;
};

}  // namespace ptrnet::tsp
