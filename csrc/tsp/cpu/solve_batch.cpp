#include "tsp/cpu/solve_batch.h"

#include <atomic>

#include "common/parallel_for.h"
#include "tsp/cpu/matrix_check.h"
#include "tsp/cpu/solve.h"

namespace ptrnet::tsp {
namespace {

// Returns the metric of the instance's points, or nothing if a coordinate is invalid.
template <class Real>
std::optional<Metric> load_points(const BatchParams& params, const BatchInstance& instance) {
  const Real* first =
      static_cast<const Real*>(params.data) + instance.index * params.city_count * 2;
  const Vector<double> coordinates(first, first + 2 * instance.city_count);
  const bool is_spherical = params.metric == MetricType::kHaversine;
  const double max_magnitudes[2] = {is_spherical ? 90 : kMaxBatchMagnitude,
                                    is_spherical ? 360 : kMaxBatchMagnitude};
  for (size_t i = 0; i < coordinates.size(); ++i) {
    if (!(std::abs(coordinates[i]) <= max_magnitudes[i % 2])) return std::nullopt;
  }
  return Metric::from_array(params.metric, coordinates.data(), instance.city_count, 2);
}

// Returns the metric of the instance's matrix, or nothing if an entry is invalid. A matrix that is
// padded, is float32 or has a NaN is converted into `storage`.
template <class Real>
std::optional<Metric> load_matrix(const BatchParams& params, const BatchInstance& instance,
                                  Vector<double>& storage) {
  const int64_t size = instance.city_count;
  const int64_t stride = params.city_count;
  const Real* first = static_cast<const Real*>(params.data) + instance.index * stride * stride;
  const auto make_metric = [&](const double* matrix) -> std::optional<Metric> {
    const MatrixCheck check = check_matrix(matrix, size, kMaxBatchMagnitude);
    if (!check.in_range) return std::nullopt;
    const MetricType type = check.symmetric ? MetricType::kMatrix : MetricType::kAsymmetricMatrix;
    return Metric::from_array(type, matrix, instance.city_count, instance.city_count);
  };
  if constexpr (std::is_same_v<Real, double>) {
    if (auto metric = size == stride ? make_metric(first) : std::nullopt) return metric;
  }
  storage.resize(size * size);
  for (int64_t row = 0; row < size; ++row) {
    for (int64_t column = 0; column < size; ++column) {
      const double distance = first[row * stride + column];
      storage[row * size + column] = distance < INFINITY ? distance : INFINITY;
    }
  }
  return make_metric(storage.data());
}

template <class Real>
std::optional<Metric> load_metric(const BatchParams& params, const BatchInstance& instance,
                                  Vector<double>& storage) {
  return params.metric == MetricType::kMatrix ? load_matrix<Real>(params, instance, storage)
                                              : load_points<Real>(params, instance);
}

// Returns the initial tour with its endpoints in position, or nothing if it is not a permutation.
std::optional<Order> load_initial_tour(const BatchInstance& instance) {
  const int size = instance.city_count;
  Vector<int> indices(size, -1);
  for (int i = 0; i < size; ++i) {
    const int64_t city = instance.initial[i];
    if (city < 0 || city >= size || std::exchange(indices[city], i) >= 0) return std::nullopt;
  }
  const int start_index = instance.start < 0 ? -1 : indices[instance.start];
  const int end_index = instance.end < 0 ? -1 : indices[instance.end];
  Order tour(size);
  for (int i = 0; i < size; ++i) {
    tour[i] = instance.initial[get_initial_index(i, size, start_index, end_index)];
  }
  return tour;
}

// Writes the tour to the front of `tour` and returns its cost, or NaN for an invalid instance.
double solve_instance(const BatchParams& params, const BatchInstance& instance, const Poll& poll,
                      int64_t* tour) {
  if (!instance.is_valid) return NAN;
  Vector<double> storage;
  const std::optional<Metric> metric = params.is_float64
                                           ? load_metric<double>(params, instance, storage)
                                           : load_metric<float>(params, instance, storage);
  if (!metric) return NAN;

  SolveRequest request{{params.closed, instance.start, instance.end}};
  request.seed = params.seed;
  request.is_low_latency = true;
  if (instance.initial != nullptr) {
    request.partial_tour = load_initial_tour(instance);
    if (!request.partial_tour) return NAN;
  }
  Budget budget(INFINITY, params.effort, std::cref(poll));
  const Solution solution = solve(*metric, request, budget);
  std::copy(solution.tour.begin(), solution.tour.end(), tour);
  return solution.length;
}

}  // namespace

void solve_batch(const BatchParams& params, int thread_count, const Poll& poll) {
  if (params.batch_size == 0) return;
  std::atomic<int64_t> next_index{0};
  const auto run_worker = [&](int64_t, const Poll& worker_poll) {
    MemoryPool pool;
    const MemoryPool::Scope pool_scope(pool);
    int64_t index = 0;
    // This budget has no limits: it only rate-limits the polls of the worker's instances.
    Budget poll_timer(INFINITY, 1,
                      [&](double) { worker_poll(static_cast<double>(index) / params.batch_size); });
    const Poll instance_poll = [&](double) { poll_timer.poll_remaining_seconds(); };
    while ((index = next_index++) < params.batch_size) {
      int64_t* tour = params.tours + index * params.city_count;
      std::fill_n(tour, params.city_count, -1);
      params.costs[index] =
          solve_instance(params, get_batch_instance(params, index), instance_poll, tour);
      poll_timer.poll_remaining_seconds();
    }
  };
  const int64_t worker_count = std::min<int64_t>(thread_count, params.batch_size);
  cancellable_parallel_for(worker_count, thread_count, poll, run_worker);
}

}  // namespace ptrnet::tsp
