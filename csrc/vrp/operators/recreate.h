// The second half of an iteration: inserts jobs one at a time, each at its cheapest position.
#pragma once

#include <array>
#include <vector>

#include "vrp/operators/insertion.h"

namespace ptrnet::vrp {

// What an iteration may lose and still be accepted. Serving jobs comes first: while `prize` is
// positive, the iteration is accepted at any cost.
struct AcceptanceThreshold {
  double cost;
  Prize prize;
};

class Recreate {
 public:
  Recreate(const Problem& problem, Solution& solution, const CostEvaluator& evaluator,
           Random& random);

  // Inserts `jobs` in a randomly chosen order, and leaves in it those without a position. Each of
  // them takes its entry of `prizes` from the threshold. Returns false once that is exceeded.
  bool reinsert_within_threshold(AcceptanceThreshold threshold, const std::vector<Prize>& prizes,
                                 std::vector<int>& jobs);

  // Inserts `job` at any finite cost. Returns whether there was such a position.
  bool insert_unconditionally(int job);

 private:
  enum Order {
    kHeaviest,
    kFarthest,
    kNearest,
    kNarrowestWindow,
    kEarliestOpening,
    kLatestClosing,
    kOrderCount  // also stands for a random order
  };

  void sort_jobs(std::vector<int>& jobs);

  // Searches beyond the neighbours for an insertion that is cheaper than `insertion`.
  void widen_search(int job, Insertion& insertion);
  void apply_insertion(int job, const Insertion& insertion);

  const Problem& problem_;
  Solution& solution_;
  const CostEvaluator& evaluator_;
  Random& random_;
  InsertionFinder finder_;
  std::array<double, kOrderCount> order_weights_;
  std::vector<std::array<int32_t, kOrderCount>> sort_keys_;  // of each job
};

}  // namespace ptrnet::vrp
