#include "tsp/cpu/tour_constraints.h"

#include "tsp/cpu/cost_scale.h"
#include "tsp/cpu/links.h"

namespace ptrnet::tsp {

Order TourConstraints::convert_closed_tour(Order tour, const Metric& metric) const {
  const auto find_city = [&](int city) { return std::find(tour.begin(), tour.end(), city); };
  const int endpoint = start >= 0 ? start : end;
  if (endpoint < 0) {
    size_t first = 0;
    double longest = metric(tour.back(), tour.front());
    for (size_t i = 1; i < tour.size(); ++i) {
      if (const double distance = metric(tour[i - 1], tour[i]); distance > longest) {
        longest = distance;
        first = i;
      }
    }
    std::rotate(tour.begin(), tour.begin() + first, tour.end());
    return tour;
  }
  std::rotate(tour.begin(), find_city(endpoint), tour.end());
  if (closed) return tour;
  if (metric(endpoint, tour[1]) > metric(endpoint, tour.back()))
    std::reverse(tour.begin() + 1, tour.end());
  if (start < 0) {
    std::reverse(tour.begin(), tour.end());
  } else if (end >= 0) {
    std::reverse(find_city(end), tour.end());
  }
  return tour;
}

Order TourConstraints::apply_to(Order order, const Metric& metric) const {
  Links links(metric.size, {-1, -1});
  Vector<char> may_start_path(metric.size, true);
  Vector<char> is_appended(metric.size);
  for (const auto [from, to] : fixed_edges) {
    add_link(links, from, to);
    may_start_path[to] = metric.is_symmetric();
  }
  // Appends to `output` the path of fixed edges that begins at `city`.
  const auto append_fixed_path = [&](int city, Order& output) {
    const size_t first = output.size();
    append_linked_nodes(links, city, output);
    for (size_t i = first; i < output.size(); ++i) is_appended[output[i]] = true;
  };

  Order result;
  Order suffix;
  if (end >= 0) append_fixed_path(end, suffix);
  if (!closed && start >= 0 && !is_appended[start]) append_fixed_path(start, result);
  for (const int city : order) {
    if (!is_appended[city] && links[city][1] < 0 && may_start_path[city])
      append_fixed_path(city, result);
  }
  result.insert(result.end(), suffix.rbegin(), suffix.rend());
  if (result.empty() && !fixed_edges.empty()) {  // the fixed edges form the whole tour
    const auto [from, to] = fixed_edges[0];
    append_fixed_path(from, result);
    if (result[1] != to) std::reverse(result.begin(), result.end());
  }
  if (closed)
    std::rotate(result.begin(), std::find(result.begin(), result.end(), start), result.end());
  return result;
}

Order TourConstraints::reverse_order(Order order) const {
  if (order.empty() || (!closed && (start >= 0 || end >= 0))) return {};
  std::reverse(order.begin() + closed, order.end());
  return order;
}

bool is_shorter(Vector<double> legs, Vector<double> other_legs) {
  const auto count_missing_arcs = [](const auto& values) {
    return std::count(values.begin(), values.end(), INFINITY);
  };
  if (count_missing_arcs(legs) != count_missing_arcs(other_legs))
    return count_missing_arcs(legs) < count_missing_arcs(other_legs);

  // After sorting, the missing arcs and outlier legs that the two tours share cancel exactly.
  if (count_missing_arcs(legs) > 0 || find_min_outlier(legs) < INFINITY) {
    std::sort(legs.begin(), legs.end());
    std::sort(other_legs.begin(), other_legs.end());
  }
  double difference = 0;
  for (size_t i = 0; i < legs.size() && legs[i] < INFINITY; ++i)
    difference += legs[i] - other_legs[i];
  return difference < 0;
}

}  // namespace ptrnet::tsp
