#include "vrp/search/annealer.h"

#include <utility>

#include "vrp/construction/route_slicer.h"

namespace ptrnet::vrp {
namespace {

constexpr int kIterationsPerRound = 16;     // between updates of the temperature and the weights
constexpr int kLocalMovesPerIteration = 2;  // few moves keep shipments whole, so those get 0.5
constexpr int kSweepWidth =
    500;  // local moves are tried among this many clients ahead of the sweep

// The probabilities of centring an iteration on an infeasible route, while there are too many, and
// on an unassigned job.
constexpr double kInfeasibleCentreProbability = 0.33;
constexpr double kUnassignedCentreProbability = 0.4;
constexpr size_t kMaxSelectedJobs = 3;
constexpr double kForbiddenArcProbability = 0.2;

// Precedence leaves routes with a few long arcs. With shipments and no windows, the centre is the
// client with the longest arcs among this many.
constexpr int kCentreSampleCount = 5;

// The initial weights: of a mean demand in spacings, and of time in the distance that it covers.
constexpr double kInitialLoadWeight = 8;
constexpr double kInitialTimeWeight = 2;
constexpr double kInitialDistanceWeight = 2;
constexpr double kMinWeightFraction = 0.2;
constexpr double kWeightRange = 1e4;

// A warm start begins with higher weights, since a short search has no time to regain feasibility.
constexpr double kWarmStartWeightFactor = 10;

// The weights adapt towards this mean number of overloaded routes or, early in a run, this fraction
// of all routes. The target for late routes is lower by a factor.
constexpr double kTargetInfeasibleCount = 0.35;
constexpr double kTargetInfeasibleFraction = 0.06;
constexpr double kLateTargetFactor = 0.7;

// The maximum change of a weight's logarithm over a run, and the bounds of its step in a round.
constexpr double kAdaptationRate = 30;
constexpr double kMinAdaptationStep = 0.01;
constexpr double kMaxAdaptationStep = 0.2;

// `kRemoveViolations`: its fraction of `minimise_unassigned`, the factor on its adaptation rate,
// and the ratio of its end temperature to its start temperature.
constexpr double kViolationPhaseFraction = 0.75;
constexpr double kViolationPhaseRate = 0.3;
constexpr double kViolationPhaseCooling = 0.5;

// When the load weight exceeds this multiple of its minimum, an iteration on an overloaded route
// also ruins, with this probability, a route with high residual capacity.
constexpr double kPersistentOverloadRatio = 15;
constexpr double kFreeCapacityProbability = 0.5;

// `kRemoveViolations` is abandoned if, at this weight ratio, this fraction of the routes is late.
constexpr double kAbandonRatio = 200;
constexpr double kAbandonFraction = 0.2;

// Routes pay for a peak above a target, which lies a fraction below the best peak. During a run the
// fraction falls and the weight grows. A last phase holds the best peak and minimises the cost.
constexpr double kPeakTargetMargin = 0.03;
constexpr double kPeakTargetMarginDecay = 0.06;
constexpr double kPeakWeight = 8;
constexpr double kPeakWeightGrowth = 30;
constexpr double kHoldPeakWeightFactor = 1e3;
constexpr double kHoldPeakFraction = 0.12;

// Without an empty vehicle, construction stops once failed insertions have taken this much work.
// The part per job applies only before the deadline.
constexpr int64_t kMaxWastedWork = 20'000'000;
constexpr int64_t kMaxWastedWorkPerJob = 1'000;

constexpr double kPooledCostMargin =
    0.1;  // routes are pooled from solutions this close to the best
constexpr double kMinRelativeImprovement = 1e-12;  // above the drift of the incremental cost

}  // namespace

bool Score::operator<(const Score& other) const {
  if (lost_prize != other.lost_prize) return lost_prize < other.lost_prize;
  const bool is_tie = std::abs(peak - other.peak) <= kRoundingTolerance * std::abs(peak);
  return is_tie ? cost < other.cost - kMinRelativeImprovement * other.cost : peak < other.peak;
}

void Annealer::Penalty::update_weight(double target_route_count, double step) {
  const double mean_count = 1.0 * std::exchange(route_count_sum, 0) / kIterationsPerRound;
  if (mean_count == 0 && weight == min_weight) return;
  const double error = std::min(mean_count / target_route_count - 1, 2.0);
  weight = std::clamp(weight * std::exp(step * error), min_weight, kWeightRange * min_weight);
}

Annealer::Annealer(const Problem& problem, Budget& budget, uint64_t seed)
    : problem_(problem),
      budget_(budget),
      random_(seed),
      solution_(problem),
      evaluator_(problem),
      ruin_(problem, solution_, evaluator_, random_),
      recreate_(problem, solution_, evaluator_, random_),
      local_search_(problem, solution_, evaluator_),
      prizes_(problem.node_count),
      peak_tree_(problem.minimises_peak() ? 2 * problem.vehicle_count() : 0),
      peak_weight_growth_(kPeakWeightGrowth) {
  double total_size = 0;
  for (const int job : problem.jobs) {
    total_size += problem.job_sizes[job] / problem.dimension_count;
    prizes_[job] = 1 + (problem.prizes[job] >= kLockedPrize ? kLockedPrize : 0);
  }
  const auto make_penalty = [&](double weight_in_distance) {
    const double weight = weight_in_distance * problem.mean_distance_cost;
    const double factor = problem.data.has_initial_clients() ? kWarmStartWeightFactor : 1;
    return Penalty{factor * weight, kMinWeightFraction * weight};
  };
  load_penalty_ = make_penalty(kInitialLoadWeight * problem.spacing * problem.jobs.size() /
                               (total_size > 0 ? total_size : 1));
  time_penalty_ = make_penalty(kInitialTimeWeight * problem.distance_per_time);
  distance_penalty_ = make_penalty(kInitialDistanceWeight);
  base_peak_weight_ =
      kPeakWeight * (evaluator_.minimises_distance_peak ? 1 : problem.distance_per_time);
}

void Annealer::set_reassignment_penalty(const Routes& initial_routes, double weight) {
  evaluator_.reassignment_weight = weight;
  evaluator_.initial_vehicles.assign(problem_.node_count, kNoVehicle);
  for (size_t vehicle = 0; vehicle < initial_routes.size(); ++vehicle) {
    for (const int node : initial_routes[vehicle]) evaluator_.initial_vehicles[node] = vehicle;
  }
}

void Annealer::exclude_jobs(const std::vector<int>& jobs) {
  for (const int job : jobs) {
    prizes_[job] = 0;
    excluded_prize_ += problem_.prizes[job];
  }
}

void Annealer::start_from(const Routes& routes) {
  best_.score = {};
  enforce_constraints();
  load_solution(routes);
  if (problem_.minimises_peak()) {
    evaluator_.peak_target = std::max(get_peak(), problem_.min_peak);
    evaluator_.peak_weight = base_peak_weight_;
  }
  insert_unassigned();
}

void Annealer::start_with_penalties(const Routes& routes) {
  best_.score = {};
  // Some runs begin with a low peak weight, and so reach other route structures.
  peak_weight_growth_ = kPeakWeightGrowth * std::pow(kPeakWeightGrowth, random_.next_uniform());
  relax_constraints();
  load_solution(routes);
  insert_unassigned();
}

void Annealer::minimise_unassigned(double temperature, double end_progress) {
  const double start_progress = budget_.progress();
  const double length = end_progress - start_progress;
  const bool may_fit = 2 * unassigned_.size() <= static_cast<int>(problem_.jobs.size()) + 20;
  if (lacks_jobs() && may_fit && !budget_.is_exhausted()) {
    relax_constraints();
    insert_unassigned();
    run_annealing({temperature, kViolationPhaseCooling * temperature,
                   start_progress + kViolationPhaseFraction * length},
                  Phase::kRemoveViolations);
    if (lacks_jobs() && !budget_.is_exhausted()) {
      enforce_constraints();
      load_solution(solution_.list_routes());
      insert_unassigned();
    }
  }
  end_progress =
      std::min(end_progress, budget_.progress() + (1 - kViolationPhaseFraction) * length);
  if (has_few_unassigned()) {
    run_annealing({temperature, temperature, end_progress}, Phase::kInsertUnassigned);
  }
  prizes_ = problem_.prizes;
  excluded_prize_ = 0;
  if (!lacks_jobs() || !has_best() || budget_.is_exhausted()) return;
  enforce_constraints();
  load_solution(best_.routes);
}

void Annealer::minimise_objective(AnnealingSchedule schedule) {
  if (problem_.minimises_peak()) {
    // Afterwards most routes are below the peak, and can be made cheaper.
    AnnealingSchedule first = schedule;
    first.end_progress -= kHoldPeakFraction * (schedule.end_progress - budget_.progress());
    run_annealing(first, Phase::kImprove);
    if (!has_best() || budget_.is_exhausted()) return;
    load_solution(best_.routes);
    schedule.start_temperature = std::sqrt(schedule.start_temperature * schedule.end_temperature);
    run_annealing(schedule, Phase::kHoldPeak);
  } else {
    run_annealing(schedule, Phase::kImprove);
  }
  if (pool_) {
    for (const int vehicle : solution_.nonempty_vehicles().elements()) add_to_pool(vehicle);
  }

  // In a large solution some route may have been infeasible at all times, so the best is outdated.
  if (infeasible_routes_.empty() || (!lacks_jobs() && cost_ > best_.score.cost)) return;
  enforce_constraints();
  load_solution(solution_.list_routes());
  insert_unassigned();
}

void Annealer::relax_constraints() {
  evaluator_.load_weight = load_penalty_.weight;
  evaluator_.time_weight = time_penalty_.weight;
  evaluator_.distance_weight = distance_penalty_.weight;
  evaluator_.allows_forbidden_arcs = problem_.travel.has_forbidden_arcs();
}

void Annealer::enforce_constraints() {
  evaluator_.load_weight = INFINITY;
  evaluator_.time_weight = INFINITY;
  evaluator_.distance_weight = INFINITY;
  evaluator_.allows_forbidden_arcs = false;
}

void Annealer::load_solution(const Routes& routes) {
  solution_.assign(routes);
  for (int vehicle = 0; vehicle < solution_.route_count(); ++vehicle) {
    ruin_.repair_route(vehicle, removed_jobs_);
    solution_.commit();
  }
  unassigned_.clear();
  unassigned_prize_ = 0;
  for (const int job : problem_.jobs) {
    if (solution_.get_vehicle(job) == kNoVehicle && prizes_[job] > 0) set_unassigned(job, true);
  }
  tally_all_routes();
}

void Annealer::insert_unassigned() {
  std::vector<int> jobs = unassigned_.elements();
  const auto sort_jobs = [&] {
    std::stable_sort(jobs.begin(), jobs.end(), [&](int a, int b) {
      return std::pair(problem_.prizes[a] >> 32, problem_.job_sizes[a]) >
             std::pair(problem_.prizes[b] >> 32, problem_.job_sizes[b]);
    });
  };
  int64_t wasted_work = 0;
  const int64_t max_wasted_work =
      kMaxWastedWork +
      (budget_.poll_remaining_seconds() > 0 ? kMaxWastedWorkPerJob * jobs.size() : 0);
  // A feasible solution is completed past the budget, but penalised insertions only within it.
  const auto should_continue = [&] {
    budget_.poll_remaining_seconds();
    if (has_soft_constraints() && budget_.is_exhausted()) return false;
    return wasted_work <= max_wasted_work || solution_.has_empty_vehicle();
  };
  const auto needs_slices = [&](int vehicle) {
    return !has_soft_constraints() && unassigned_.size() > RouteSlicer::kMinRouteSize &&
           solution_.route(vehicle).size() > RouteSlicer::kMinRouteSize;
  };
  const std::vector<int>& vehicles = solution_.nonempty_vehicles().elements();
  bool is_sliced = std::any_of(vehicles.begin(), vehicles.end(), needs_slices);

  sort_jobs();
  auto next = jobs.begin();
  for (; next != jobs.end() && !is_sliced && should_continue(); ++next) {
    is_sliced = try_insertion(*next, wasted_work) && needs_slices(solution_.get_vehicle(*next));
  }

  // Each batch at most doubles the solution, so in a random order most of its jobs have an assigned
  // neighbour. If time may run out, more jobs fit when they are inserted region by region.
  jobs.erase(jobs.begin(), next);
  if (!problem_.has_time_constraints() || solution_.has_empty_vehicle()) {
    for (size_t i = 1; i < jobs.size(); ++i) std::swap(jobs[i], jobs[random_.next_int(i + 1)]);
    sort_jobs();
  }
  for (next = jobs.begin(); next != jobs.end() && should_continue();) {
    const auto batch_size = std::max<int64_t>(problem_.jobs.size() - unassigned_.size(),
                                              (next - jobs.begin()) + RouteSlicer::kMinRouteSize);
    const auto end = next + std::min<int64_t>(batch_size, jobs.end() - next);
    RouteSlicer(problem_, solution_, budget_).insert_jobs({next, end}, [&](int job) {
      return should_continue() && try_insertion(job, wasted_work);
    });
    next = end;
  }
  solution_.work = 0;
  tally_all_routes();
  record_if_best();
}

bool Annealer::try_insertion(int job, int64_t& wasted_work) {
  solution_.work = 0;
  const bool is_inserted = recreate_.insert_unconditionally(job);
  solution_.recompute_totals();
  if (has_soft_constraints()) budget_.add_work(solution_.work / kNanosecondsPerWork);
  if (!is_inserted || !(compute_gain() > -INFINITY)) {
    solution_.roll_back();
    wasted_work += solution_.work;
    return false;
  }
  commit_edits();
  set_unassigned(job, false);
  if (problem_.minimises_peak() && !has_best()) {
    evaluator_.peak_target = std::max(evaluator_.peak_target, get_peak());
  }
  return true;
}

void Annealer::run_annealing(AnnealingSchedule schedule, Phase phase) {
  phase_ = phase;
  budget_.poll_remaining_seconds();
  const double start_progress = budget_.progress();
  const double start_temperature =
      problem_.spacing * problem_.mean_distance_cost * schedule.start_temperature;
  const double cooling = schedule.end_temperature / schedule.start_temperature;
  double previous_progress = 0;
  while (!is_phase_over() && budget_.progress() < schedule.end_progress) {
    const double progress =
        (budget_.progress() - start_progress) / (schedule.end_progress - start_progress);
    const double temperature = start_temperature * std::pow(cooling, progress);
    update_weights(progress, progress - std::exchange(previous_progress, progress));
    for (int iteration = 0; iteration < kIterationsPerRound && !is_phase_over(); ++iteration) {
      run_iteration(select_centre(), temperature);
      const int move_count = problem_.has_shipments ? iteration % 2 : kLocalMovesPerIteration;
      for (int move = 0; move < move_count; ++move) {
        try_local_move(get_swept_client(random_.next_int(kSweepWidth)), temperature);
      }
      budget_.add_work(std::exchange(solution_.work, 0) / kNanosecondsPerWork);
      for (Penalty* penalty : {&load_penalty_, &time_penalty_, &distance_penalty_}) {
        penalty->route_count_sum += penalty->route_count;
      }
    }
  }
}

bool Annealer::is_phase_over() {
  if (budget_.is_exhausted()) return true;
  if (phase_ >= Phase::kImprove) return false;
  const double max_count = 1 + kAbandonFraction * solution_.nonempty_vehicles().size();
  const auto is_hopeless = [&](const Penalty& penalty) {
    return penalty.get_weight_ratio() > kAbandonRatio && penalty.route_count > max_count;
  };
  return !lacks_jobs() || (phase_ == Phase::kRemoveViolations &&
                           (is_hopeless(time_penalty_) || is_hopeless(distance_penalty_)));
}

void Annealer::update_weights(double progress, double progress_step) {
  double step = std::max(kAdaptationRate * progress_step, kMinAdaptationStep);
  target_infeasible_count_ = std::max(
      kTargetInfeasibleCount * std::min(1.0, 4 * (1.01 - progress)),
      kTargetInfeasibleFraction * solution_.nonempty_vehicles().size() * (0.85 - progress));
  if (phase_ == Phase::kRemoveViolations) {
    target_infeasible_count_ = kTargetInfeasibleCount;
    step *= kViolationPhaseRate;
  }
  step = has_soft_constraints() && progress_step > 0 ? std::min(step, kMaxAdaptationStep) : 0;
  load_penalty_.update_weight(target_infeasible_count_, step);
  time_penalty_.update_weight(kLateTargetFactor * target_infeasible_count_, step);
  distance_penalty_.update_weight(kLateTargetFactor * target_infeasible_count_, step);
  if (has_soft_constraints() || unassigned_.empty()) relax_constraints();
  if (problem_.minimises_peak() && has_best()) update_peak_target(progress);
}

void Annealer::update_peak_target(double progress) {
  const bool holds_peak = phase_ == Phase::kHoldPeak;
  const double margin =
      holds_peak ? 0 : kPeakTargetMargin * std::pow(kPeakTargetMarginDecay, progress);
  const double min_peak = best_.score.lost_prize == 0 ? problem_.min_peak : problem_.peak_floor;
  evaluator_.peak_target =
      std::max(best_.score.peak - margin * (best_.score.peak - problem_.peak_origin), min_peak);
  const double factor = holds_peak
                            ? kHoldPeakWeightFactor
                            : kPeakWeightGrowth * std::pow(peak_weight_growth_, progress - 1);
  evaluator_.peak_weight = phase_ == Phase::kRemoveViolations ? 0 : factor * base_peak_weight_;
}

int Annealer::select_centre() {
  if (!unassigned_.empty() && random_.next_bernoulli(kUnassignedCentreProbability)) {
    return unassigned_.sample_element(random_);
  }
  if (infeasible_routes_.size() > 2 * target_infeasible_count_ &&
      random_.next_bernoulli(kInfeasibleCentreProbability)) {
    const Route& route = solution_.route(infeasible_routes_.sample_element(random_));
    int position = route.lateness() > 0 ? route.find_late_position() : 0;
    if (position == 0 && route.excess_load() > 0) position = route.find_overloaded_position();
    if (position == 0 || position > route.size()) position = 1 + random_.next_int(route.size());
    if (!route.empty()) return route[position].node;
  }
  ++sweep_index_;
  if (problem_.has_shipments_without_windows) return sample_client_by_arc_distance();
  return get_swept_client(0);
}

int Annealer::sample_client_by_arc_distance() {
  std::pair<double, int> best(-INFINITY, kNoNode);
  for (int sample = 0; sample < kCentreSampleCount; ++sample) {
    const int node = problem_.clients[random_.next_int(problem_.clients.size())];
    const int vehicle = solution_.get_vehicle(node);
    if (vehicle == kNoVehicle) return node;
    const Visit* visit = &solution_.route(vehicle)[solution_.get_position(node)];
    best = std::max(best, {visit[0].arc_distance + visit[1].arc_distance, node});
  }
  return best.second;
}

int Annealer::get_swept_client(int offset) const {
  return problem_.clients[(sweep_index_ + offset) % problem_.clients.size()];
}

void Annealer::run_iteration(int centre, double temperature) {
  const double tolerance = -temperature * std::log(random_.next_uniform());
  selected_jobs_.clear();
  AcceptanceThreshold threshold{tolerance,
                                unassigned_.empty() ? 0 : select_unassigned_jobs(centre)};
  removed_jobs_ = selected_jobs_;
  const size_t selected_count = selected_jobs_.size();
  ruin_.remove_strings(centre, should_free_capacity(centre), removed_jobs_);
  threshold.cost += compute_gain();
  solution_.work += 150;
  const bool tries_forbidden_arcs = selected_count > 1 && problem_.travel.has_forbidden_arcs() &&
                                    !has_soft_constraints() &&
                                    random_.next_bernoulli(kForbiddenArcProbability);
  const bool is_promising =
      tries_forbidden_arcs ? recreate_with_forbidden_arcs(threshold)
                           : recreate_.reinsert_within_threshold(threshold, prizes_, removed_jobs_);
  const bool displaces_many =
      phase_ == Phase::kInsertUnassigned && removed_jobs_.size() > selected_count + 1;
  if (!is_promising || displaces_many) return solution_.roll_back();
  solution_.recompute_totals();
  for (const int job : removed_jobs_) threshold.prize -= prizes_[job];
  const double gain = compute_gain();
  if (!(gain > -INFINITY) || (threshold.prize == 0 && gain + tolerance < 0)) {
    return solution_.roll_back();
  }
  for (const int job : selected_jobs_) set_unassigned(job, false);
  for (const int job : removed_jobs_) set_unassigned(job, true);
  accept_edits();
}

bool Annealer::should_free_capacity(int centre) {
  if (phase_ != Phase::kRemoveViolations) return false;
  if (load_penalty_.get_weight_ratio() <= kPersistentOverloadRatio) return false;
  const int vehicle = solution_.get_vehicle(centre);
  return vehicle != kNoVehicle && solution_.route(vehicle).excess_load() > 0 &&
         random_.next_bernoulli(kFreeCapacityProbability);
}

// In a sparse graph some jobs fit only together, which single insertions cannot find. So they are
// inserted with forbidden arcs allowed, and those that still use one are removed again.
bool Annealer::recreate_with_forbidden_arcs(AcceptanceThreshold threshold) {
  evaluator_.allows_forbidden_arcs = true;
  const bool is_promising = recreate_.reinsert_within_threshold(threshold, prizes_, removed_jobs_);
  evaluator_.allows_forbidden_arcs = false;
  if (!is_promising) return false;
  for (size_t i = 0; i < solution_.edited_vehicles().size(); ++i) {
    ruin_.repair_route(solution_.edited_vehicles()[i], removed_jobs_);
  }
  for (const int job : removed_jobs_) threshold.prize -= prizes_[job];
  return threshold.prize > 0;
}

// Fills `selected_jobs_` with unassigned jobs near `centre`, and returns their prize.
Prize Annealer::select_unassigned_jobs(int centre) {
  // The prize of a job that stays unassigned grows, until it displaces jobs that are easier to fit.
  const bool counts_absence = phase_ == Phase::kInsertUnassigned && has_few_unassigned();
  Prize prize = 0;
  const auto select_job = [&](int node) {
    const int job = problem_.get_job(node);
    if (solution_.get_vehicle(job) != kNoVehicle || prizes_[job] == 0) return;
    if (selected_jobs_.size() == kMaxSelectedJobs) return;
    if (std::count(selected_jobs_.begin(), selected_jobs_.end(), job)) return;
    selected_jobs_.push_back(job);
    prizes_[job] += counts_absence;
    prize += prizes_[job];
  };
  select_job(centre);
  for (int rank = 0; rank < Problem::kNeighbourCount; ++rank) {
    select_job(problem_.get_neighbours(centre)[rank]);
  }
  if (random_.next_bernoulli(0.2)) select_job(unassigned_.sample_element(random_));
  return prize;
}

void Annealer::try_local_move(int node, double temperature) {
  const double tolerance = -temperature * std::log(random_.next_uniform());
  if (!local_search_.apply_first_move(node, tolerance)) return;
  compute_gain() + tolerance > 0 ? accept_edits() : solution_.roll_back();
}

double Annealer::compute_gain() const {
  double gain = 0;
  for (size_t i = 0; i < solution_.edited_vehicles().size(); ++i) {
    const int vehicle = solution_.edited_vehicles()[i];
    const Route& before = solution_.get_saved_route(i);
    const Route& after = solution_.route(vehicle);
    gain += evaluator_.evaluate_route(before) - evaluator_.evaluate_route(after);
    gain += evaluator_.penalise_reassignments(before, vehicle) -
            evaluator_.penalise_reassignments(after, vehicle);
  }
  return gain;
}

void Annealer::commit_edits() {
  for (size_t i = 0; i < solution_.edited_vehicles().size(); ++i) {
    const int vehicle = solution_.edited_vehicles()[i];
    tally_route(solution_.get_saved_route(i), vehicle, -1);
    tally_route(solution_.route(vehicle), vehicle, 1);
  }
  if (pool_ && unassigned_.empty() && cost_ < min_cost_ * (1 + kPooledCostMargin)) {
    for (const int vehicle : solution_.edited_vehicles()) add_to_pool(vehicle);
  }
  solution_.commit();
}

void Annealer::accept_edits() {
  commit_edits();
  record_if_best();
}

void Annealer::add_to_pool(int vehicle) {
  const Route& route = solution_.route(vehicle);
  if (!route.empty() && route.is_feasible()) pool_->add_route(route);
  solution_.work += 40;
}

void Annealer::set_unassigned(int job, bool is_unassigned) {
  is_unassigned ? unassigned_.insert(job) : unassigned_.erase(job);
  unassigned_prize_ += is_unassigned ? problem_.prizes[job] : -problem_.prizes[job];
}

void Annealer::tally_route(const Route& route, int vehicle, int sign) {
  if (!route.has_forbidden_arc()) {
    cost_ += sign * (route.cost() + evaluator_.penalise_reassignments(route, vehicle));
  }
  if (sign > 0 && !peak_tree_.empty()) {
    size_t index = peak_tree_.size() / 2 + vehicle;
    peak_tree_[index] = evaluator_.minimises_distance_peak ? route.distance() : route.finish();
    for (; index > 1; index /= 2) {
      peak_tree_[index / 2] = std::max(peak_tree_[index], peak_tree_[index ^ 1]);
    }
  }
  if (route.is_feasible()) return;
  load_penalty_.route_count += sign * (route.excess_load() > 0);
  time_penalty_.route_count += sign * (route.lateness() > 0);
  distance_penalty_.route_count += sign * (route.excess_distance() > 0);
  sign > 0 ? infeasible_routes_.insert(vehicle) : infeasible_routes_.erase(vehicle);
}

void Annealer::tally_all_routes() {
  infeasible_routes_.clear();
  cost_ = 0;
  std::fill(peak_tree_.begin(), peak_tree_.end(), -INFINITY);
  for (Penalty* penalty : {&load_penalty_, &time_penalty_, &distance_penalty_}) {
    penalty->route_count = 0;
  }
  for (int vehicle = 0; vehicle < solution_.route_count(); ++vehicle) {
    tally_route(solution_.route(vehicle), vehicle, 1);
  }
}

void Annealer::record_if_best() {
  if (!infeasible_routes_.empty()) return;
  const Score score{unassigned_prize_ + excluded_prize_, problem_.minimises_peak() ? get_peak() : 0,
                    cost_};
  if (!(score < best_.score)) return;
  best_.score = score;
  if (score.lost_prize == 0) min_cost_ = std::min(min_cost_, cost_);
  solution_.update_copy(best_.routes);
}

}  // namespace ptrnet::vrp
