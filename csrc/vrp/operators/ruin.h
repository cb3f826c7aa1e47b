// The first half of an iteration: removes strings of clients from nearby routes, as in Christiaens
// and Vanden Berghe, "Slack induction by string removals" (2020). The gaps are then sometimes
// reconnected differently, which moves whole tails that insertion could not.
#pragma once

#include <vector>

#include "common/random.h"
#include "vrp/evaluation/cost_evaluator.h"
#include "vrp/solution/solution.h"

namespace ptrnet::vrp {

class Ruin {
 public:
  Ruin(const Problem& problem, Solution& solution, const CostEvaluator& evaluator, Random& random);

  // Removes strings around the node `centre`, and appends their jobs to `removed_jobs`. If
  // `frees_capacity`, one string is from a route with residual capacity, however far away.
  void remove_strings(int centre, bool frees_capacity, std::vector<int>& removed_jobs);

  // Removes jobs from a route until it is empty or violates no hard constraint.
  void repair_route(int vehicle, std::vector<int>& removed_jobs);

 private:
  // A string was removed before `position`.
  struct Gap {
    int vehicle;
    int position;
  };

  // Returns a position whose removal helps with a hard constraint that `route` violates, or 0.
  int find_violation(const Route& route) const;

  int sample_vehicle_by_residual_capacity();
  int sample_empty_vehicle(int node);
  void remove_string(int node, double max_length, std::vector<int>& removed_jobs);
  void extend_to_clusters(RouteRange& range) const;
  void reconnect_gaps(int centre, std::vector<int>& removed_jobs);
  void change_vehicle(int vehicle, int centre, std::vector<int>& removed_jobs);

  // Returns whether the visits of `tail` can follow those before `head`, without at most
  // `max_ejection_count` that are incompatible or too heavy. Appends those to `ejected_nodes`.
  bool can_append_tail(Gap head, Gap tail, int max_ejection_count,
                       std::vector<int>& ejected_nodes) const;
  void swap_tails(Gap a, Gap b, std::vector<int>& removed_jobs);

  const Problem& problem_;
  Solution& solution_;
  const CostEvaluator& evaluator_;
  Random& random_;
  std::vector<Gap> gaps_;
  std::vector<int> ejected_nodes_;
  const double cluster_probability_;
  bool removes_clusters_ = false;  // in this iteration
};

}  // namespace ptrnet::vrp
