#include "vrp/solve.h"

#include "vrp/search/exact.h"
#include "vrp/search/giant_tour.h"
#include "vrp/search/memetic.h"
#include "vrp/solution/result.h"
#include "vrp/solution/solution.h"

namespace ptrnet::vrp {
namespace {

// Reserved for freeing the search and returning the result.
constexpr double kResultSeconds = 40e-6;
constexpr double kResultSecondsPerNode = 0.3e-6;

// The client counts up to which an exact solution is tried with any budget and with at least the
// default one, and the work limits of those attempts in nanoseconds.
constexpr size_t kAlwaysExactSize = 7;
constexpr size_t kMaxExactSize = 10;
constexpr int64_t kAlwaysExactWork = 50'000'000;
constexpr double kMinExactSeconds = 0.01;
constexpr double kMaxExactSeconds = 0.03;

// Shipments without windows get twice the usual maximum work up to this node count. On larger
// instances a unit of work takes several times as long.
constexpr int64_t kMaxDoubledWorkSize = 2048;

// Returns the default work per node. For the same quality, a shipment's insertion needs several
// times the work, and so do limits on duration and vehicles that are not interchangeable.
// Shipments need most if no windows restrict their positions.
int64_t get_work_per_node(const ProblemData& data) {
  if (data.has_shipments_without_windows()) return 30'000;
  if (!data.nodes.deliveries.empty()) return 10'000;
  const VehicleType* const first = data.vehicle_types.data();
  for (const VehicleType& type : data.vehicle_types) {
    const bool differs = type.capacity != first->capacity || type.skills != first->skills ||
                         type.fixed_cost != first->fixed_cost ||
                         type.distance_cost != first->distance_cost;
    if (differs || type.max_duration < INFINITY) return 5000;
  }
  return 2000;
}

// The work limit at effort 1, in the units of `Budget`.
int64_t compute_default_work(const ProblemData& data) {
  const int64_t node_count = data.metric.size;
  const bool doubles_limit =
      data.has_shipments_without_windows() && node_count <= kMaxDoubledWorkSize;
  const int64_t max_work = doubles_limit ? 6'000'000 : 3'000'000;
  return std::clamp<int64_t>(get_work_per_node(data) * node_count, 40'000,
                             std::max(max_work, 100 * node_count));
}

Routes find_routes(const Problem& problem, double search_seconds, Budget& budget, uint64_t seed,
                   int thread_count) {
  if (problem.clients.empty()) return {};
  const double remaining_seconds = budget.poll_remaining_seconds();
  const bool has_time = budget.effort >= 1 && remaining_seconds > kMinExactSeconds;
  if (problem.clients.size() <= (has_time ? kMaxExactSize : kAlwaysExactSize) &&
      problem.data.initial_routes.empty()) {
    const int64_t max_work = problem.clients.size() <= kAlwaysExactSize
                                 ? kAlwaysExactWork
                                 : 1e9 * std::min(remaining_seconds / 2, kMaxExactSeconds);
    if (const auto routes = find_optimal_routes(problem, max_work)) return *routes;
  }
  if (budget.effort < INFINITY) thread_count = 1;
  if (const auto routes = search_from_giant_tour(problem, budget, seed, thread_count))
    return *routes;
  return search_routes(problem, search_seconds, budget, seed, thread_count);
}

}  // namespace

Result solve(const ProblemData& data, Budget& budget, uint64_t seed, int thread_count) {
  const int64_t default_work = compute_default_work(data);
  budget.limit_work(default_work);
  budget.reserve(kResultSeconds + kResultSecondsPerNode * data.metric.size);
  const double search_seconds = std::min(std::max(budget.poll_remaining_seconds(), 0.0),
                                         budget.effort * default_work * kNanosecondsPerWork * 1e-9);
  const Problem problem(data, search_seconds, budget);
  Routes routes = find_routes(problem, search_seconds, budget, seed, thread_count);

  // The vehicles that the caller knows keep their indices.
  const size_t initial_count = data.initial_routes.size();
  const size_t listed_count = data.lists_idle_vehicles ? problem.vehicle_count() : initial_count;
  routes.resize(std::max(routes.size(), listed_count));
  if (!problem.is_heterogeneous()) {
    const auto first_idle = std::stable_partition(routes.begin() + initial_count, routes.end(),
                                                  [](const auto& route) { return !route.empty(); });
    routes.resize(std::max<size_t>(first_idle - routes.begin(), listed_count));
  }
  return build_result(problem, routes);
}

}  // namespace ptrnet::vrp
