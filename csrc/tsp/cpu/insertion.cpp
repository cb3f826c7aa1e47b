#include "tsp/cpu/insertion.h"

#include <numeric>

#include "common/nearest_nodes.h"
#include "common/packed_keys.h"
#include "tsp/cpu/neighbours.h"

namespace ptrnet::tsp {
namespace {

constexpr int kNeighbourCount = 8;
constexpr int kFallbackSampleCount = 256;

// A tour as a circular doubly linked list. An open path has a dummy city, at distance 0, between
// its endpoints.
class LinkedTour {
 public:
  LinkedTour(const Metric& metric, const TourConstraints& constraints, const Order& partial_order)
      : metric_(metric),
        constraints_(constraints),
        dummy_city_(metric.size),
        next_(dummy_city_ + 1, -1),
        previous_(next_),
        legs_(dummy_city_ + 1) {
    const bool has_start = !constraints.closed && constraints.start >= 0;
    if (!constraints.closed) members_.push_back(dummy_city_);
    if (has_start) members_.push_back(constraints.start);
    for (const int city : partial_order) {
      if (city != constraints.end && !(has_start && city == constraints.start))
        members_.push_back(city);
    }
    if (constraints.end >= 0) members_.push_back(constraints.end);
    if (members_.empty()) members_.push_back(constraints.start);
    for (size_t i = 0; i < members_.size(); ++i)
      link_cities(members_[i], members_[(i + 1) % members_.size()]);
  }

  const Vector<int>& get_members() const { return members_; }
  bool contains(int city) const { return next_[city] >= 0; }
  int get_previous(int city) const { return previous_[city]; }
  int get_next(int city) const { return next_[city]; }

  double get_leg(int a) const { return legs_[a]; }

  // Returns the cost of the two edges that replace the leg after `a` if `city` moves there, minus
  // the saving from removing `city`.
  double compute_relocation_cost(int city, int a) const {
    const int before = previous_[city];
    if (city == a || before == a) return INFINITY;
    const double saving = legs_[before] + legs_[city] - get_distance(before, next_[city]);
    return get_distance(a, city) + get_distance(city, next_[a]) - saving;
  }

  double compute_insertion_cost(int city, int a) const {
    return get_distance(a, city) + (get_distance(city, next_[a]) - legs_[a]);
  }

  void relocate_after(int city, int a) {
    link_cities(previous_[city], next_[city]);
    link_cities(city, next_[a]);
    link_cities(a, city);
  }

  // Inserts `city` after the cheapest of `positions`, at least one of which must be allowed.
  void insert_cheapest(int city, const Vector<int>& positions) {
    int best = -1;
    double min_cost = INFINITY;
    for (const int a : positions) {
      const int b = next_[a];
      if ((a == dummy_city_ && b == constraints_.start) ||
          (a == constraints_.end && b == dummy_city_))
        continue;
      const double cost = compute_insertion_cost(city, a);
      if (cost < min_cost) {
        best = a;
        min_cost = cost;
      }
    }
    link_cities(city, next_[best]);
    link_cities(best, city);
    members_.push_back(city);
  }

  Order to_order() const {
    Order order(metric_.size);
    int city = constraints_.closed ? constraints_.start : next_[dummy_city_];
    for (int& entry : order) entry = std::exchange(city, next_[city]);
    return order;
  }

 private:
  double get_distance(int a, int b) const {
    return std::max(a, b) == dummy_city_ ? 0 : min_value(metric_(a, b), kForbiddenCost);
  }

  void link_cities(int a, int b) {
    next_[a] = b;
    previous_[b] = a;
    legs_[a] = get_distance(a, b);
  }

  const Metric& metric_;
  const TourConstraints& constraints_;
  const int dummy_city_;
  Vector<int> next_;
  Vector<int> previous_;
  Vector<int> members_;
  Vector<double> legs_;  // to the next city
};

// Inserts cities in breadth-first order from the tour's members, so that each has a neighbour in
// the tour.
void insert_near_neighbours(const Metric& metric, LinkedTour& tour, Budget& budget) {
  Vector<int> cities(metric.size);
  std::iota(cities.begin(), cities.end(), 0);
  const Vector<int> nearest = find_nearest_nodes(metric, cities, kNeighbourCount, budget);
  Vector<int> positions;
  const auto add_adjacent_positions = [&](int member) {
    if (member >= 0 && tour.contains(member))
      positions.insert(positions.end(), {member, tour.get_previous(member)});
  };
  const auto insert_city = [&](int city) {
    for (int i = 0; i < kNeighbourCount; ++i)
      add_adjacent_positions(nearest[city * kNeighbourCount + i]);
    if (positions.empty()) {
      const size_t count = tour.get_members().size();
      const size_t stride = count / kFallbackSampleCount + 1;
      for (size_t i = 0; i < count; i += stride) add_adjacent_positions(tour.get_members()[i]);
    }
    tour.insert_cheapest(city, positions);
    positions.clear();
  };

  size_t expanded_count = 0;
  for (int seed_city = 0; seed_city < metric.size; ++seed_city) {
    for (; expanded_count < tour.get_members().size(); ++expanded_count) {
      if (expanded_count % 1024 == 1023) budget.poll_remaining_seconds();  // allows cancellation
      const int member = tour.get_members()[expanded_count];
      for (int i = 0; i < kNeighbourCount && member < metric.size; ++i) {
        const int city = nearest[member * kNeighbourCount + i];
        if (city >= 0 && !tour.contains(city)) {
          add_adjacent_positions(member);
          insert_city(city);
        }
      }
    }
    if (!tour.contains(seed_city)) insert_city(seed_city);
  }
}

// Relocates the city with the largest gain into the leg, then recurses on the two new legs,
// assigning each other improving city to the cheaper one.
void relocate_into_leg(LinkedTour& tour, int start, const Vector<int>& movable, Budget& budget) {
  Vector<std::pair<int, Vector<int>>> pending = {{start, movable}};
  while (!pending.empty() && !budget.is_exhausted()) {
    const auto [a, cities] = std::move(pending.back());
    pending.pop_back();
    budget.add_work(cities.size());
    Vector<int> improving_cities;
    int best = -1;
    double min_cost = tour.get_leg(a);
    for (const int city : cities) {
      const double cost = tour.compute_relocation_cost(city, a);
      if (cost < tour.get_leg(a)) improving_cities.push_back(city);
      if (cost < min_cost) {
        best = city;
        min_cost = cost;
      }
    }
    if (best < 0) continue;
    tour.relocate_after(best, a);
    Vector<int> halves[2];
    for (const int city : improving_cities) {
      if (city != best)
        halves[tour.compute_insertion_cost(city, best) < tour.compute_insertion_cost(city, a)]
            .push_back(city);
    }
    pending.emplace_back(a, std::move(halves[0]));
    pending.emplace_back(best, std::move(halves[1]));
  }
}

}  // namespace

Order relocate_into_legs(const Metric& metric, const TourConstraints& constraints,
                         const Order& order, const Vector<int>& leg_starts, Budget& budget) {
  Vector<char> has_fixed_edge(metric.size);
  for (const auto [from, to] : constraints.fixed_edges)
    has_fixed_edge[from] = has_fixed_edge[to] = true;
  Vector<int> movable;
  for (const int city : order) {
    if (!has_fixed_edge[city] && city != constraints.start && city != constraints.end)
      movable.push_back(city);
  }
  LinkedTour tour(metric, constraints, order);
  for (const int a : leg_starts) {
    const int b = tour.get_next(a);
    if (b < metric.size && !(has_fixed_edge[a] && has_fixed_edge[b]))
      relocate_into_leg(tour, a, movable, budget);
  }
  return tour.to_order();
}

Order insert_missing_cities(const Metric& metric, const TourConstraints& constraints,
                            const Order& partial_order, double max_evaluations, Budget& budget) {
  if (metric.size < 2) return Order(metric.size);
  LinkedTour tour(metric, constraints, partial_order);
  const double missing_count = metric.size - static_cast<double>(partial_order.size());
  if (metric.size > kNeighbourCount && missing_count * metric.size > max_evaluations) {
    insert_near_neighbours(metric, tour, budget);
  }
  for (int city = 0; city < metric.size; ++city) {
    if (tour.contains(city)) continue;
    budget.poll_remaining_seconds();  // allows cancellation
    tour.insert_cheapest(city, tour.get_members());
  }
  return tour.to_order();
}

}  // namespace ptrnet::tsp
