#include "tsp/cpu/lin_kernighan.h"

namespace ptrnet::tsp {
namespace {

// A move takes time proportional to the nodes that it shifts in the array. These limits keep the
// search time linear in the node count; the second applies to steps that do not improve.
constexpr int kMaxMovedNodes = 50'000;
constexpr int kMaxTentativeMovedNodes = 1000;

// A chain is abandoned once it has moved this many nodes, or lengthened the tour by this many mean
// spreads. The loss limit does not apply to a directed problem, which has fewer continuations.
constexpr int kMaxChainMovedNodes = 1500;
constexpr int kMaxLossInSpreads = 7;

// With coordinates, a step that stays near t1 is more likely to close, so its score includes the
// closing edge's cost divided by this value.
constexpr Cost kClosingDivisor = 8;

constexpr int kWorkPerMove = 8;
constexpr int kMovedNodesPerWork = 16;

}  // namespace

LinKernighan::LinKernighan(const Problem& problem, Tour& tour, Budget& budget)
    : problem_(problem), tour_(tour), budget_(budget), added_edges_(problem.size(), {-1, -1}) {}

// "Ahead" is the direction from t1 to t2, and r is a node's number of steps ahead of t2. With t4
// behind t3 the step is so far a 2-opt move, which leaves one choice of t6. With t4 ahead, t2..t3
// has become a cycle, which t5 and either of its neighbours must reopen.
//
// In a directed problem the edges behind t3 and t5 are fixed, so no segment is reversed.
//
// The applicable cases are unpredictable, so they are listed and then compared without branches.
template <bool Forward, bool Directed>
LinKernighan::Step LinKernighan::find_best_step(int t1, int t2, Cost gain, Cost margin) const {
  constexpr bool kAhead = Forward;
  constexpr bool kBack = !Forward;
  const Tour& tour = tour_;
  const int n = tour.size();
  const int p1 = tour.get_position(t1);
  const int p2 = tour.get_position(t2);

  // Returns the number of nodes moved if the segments begin at r = 0, a and b.
  const auto count_moved_nodes = [&](int a, int b) {
    return n - std::max({std::min(a, b), std::abs(a - b), n - std::max(a, b)});
  };

  struct Option {
    Cost gain;  // before t5-t6 is removed
    int p5;
    bool t4_ahead;
    bool t6_ahead;
  };
  const auto make_step = [&](int p3, Option option, bool improves) {
    const int p4 = tour.step_position(p3, option.t4_ahead == kAhead);
    const int p5 = option.p5;
    const int p6 = tour.step_position(p5, option.t6_ahead == kAhead);
    const Move moves[2][2] = {{{3, {{p5, p1, kAhead}, {p6, p3, kBack}, {p2, p4, kAhead}}},
                               {3, {{p3, p1, kAhead}, {p6, p4, kAhead}, {p5, p2, kBack}}}},
                              {{3, {{p4, p1, kAhead}, {p6, p2, kBack}, {p3, p5, kBack}}},
                               {3, {{p4, p1, kAhead}, {p6, p3, kAhead}, {p2, p5, kAhead}}}}};
    return Step{moves[option.t4_ahead][option.t6_ahead],
                tour.get_node(p3),
                tour.get_node(p4),
                tour.get_node(p5),
                tour.get_node(p6),
                option.gain + tour.get_edge_cost(p5, option.t6_ahead == kAhead),
                improves};
  };

  Cost best_score = INT64_MIN / 2;
  int best_p3 = -1;
  Option best{};
  for (const Candidate* x = problem_.get_candidates(t2); x->cost < gain; ++x) {
    const int t3 = x->node;
    const int p3 = tour.get_position(t3);
    const int r3 = tour.count_steps(p2, p3, kAhead);
    if (r3 == 1 || r3 == n - 1) continue;  // already an edge
    const int p_behind = tour.step_position(p3, kBack);
    const int behind = tour.get_node(p_behind);
    const int ahead = tour.get_node(tour.step_position(p3, kAhead));

    Option options[3 * Problem::kMaxCandidates + 1];
    int count = 0;
    Cost gain2 = gain - x->cost + tour.get_edge_cost(p3, kBack);
    if (!Directed && problem_.get_cost_lower_bound(t1, behind) < gain2 &&
        problem_.get_cost(t1, behind) < gain2 && count_moved_nodes(r3, r3) <= kMaxMovedNodes) {
      return {
          {2, {{p3, p1, kAhead}, {p_behind, p2, kBack}}}, t3, behind, behind, behind, gain2, true};
    }
    for (const Candidate* y = problem_.get_candidates(behind);
         !Directed && y->cost < gain2 - margin; ++y) {
      const int p5 = tour.get_position(y->node);
      const int r5 = tour.count_steps(p2, p5, kAhead);
      options[count] = {gain2 - y->cost, p5, false, r5 < r3};
      count += (r5 < r3 - 2) | ((r5 > r3) & (r5 < n - 1));
    }
    gain2 = gain - x->cost + tour.get_edge_cost(p3, kAhead);
    for (const Candidate* y = problem_.get_candidates(ahead); y->cost < gain2 - margin; ++y) {
      const int p5 = tour.get_position(y->node);
      const int r5 = tour.count_steps(p2, p5, kAhead);
      options[count] = {gain2 - y->cost, p5, true, true};
      count += r5 < r3;
      if (Directed) continue;
      options[count] = {gain2 - y->cost, p5, true, false};
      count += (r5 < r3) & (r5 > 0);
    }
    budget_.add_work(2 + count);

    const bool is_removable[2] = {!has_link(added_edges_, t3, behind),
                                  !has_link(added_edges_, t3, ahead)};
    int chosen = -1;
    for (int i = 0; i < count; ++i) {
      const Option& option = options[i];
      const int p5 = option.p5;
      const int side = option.t6_ahead == kAhead;
      const int edge = tour.wrap_position(p5 + side - 1);
      const int t6 = tour.get_node(tour.wrap_position(p5 + 2 * side - 1));
      const Cost gain3 = option.gain + tour.get_edge_cost(edge, true);
      const auto is_within_limit = [&](int limit) {
        return n <= limit || count_moved_nodes(r3, tour.count_steps(p2, p5, kAhead)) <= limit;
      };
      const Cost closing_cost = problem_.get_cost_lower_bound(t1, t6);
      if (closing_cost < gain3 && problem_.get_cost(t1, t6) < gain3 &&
          is_within_limit(kMaxMovedNodes))
        return make_step(p3, option, true);
      const Cost score =
          gain3 - (!Directed && problem_.has_points() ? closing_cost / kClosingDivisor : 0);
      const bool is_best = (score > best_score) & (gain3 > problem_.get_threshold(t6)) &
                           is_removable[option.t4_ahead] &
                           !has_link(added_edges_, tour.get_node(p5), t6) &
                           is_within_limit(kMaxTentativeMovedNodes);
      best_score += (score - best_score) * is_best;
      chosen += (i - chosen) * is_best;
    }
    if (chosen >= 0) {
      best = options[chosen];
      best_p3 = p3;
    }
  }
  return best_p3 < 0 ? Step{} : make_step(best_p3, best, false);
}

bool LinKernighan::try_chain(int t1, int t2, const ChainLimits& limits) {
  const Tour::Mark start = tour_.get_mark();
  const auto is_next = [&] {
    return tour_.get_node(tour_.step_position(tour_.get_position(t1), true)) == t2;
  };
  Cost gain = tour_.get_edge_cost(tour_.get_position(t1), is_next());
  bool improved = false;
  int moved_count = 0;
  const auto should_abandon = [&] {
    const Cost loss = tour_.get_mark().change - start.change;
    const bool exceeds_max_loss = loss > kMaxLossInSpreads * problem_.get_mean_spread();
    // A missing arc as the closing edge does not indicate a poor chain.
    return moved_count > kMaxChainMovedNodes ||
           (exceeds_max_loss && !problem_.is_directed() && !Problem::is_outlier(loss));
  };
  touched_nodes_.clear();
  for (int depth = limits.max_depth; !improved && depth-- > 0;) {
    const Cost margin = static_cast<Cost>(limits.margin * problem_.get_spread(t2));
    const Step step = problem_.is_directed()
                          ? (is_next() ? find_best_step<true, true>(t1, t2, gain, 0)
                                       : find_best_step<false, true>(t1, t2, gain, 0))
                          : (is_next() ? find_best_step<true, false>(t1, t2, gain, margin)
                                       : find_best_step<false, false>(t1, t2, gain, margin));
    improved = step.improves;
    if (!improved && (step.gain == 0 || depth == 0)) break;
    const int count = tour_.apply_move(step.move);
    budget_.add_work(kWorkPerMove + count / kMovedNodesPerWork);
    moved_count += count;
    for (const auto& [a, b] : {std::pair{t2, step.t3}, {step.t4, step.t5}}) {
      added_edges_[a] = {b, added_edges_[a][0]};
      added_edges_[b] = {a, added_edges_[b][0]};
      touched_nodes_.push_back(a);
      touched_nodes_.push_back(b);
    }
    t2 = step.t6;
    gain = step.gain;
    if (should_abandon()) break;
  }
  for (const int node : touched_nodes_) added_edges_[node] = {-1, -1};
  if (!improved) {
    tour_.roll_back(start);
    return false;
  }
  touched_nodes_.push_back(t2);
  touched_nodes_.push_back(t1);
  return true;
}

}  // namespace ptrnet::tsp
