// Simulated annealing over ruin-and-recreate iterations. It records its best feasible solution.
//
// While every job is on a route, routes may violate load, time and distance limits, at penalty
// weights that adapt so that only a few do. While jobs are unassigned, the limits are hard.
#pragma once

#include <array>
#include <vector>

#include "vrp/operators/local_search.h"
#include "vrp/operators/recreate.h"
#include "vrp/operators/ruin.h"
#include "vrp/search/route_pool.h"

namespace ptrnet::vrp {

// Compared lexicographically.
struct Score {
  static constexpr Prize kNoSolution = kLockedPrize << 24;

  Prize lost_prize = kNoSolution;
  double peak = 0;  // 0 for `Objective::kDistance`
  double cost = 0;  // with the reassignment penalty

  bool operator<(const Score& other) const;
};

struct ScoredSolution {
  Routes routes;
  Score score;

  bool operator<(const ScoredSolution& other) const { return score < other.score; }
};

// The temperature falls geometrically until the budget's progress is `end_progress`. Its unit is
// the cost of `Problem::spacing`.
struct AnnealingSchedule {
  double start_temperature;
  double end_temperature;
  double end_progress;
};

class Annealer {
 public:
  Annealer(const Problem& problem, Budget& budget, uint64_t seed);

  // From now on, each client that is on another vehicle than in `initial_routes` costs `weight`.
  void set_reassignment_penalty(const Routes& initial_routes, double weight);

  // Multiplies the load penalty's weight and its bounds by `factor`.
  void scale_load_weight(double factor) {
    load_penalty_.weight *= factor;
    load_penalty_.min_weight *= factor;
  }

  // Leaves `jobs` unassigned until `minimise_unassigned` ends.
  void exclude_jobs(const std::vector<int>& jobs);

  // Makes `routes` feasible, inserts the other jobs where they fit, and resets the best solution.
  // `routes` must have whole jobs of `Problem::jobs`, on compatible vehicles.
  void start_from(const Routes& routes);

  // The same, but inserts every job, with penalties. There may be no best solution for a while.
  void start_with_penalties(const Routes& routes);

  // Searches until all jobs but the excluded are served, or the progress is `end_progress`.
  void minimise_unassigned(double temperature, double end_progress);

  // Minimises the objective, without lowering the served prize.
  void minimise_objective(AnnealingSchedule schedule);

  // From now on, the feasible routes of good solutions are added to `pool`.
  void set_route_pool(RoutePool& pool) { pool_ = &pool; }

  const ScoredSolution& best() const { return best_; }
  bool has_best() const { return best_.score.lost_prize < Score::kNoSolution; }
  bool lacks_jobs() const { return best_.score.lost_prize > excluded_prize_; }
  Routes list_current_routes() const { return solution_.list_routes(); }

 private:
  // The adaptive weight of one kind of violation.
  struct Penalty {
    double weight;
    double min_weight;
    int route_count = 0;          // of the routes that have the violation now
    int64_t route_count_sum = 0;  // over the iterations of this round

    double get_weight_ratio() const { return weight / min_weight; }
    void update_weight(double target_route_count, double step);
  };

  enum class Phase { kRemoveViolations, kInsertUnassigned, kImprove, kHoldPeak };

  bool has_few_unassigned() const {
    return unassigned_.size() <= 4 + static_cast<int>(problem_.jobs.size()) / 20;
  }
  bool has_soft_constraints() const { return evaluator_.time_weight < INFINITY; }
  void relax_constraints();
  void enforce_constraints();
  void load_solution(const Routes& routes);
  void insert_unassigned();
  bool try_insertion(int job, int64_t& wasted_work);

  void run_annealing(AnnealingSchedule schedule, Phase phase);
  bool is_phase_over();
  void update_weights(double progress, double progress_step);
  void update_peak_target(double progress);
  int select_centre();
  int sample_client_by_arc_distance();
  int get_swept_client(int offset) const;
  void run_iteration(int centre, double temperature);
  bool should_free_capacity(int centre);
  bool recreate_with_forbidden_arcs(AcceptanceThreshold threshold);
  Prize select_unassigned_jobs(int centre);
  void try_local_move(int node, double temperature);

  // Returns the fall in penalised cost since the last commit.
  double compute_gain() const;
  void commit_edits();
  void accept_edits();
  void add_to_pool(int vehicle);
  void set_unassigned(int job, bool is_unassigned);

  // Adds a route to the solution's totals if `sign` is 1, and removes it if `sign` is -1.
  void tally_route(const Route& route, int vehicle, int sign);
  void tally_all_routes();
  double get_peak() const { return std::max(peak_tree_[1], problem_.peak_floor); }
  void record_if_best();

  const Problem& problem_;
  Budget& budget_;
  Random random_;
  Solution solution_;
  CostEvaluator evaluator_;
  Ruin ruin_;
  Recreate recreate_;
  LocalSearch local_search_;
  ScoredSolution best_;
  RoutePool* pool_ = nullptr;
  double min_cost_ = INFINITY;  // of any best solution so far
  Phase phase_ = Phase::kImprove;

  IndexSet unassigned_;  // the jobs on no route, without the excluded
  Prize unassigned_prize_ = 0;
  Prize excluded_prize_ = 0;

  // The search's own prize of each job. It is 0 for an excluded job, and `kInsertUnassigned` adds
  // an absence count.
  std::vector<Prize> prizes_;
  std::vector<int> removed_jobs_;
  std::vector<int> selected_jobs_;  // the unassigned jobs that this iteration tries to insert
  size_t sweep_index_ = 0;          // in `Problem::clients`

  double cost_ = 0;  // as in `Score`, without routes that have a forbidden arc
  IndexSet infeasible_routes_;
  std::vector<double> peak_tree_;  // a binary tree of maxima, with a leaf for each vehicle
  double target_infeasible_count_ = 0;
  Penalty load_penalty_;
  Penalty time_penalty_;
  Penalty distance_penalty_;
  double base_peak_weight_;
  double peak_weight_growth_;  // during one annealing run
};

}  // namespace ptrnet::vrp
