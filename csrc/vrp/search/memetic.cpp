#include "vrp/search/memetic.h"

#include <stdexcept>

#include "vrp/construction/construction.h"
#include "vrp/search/decomposition.h"
#include "vrp/search/set_partitioning.h"

namespace ptrnet::vrp {
namespace {

// A child of two solutions starts from a fraction of the start temperature.
constexpr double kStartTemperature = 0.5;
constexpr double kStartTemperatureWithTimes = 0.9;
constexpr double kEndTemperature = 0.05;
constexpr double kHeterogeneousTemperatureFactor = 1.8;
constexpr double kRestrictedTemperatureFactor = 3;
constexpr double kChildTemperatureFraction = 0.4;

// On both temperatures, for shipments without windows. A move changes arcs at both nodes of each
// shipment, so the barriers between solutions are higher.
constexpr double kShipmentStartTemperatureFactor = 5;
constexpr double kShipmentEndTemperatureFactor = 3;

// A route pays only for its highest overload, so a long one with shipments collects many lower ones
// that no iteration can remove together. From this route size, the load weight is prohibitive.
constexpr size_t kMinStrictLoadRouteSize = 128;
constexpr double kStrictLoadWeightFactor = 1000;

// Per client and per visit of the longest route. With less time, repairing the overloads at the end
// gains more than feasible iterations do.
constexpr double kMinStrictLoadSeconds = 4e-9;

// The seconds per client in which a run on 100 clients gains most of what it can; more clients need
// more each. Windows create many distant local optima, so shorter runs pay off.
constexpr double kRunSecondsPerClient = 60e-6;
constexpr double kRunSecondsPerClientWithWindows = 12e-6;
constexpr double kMinRunCount = 4;

// At first, solutions that differ in at most this fraction of their arcs compete for one slot.
constexpr double kSimilarityThreshold = 0.15;

// The fractions of the budget for serving all jobs, at most, and for the final recombination.
constexpr double kMaxUnassignedFraction = 0.75;
constexpr double kFinalFraction = 0.1;

// The pool is recombined when it holds this many routes per second of the whole budget, within
// bounds, with this much work per route.
constexpr double kPooledRoutesPerSecond = 40'000;
constexpr double kMinPoolSize = 4000;
constexpr double kMaxPoolSize = 30'000;
constexpr int kWorkPerPooledRoute = 30;
constexpr double kSecondsToFreePooledRoute = 0.15e-6;

// Vehicles that are not interchangeable put higher barriers between solutions.
double get_temperature_factor(const Problem& problem) {
  if (!problem.is_heterogeneous() || problem.data.has_initial_clients()) return 1;
  return problem.compatibility.has_restrictions() ? kRestrictedTemperatureFactor
                                                  : kHeterogeneousTemperatureFactor;
}

bool has_restrictive_windows(const Problem& problem) {
  return problem.has_windows() && !problem.has_shipments_without_windows;
}

bool needs_strict_loads(const Problem& problem, const Routes& routes, double search_seconds) {
  size_t max_size = 0;
  for (const std::vector<int>& route : routes) max_size = std::max(max_size, route.size());
  return problem.has_shipments_without_windows && max_size >= kMinStrictLoadRouteSize &&
         search_seconds >= kMinStrictLoadSeconds * max_size * problem.clients.size();
}

// Returns the schedule of one annealing run over the whole budget.
AnnealingSchedule make_schedule(const Problem& problem) {
  double start = kStartTemperature;
  double end = kEndTemperature;
  if (has_restrictive_windows(problem) || problem.minimises_peak()) {
    start = kStartTemperatureWithTimes;
  } else if (problem.has_shipments_without_windows) {
    start *= kShipmentStartTemperatureFactor;
    end *= kShipmentEndTemperatureFactor;
  }
  const double factor = get_temperature_factor(problem);
  return {start * factor, end * factor, 1};
}

// Returns the routes of `donor` nearest to a random client, and those of `base` for the rest.
Routes crossover_routes(const Problem& problem, const Routes& donor, const Routes& base,
                        Random& random) {
  const int centre = problem.clients[random.next_int(problem.clients.size())];
  std::vector<int> vehicles = sort_routes_by_proximity(problem, donor, centre);
  vehicles.resize(1 + random.next_int(vehicles.size() / 2 + 1));
  std::vector<TypedRoute> child;
  std::vector<char> is_taken(problem.node_count);
  for (const int vehicle : vehicles) {
    child.push_back({donor[vehicle], problem.type_indices[vehicle]});
    for (const int node : donor[vehicle]) is_taken[node] = true;
  }
  for (size_t vehicle = 0; vehicle < base.size(); ++vehicle) {
    std::vector<int> remainder = drop_nodes(base[vehicle], is_taken);
    if (2 * remainder.size() <= base[vehicle].size()) continue;
    child.push_back({std::move(remainder), problem.type_indices[vehicle]});
  }
  return assign_vehicles(problem, std::move(child));
}

// Returns the number of edges of `b` that `a` lacks, per client.
double compute_broken_pairs_distance(const Problem& problem, const Routes& a, const Routes& b) {
  std::vector<int> successors(problem.node_count, kNoNode);
  for (const std::vector<int>& route : a) {
    for (size_t i = 0; i + 1 < route.size(); ++i) successors[route[i]] = route[i + 1];
  }
  int broken_count = 0;
  for (const std::vector<int>& route : b) {
    for (size_t i = 0; i + 1 < route.size(); ++i) {
      broken_count += successors[route[i]] != route[i + 1] && successors[route[i + 1]] != route[i];
    }
  }
  return 1.0 * broken_count / problem.clients.size();
}

class MemeticSearch {
 public:
  // The best solution of `annealer` must serve every job.
  MemeticSearch(const Problem& problem, Annealer& annealer, double search_seconds, double run_count,
                Budget& budget, Random& random)
      : problem_(problem),
        annealer_(annealer),
        budget_(budget),
        random_(random),
        run_count_(run_count),
        end_progress_(1 - kFinalFraction / std::max(search_seconds, 1.0)),
        pool_(problem),
        max_pool_size_(
            std::clamp(kPooledRoutesPerSecond * search_seconds, kMinPoolSize, kMaxPoolSize)),
        population_{annealer.best()} {
    if (!problem.has_started_vehicles && !problem.minimises_peak()) annealer.set_route_pool(pool_);
    budget.reserve(kSecondsToFreePooledRoute *
                   std::min<double>(max_pool_size_, kPooledRoutesPerSecond * search_seconds));
  }

  Routes find_best_routes(double temperature) {
    const Routes first_routes = population_[0].routes;
    const size_t size = std::max(1.1 * std::sqrt(run_count_), 2.0);
    for (size_t i = 0; i < size && should_continue(); ++i) {
      const ScoredSolution solution = anneal_routes(first_routes, temperature);
      if (solution.score.lost_prize == 0) population_.push_back(solution);
    }
    while (should_continue()) {
      // The selection pressure grows with the progress.
      std::sort(population_.begin(), population_.end());
      const int count = static_cast<int>(population_.size());
      const int sample = random_.next_int(count);
      const int base = std::min(sample, random_.next_int(count)) * (1 - budget_.progress());
      const int donor = (base + 1 + random_.next_int(count - 1)) % count;
      const Routes child =
          crossover_routes(problem_, population_[donor].routes, population_[base].routes, random_);
      select_survivor(anneal_routes(child, kChildTemperatureFraction * temperature));
    }
    recombine_pool();
    if (budget_.is_exhausted()) return get_best().routes;
    annealer_.start_from(get_best().routes);
    annealer_.minimise_objective({2 * kEndTemperature, kEndTemperature, 1});
    return std::min(annealer_.best(), get_best()).routes;
  }

 private:
  bool should_continue() { return !budget_.is_exhausted() && budget_.progress() < end_progress_; }
  ScoredSolution& get_best() { return *std::min_element(population_.begin(), population_.end()); }

  ScoredSolution anneal_routes(const Routes& routes, double temperature) {
    if (pool_.entries().size() > max_pool_size_) recombine_pool();
    const double progress = budget_.progress();
    const bool is_last = end_progress_ - progress < 1.5 / run_count_;
    annealer_.start_with_penalties(routes);
    annealer_.minimise_objective({temperature, make_schedule(problem_).end_temperature,
                                  is_last ? end_progress_ : progress + 1 / run_count_});
    return annealer_.best();
  }

  // `child` competes with the most similar solution if that is close, and otherwise with the worst.
  void select_survivor(const ScoredSolution& child) {
    double min_distance = kSimilarityThreshold * (1 - budget_.progress());
    ScoredSolution* incumbent = &*std::max_element(population_.begin(), population_.end());
    for (ScoredSolution& solution : population_) {
      const double distance =
          compute_broken_pairs_distance(problem_, solution.routes, child.routes);
      if (distance > min_distance) continue;
      min_distance = distance;
      incumbent = &solution;
    }
    if (child < *incumbent) *incumbent = child;
  }

  void recombine_pool() {
    if (pool_.entries().empty()) return;
    const int64_t max_work = kWorkPerPooledRoute * pool_.entries().size();
    ScoredSolution& best = get_best();
    pool_.estimate_duals(best.routes, max_pool_size_ / 3, budget_);
    annealer_.start_from(
        recombine_routes(problem_, pool_, best.routes, max_work, budget_, random_));
    best = std::min(best, annealer_.best());
  }

  const Problem& problem_;
  Annealer& annealer_;
  Budget& budget_;
  Random& random_;
  const double run_count_;
  const double end_progress_;  // of the last run before the final recombination
  RoutePool pool_;
  const size_t max_pool_size_;  // above which the pool is recombined and pruned
  std::vector<ScoredSolution> population_;
};

}  // namespace

Routes search_routes(const Problem& problem, double search_seconds, Budget& budget, uint64_t seed,
                     int thread_count) {
  Random random(seed);
  Annealer annealer(problem, budget, random.next_bits());
  const bool has_windows = has_restrictive_windows(problem);
  const AnnealingSchedule schedule = make_schedule(problem);
  const double temperature = schedule.start_temperature;
  construct_solution(problem, annealer, budget);
  if (needs_strict_loads(problem, annealer.best().routes, search_seconds)) {
    annealer.scale_load_weight(kStrictLoadWeightFactor);
  }
  annealer.minimise_unassigned(temperature, kMaxUnassignedFraction);

  if (!annealer.lacks_jobs() &&
      should_decompose(problem, annealer.best().routes, search_seconds, thread_count)) {
    return improve_by_decomposition(problem, annealer.best().routes,
                                    {temperature, kEndTemperature, 1}, search_seconds, thread_count,
                                    budget, random);
  }

  // More time goes mostly into more runs, and partly into longer ones.
  const double size = problem.clients.size();
  const double run_seconds =
      (has_windows ? kRunSecondsPerClientWithWindows : kRunSecondsPerClient) * size * (size / 100) *
      std::max(size / 200, 1.0);
  const double run_count = std::pow(search_seconds * (1 - budget.progress()) / run_seconds, 0.7);
  if (run_count >= kMinRunCount * std::max(size / 250, 1.0) && !annealer.lacks_jobs() &&
      problem.data.initial_routes.empty()) {
    return MemeticSearch(problem, annealer, search_seconds, run_count, budget, random)
        .find_best_routes(temperature);
  }
  annealer.minimise_objective(schedule);
  if (!annealer.has_best()) {
    throw std::invalid_argument(
        "a vehicle that is under way has no route to its end within its limits");
  }
  return annealer.best().routes;
}

}  // namespace ptrnet::vrp
