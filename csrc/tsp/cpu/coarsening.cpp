#include "tsp/cpu/coarsening.h"

#include <numeric>

#include "tsp/cpu/insertion.h"
#include "tsp/cpu/links.h"

namespace ptrnet::tsp {
namespace {

constexpr double kLongLegFactor = 4;
constexpr int kMaxLandmarks = 40;
constexpr size_t kMaxMatrixSegments = 1000;
constexpr size_t kMaxRelocationLegs = 16;

// A leg is long if it exceeds `kLongLegFactor` x the mean of the legs that are not long. At most a
// third of the legs are long.
double compute_long_leg_threshold(const Vector<double>& legs) {
  double threshold = std::numeric_limits<double>::max();
  for (size_t previous_count = SIZE_MAX;;) {
    double sum = 0;
    size_t count = 0;
    for (const double leg : legs) {
      sum += leg <= threshold ? leg : 0;
      count += leg <= threshold;
    }
    if (count == 0 || count + legs.size() / 256 >= previous_count) return threshold;
    previous_count = count;
    const double next_threshold = kLongLegFactor * sum / count;
    const auto is_long = [&](double leg) { return leg > next_threshold; };
    if (3 * std::count_if(legs.begin(), legs.end(), is_long) > static_cast<int64_t>(legs.size()))
      return threshold;
    threshold = next_threshold;
  }
}

// Returns the legs minus any per-city offsets in a matrix, such as service times. The offsets
// cancel in a combination of four distances among a leg's endpoints and their tour neighbours.
Vector<double> compute_travel_legs(const Metric& metric, const Order& order, bool closed) {
  Vector<double> legs = metric.compute_legs(order, closed);
  const auto get_symmetrised_distance = [&](size_t i, size_t j) {
    const int a = order[i % order.size()];
    const int b = order[j % order.size()];
    return metric.is_symmetric() ? metric(a, b) : (metric(a, b) + metric(b, a)) / 2;
  };
  for (size_t i = 0; metric.has_matrix() && i < legs.size(); ++i) {
    const size_t before = i + order.size() - 1;
    const double twice_leg =
        (get_symmetrised_distance(before, i + 2) - get_symmetrised_distance(before, i)) +
        (get_symmetrised_distance(i, i + 1) - get_symmetrised_distance(i + 1, i + 2));
    if (std::isfinite(twice_leg)) legs[i] = std::clamp(twice_leg / 2, 0.0, legs[i]);
  }
  return legs;
}

// Returns the metric from the cities `from` to the cities `to`, which are equal unless `metric` is
// asymmetric. A matrix is stored in `storage`.
Metric make_submetric(const Metric& metric, const Order& from, const Order& to,
                      Vector<double>& storage) {
  Metric submetric{metric.type, static_cast<int>(from.size()), metric.norm, {}, nullptr,
                   metric.unit};
  for (const int a : from) {
    if (!metric.has_matrix()) submetric.points.push_back(metric.points[a]);
    for (size_t i = 0; metric.has_matrix() && i < to.size(); ++i)
      storage.push_back(metric(a, to[i]));
  }
  submetric.matrix = storage.data();
  return submetric;
}

// Returns the first position of each segment between long legs, followed by the city count.
Vector<int> find_segment_bounds(const Metric& metric, const TourConstraints& constraints,
                                const Order& order) {
  Vector<double> legs = compute_travel_legs(metric, order, false);
  Links fixed(metric.size, {-1, -1});
  for (const auto [from, to] : constraints.fixed_edges) add_link(fixed, from, to);
  const auto is_fixed = [&](size_t i) { return has_link(fixed, order[i], order[i + 1]); };
  Vector<double> free_legs;
  for (size_t i = 0; i < legs.size(); ++i) {
    if (!is_fixed(i)) free_legs.push_back(legs[i]);
  }
  double threshold = compute_long_leg_threshold(free_legs);
  if (metric.has_matrix() && free_legs.size() > kMaxMatrixSegments) {
    const auto last = free_legs.end() - kMaxMatrixSegments;
    std::nth_element(free_legs.begin(), last, free_legs.end());
    threshold = std::max(threshold, *last);
  }
  Vector<int> bounds = {0};
  for (size_t i = 0; i < legs.size(); ++i) {
    if (legs[i] > threshold && !is_fixed(i)) bounds.push_back(i + 1);
  }
  bounds.push_back(metric.size);
  return bounds;
}

// Rotates the cycle to begin after its longest non-fixed leg, so that no segment wraps around.
Order rotate_to_longest_leg(const Metric& metric, const TourConstraints& constraints, Order order) {
  Vector<double> legs = compute_travel_legs(metric, order, true);
  Vector<int> position(order.size());
  for (int i = 0; i < metric.size; ++i) position[order[i]] = i;
  for (const auto [from, to] : constraints.fixed_edges) {
    legs[order[(position[from] + 1) % metric.size] == to ? position[from] : position[to]] = -1;
  }
  const int longest = std::max_element(legs.begin(), legs.end()) - legs.begin();
  std::rotate(order.begin(), order.begin() + longest + 1, order.end());
  return order;
}

}  // namespace

Order relocate_into_long_legs(const Metric& metric, const TourConstraints& constraints,
                              const Order& order, Budget& budget) {
  const Vector<double> legs = compute_travel_legs(metric, order, constraints.closed);
  const double threshold = compute_long_leg_threshold(legs);
  Vector<int> longest;
  for (size_t i = 0; i < legs.size(); ++i) {
    if (legs[i] > threshold) longest.push_back(i);
  }
  std::sort(longest.begin(), longest.end(),
            [&](int i, int j) { return std::pair(legs[i], j) > std::pair(legs[j], i); });
  longest.resize(std::min(longest.size(), kMaxRelocationLegs));
  for (int& entry : longest) entry = order[entry];
  return relocate_into_legs(metric, constraints, order, longest, budget);
}

double compute_long_leg_fraction(const Metric& metric, const Order& order, bool closed) {
  const Vector<double> legs = compute_travel_legs(metric, order, closed);
  const double threshold = compute_long_leg_threshold(legs);
  double total = 0;
  double long_total = 0;
  for (const double leg : legs) {
    if (leg == INFINITY) continue;
    total += leg;
    long_total += leg > threshold ? leg : 0;
  }
  return total > 0 ? long_total / total : 0;
}

Order solve_coarsened(const Metric& metric, const TourConstraints& constraints,
                      const Order& initial_order, const Solver& solver) {
  const Order order = constraints.closed ? rotate_to_longest_leg(metric, constraints, initial_order)
                                         : initial_order;
  const Vector<int> bounds = find_segment_bounds(metric, constraints, order);
  if (bounds.size() <= 2) return initial_order;

  // A reversible segment becomes its two endpoints, joined by a fixed edge. Any other segment
  // becomes one city, with the incoming distances of its head and the outgoing distances of its
  // tail.
  Order entries;
  Order exits;
  Order segment_indices;
  TourConstraints coarse_constraints{constraints.closed, constraints.start < 0 ? -1 : 0, -1};
  for (size_t segment = 0; segment + 1 < bounds.size(); ++segment) {
    const int head = order[bounds[segment]];
    const int tail = order[bounds[segment + 1] - 1];
    const int index = static_cast<int>(entries.size());
    const bool is_reversible = metric.is_symmetric() && head != tail;
    entries.push_back(head);
    exits.push_back(is_reversible ? head : tail);
    segment_indices.push_back(segment);
    if (!is_reversible) continue;
    entries.push_back(tail);
    exits.push_back(tail);
    segment_indices.push_back(segment);
    coarse_constraints.fixed_edges.push_back({index, index + 1});
  }
  if (constraints.end >= 0) coarse_constraints.end = static_cast<int>(entries.size()) - 1;

  Vector<double> storage;
  Order identity_order(entries.size());
  std::iota(identity_order.begin(), identity_order.end(), 0);
  Order coarse_order =
      solver(make_submetric(metric, exits, entries, storage), coarse_constraints, identity_order);
  if (constraints.closed && segment_indices[coarse_order.back()] == 0)
    std::reverse(coarse_order.begin() + 1, coarse_order.end());

  Order joined;
  joined.reserve(order.size());
  for (size_t i = 0; i < coarse_order.size(); ++i) {
    const int segment = segment_indices[coarse_order[i]];
    if (i > 0 && segment == segment_indices[coarse_order[i - 1]]) continue;
    const auto first = order.begin() + bounds[segment];
    const auto last = order.begin() + bounds[segment + 1];
    const auto added = joined.insert(joined.end(), first, last);
    if (entries[coarse_order[i]] != *first) std::reverse(added, joined.end());
  }
  if (constraints.closed)
    std::rotate(joined.begin(), std::find(joined.begin(), joined.end(), constraints.start),
                joined.end());
  return joined;
}

Order make_landmark_tour(const Metric& metric, const TourConstraints& constraints,
                         const Solver& solver, Budget& budget) {
  // After the fixed endpoints, each landmark is the city farthest from all previous landmarks.
  Order landmarks;
  Vector<double> landmark_distances(metric.size, INFINITY);
  const auto add_landmark = [&](int landmark) {
    landmarks.push_back(landmark);
    for (int city = 0; city < metric.size; ++city)
      landmark_distances[city] = std::min(landmark_distances[city], metric(landmark, city));
    landmark_distances[landmark] = -1;
    budget.poll_remaining_seconds();  // allows cancellation
    return static_cast<int>(landmarks.size()) - 1;
  };
  const TourConstraints coarse_constraints{
      constraints.closed, constraints.start < 0 ? -1 : add_landmark(constraints.start),
      constraints.end < 0 ? -1 : add_landmark(constraints.end)};
  while (static_cast<int>(landmarks.size()) < std::min(kMaxLandmarks, metric.size / 3)) {
    add_landmark(std::max_element(landmark_distances.begin(), landmark_distances.end()) -
                 landmark_distances.begin());
  }

  Vector<double> storage;
  Order order =
      solver(make_submetric(metric, landmarks, landmarks, storage), coarse_constraints, {});
  for (int& city : order) city = landmarks[city];
  return constraints.apply_to(insert_missing_cities(metric, constraints, order, 0, budget), metric);
}

}  // namespace ptrnet::tsp
