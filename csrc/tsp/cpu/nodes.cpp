#include "tsp/cpu/nodes.h"

namespace ptrnet::tsp {

Nodes::Nodes(const Metric& metric, const TourConstraints& constraints, bool directed)
    : metric(metric),
      constraints(constraints),
      directed(directed),
      first_dummy_(metric.size << directed),
      fixed_edges_((metric.size + !constraints.closed) << directed, {-1, -1}) {
  const int dummy_city = metric.size;
  const auto fix_arc = [&](int from, int to) {
    add_link(fixed_edges_, directed ? get_departure_node(from) : from,
             directed ? get_arrival_node(to) : to);
  };
  for (int city = 0; directed && city < size() / 2; ++city) fix_arc(city, city);
  for (const auto [from, to] : constraints.fixed_edges) fix_arc(from, to);
  if (!constraints.closed && constraints.start >= 0) fix_arc(dummy_city, constraints.start);
  if (constraints.end >= 0) fix_arc(constraints.end, dummy_city);
}

Vector<int> Nodes::to_node_tour(const Order& order) const {
  Vector<int> tour;
  tour.reserve(size());
  for (const int city : order) {
    tour.push_back(directed ? get_arrival_node(city) : city);
    if (directed) tour.push_back(get_departure_node(city));
  }
  for (int node = first_dummy_; node < size(); ++node) tour.push_back(node);
  return tour;
}

Order Nodes::to_city_order(Vector<int> tour) const {
  const int first_city = constraints.closed ? constraints.start : metric.size;
  const int first = directed ? get_arrival_node(first_city) : first_city;
  std::rotate(tour.begin(), std::find(tour.begin(), tour.end(), first), tour.end());
  const bool is_reversed = directed
                               ? tour[1] != get_departure_node(first_city)
                               : tour.back() == constraints.start || tour[1] == constraints.end;
  if (is_reversed) std::reverse(tour.begin() + 1, tour.end());
  Order order(metric.size);
  for (int i = 0; i < metric.size; ++i)
    order[i] = tour[(i + !constraints.closed) << directed] >> directed;
  return order;
}

Order Nodes::follow_successors(const Vector<int>& successors) const {
  Vector<int> tour;
  tour.reserve(size());
  for (int city = 0; tour.size() < 2 * successors.size(); city = successors[city]) {
    tour.insert(tour.end(), {get_arrival_node(city), get_departure_node(city)});
  }
  return to_city_order(std::move(tour));
}

}  // namespace ptrnet::tsp
