// For each vehicle type, a labelling algorithm finds the non-dominated routes of every subset of
// the clients. A second dynamic program then partitions the clients among the vehicles.
#include "vrp/search/exact.h"

#include <functional>
#include <tuple>

namespace ptrnet::vrp {
namespace {

// Bit i stands for `Problem::clients[i]`.
using Subset = unsigned;

constexpr int kNoLabel = -1;
constexpr int kWorkPerExtension = 20;
constexpr int kWorkPerSchedule = 25;
constexpr int kWorkPerComparison = 4;

struct PathLabel {
  ScheduleLabel schedule;
  double distance;
  int node;
  int parent;
  int next;  // in the list of labels with the same subset and last client
};

struct CompleteRoute {
  Subset subset;
  int label;
  double cost;
  double peak;
};

// The feasible routes of one vehicle type that can be part of an optimal solution.
class RouteEnumeration {
 public:
  RouteEnumeration(const Problem& problem, int type_index, int64_t& remaining_work)
      : problem_(problem),
        type_(problem.types[type_index]),
        scheduler_(problem.make_scheduler(type_)),
        end_labels_(scheduler_.make_end_labels()),
        client_count_(static_cast<int>(problem.clients.size())),
        remaining_work_(remaining_work),
        list_heads_((size_t{1} << client_count_) * client_count_, kNoLabel),
        prerequisites_(client_count_) {
    for (int bit = 0; bit < client_count_; ++bit) {
      const int node = problem.clients[bit];
      if (problem.compatibility.can_serve(type_index, node)) compatible_ |= 1 << bit;
      if (problem.get_job(node) == node) continue;
      const auto pickup =
          std::find(problem.clients.begin(), problem.clients.end(), problem.get_job(node));
      prerequisites_[bit] = 1 << (pickup - problem.clients.begin());
    }
    remaining_work_ -= list_heads_.size();
    for (const ScheduleLabel& start : scheduler_.make_start_labels()) {
      labels_.push_back({start, type_.initial_distance, type_.start, kNoLabel, kNoLabel});
      for (const double load : type_.initial_load)
        loads_.push_back(LoadSegment::from_node(0, load));
    }
    for (int label = 0, count = labels_.size(); label < count; ++label) expand_label(label, 0);
    for (size_t state = 0; state < list_heads_.size() && remaining_work_ > 0; ++state) {
      for (int label = list_heads_[state]; label != kNoLabel; label = labels_[label].next) {
        expand_label(label, state / client_count_);
      }
    }
    if (!type_.is_started) routes.push_back({0, kNoLabel, 0, -INFINITY});
  }

  std::vector<int> list_clients(int label) const {
    std::vector<int> clients;
    for (; label != kNoLabel && labels_[label].parent != kNoLabel; label = labels_[label].parent) {
      clients.insert(clients.begin(), labels_[label].node);
    }
    return clients;
  }

  std::vector<CompleteRoute> routes;

 private:
  void expand_label(int index, Subset visited) {
    bool has_open_shipment = false;
    for (Subset rest = compatible_ & ~visited; rest; rest &= rest - 1) {
      const int bit = __builtin_ctz(rest);
      if (prerequisites_[bit] & ~visited) continue;
      has_open_shipment |= prerequisites_[bit] != 0;
      extend_label(index, visited, bit);
    }
    if (!has_open_shipment && (visited != 0 || type_.is_started)) complete_route(index, visited);
  }

  bool is_within_range(double distance) const {
    return distance <= type_.max_distance && distance < problem_.travel.forbidden_distance();
  }

  void extend_label(int index, Subset visited, int bit) {
    remaining_work_ -= kWorkPerExtension;
    const int node = problem_.clients[bit];
    const int previous = labels_[index].node;
    const double distance = labels_[index].distance + problem_.travel.distance(previous, node);
    if (!is_within_range(distance)) return;
    LoadSegment loads[kMaxDimensions];
    for (int dimension = 0; dimension < problem_.dimension_count; ++dimension) {
      loads[dimension] = get_loads(index)[dimension].merge(problem_.get_loads(node)[dimension]);
      if (loads[dimension].peak > type_.capacity[dimension]) return;
    }
    int& list_head = list_heads_[(visited | 1 << bit) * client_count_ + bit];
    const ScheduleLabel schedule = labels_[index].schedule;
    if (!problem_.has_time_constraints()) {
      return add_label({schedule, distance, node, index, kNoLabel}, loads, list_head);
    }
    remaining_work_ -= kWorkPerSchedule;
    scheduler_.extend_prefix({&schedule, &schedule + 1}, problem_.travel.time(previous, node),
                             problem_.get_windows(node), schedules_);
    for (const ScheduleLabel& extended : schedules_) {
      if (extended.segment.get_lateness(type_.max_duration) > 0) continue;
      add_label({extended, distance, node, index, kNoLabel}, loads, list_head);
    }
  }

  void add_label(PathLabel label, const LoadSegment* loads, int& list_head) {
    const auto is_dominant = [&](const PathLabel& a, const LoadSegment* loads_a, const PathLabel& b,
                                 const LoadSegment* loads_b) {
      if (a.distance > b.distance || !scheduler_.is_dominant(a.schedule, b.schedule)) return false;
      return !problem_.has_pickups ||
             std::equal(loads_a, loads_a + problem_.dimension_count, loads_b,
                        [](const auto& x, const auto& y) { return x.peak <= y.peak; });
    };
    int free_index = kNoLabel;
    for (int* link = &list_head; *link != kNoLabel; remaining_work_ -= kWorkPerComparison) {
      PathLabel& other = labels_[*link];
      if (is_dominant(other, get_loads(*link), label, loads)) return;
      if (is_dominant(label, loads, other, get_loads(*link))) {
        free_index = std::exchange(*link, other.next);
      } else {
        link = &other.next;
      }
    }
    if (free_index == kNoLabel) {
      free_index = static_cast<int>(labels_.size());
      labels_.emplace_back();
      loads_.resize(loads_.size() + problem_.dimension_count);
    }
    label.next = std::exchange(list_head, free_index);
    labels_[free_index] = label;
    std::copy_n(loads, problem_.dimension_count, get_loads(free_index));
  }

  void complete_route(int index, Subset visited) {
    const PathLabel& label = labels_[index];
    const double distance = label.distance + problem_.travel.distance(label.node, type_.end);
    const RouteTimes times =
        scheduler_.join_labels({&label.schedule, &label.schedule + 1},
                               problem_.travel.time(label.node, type_.end), end_labels_);
    if (!is_within_range(distance) || times.lateness > 0) return;
    routes.push_back({visited, index, type_.fixed_cost + type_.distance_cost * distance,
                      problem_.data.objective == Objective::kBalance ? distance : times.finish});
  }

  LoadSegment* get_loads(int label) { return &loads_[label * problem_.dimension_count]; }

  const Problem& problem_;
  const VehicleType& type_;
  const Scheduler scheduler_;
  const ScheduleLabels end_labels_;
  const int client_count_;
  int64_t& remaining_work_;
  std::vector<int> list_heads_;        // [subsets, client_count]
  std::vector<Subset> prerequisites_;  // of a delivery: its pickup
  Subset compatible_ = 0;
  std::vector<PathLabel> labels_;
  std::vector<LoadSegment> loads_;  // [labels, dimension_count]
  ScheduleLabels schedules_;
};

struct Partition {
  Routes routes;
  double value;
};

// Gives disjoint subsets to the vehicles, for the highest prize and then the lowest combination of
// get_value(route), which is infinite for a route that must not be used.
template <class GetValue, class Combine>
std::optional<Partition> partition_clients(const Problem& problem,
                                           const std::vector<RouteEnumeration>& enumerations,
                                           double neutral_value, GetValue get_value,
                                           Combine combine, int64_t& remaining_work) {
  const Subset subset_count = 1 << problem.clients.size();
  std::vector<std::vector<int>> vehicles(problem.type_count());
  for (int vehicle = 0; vehicle < problem.vehicle_count(); ++vehicle) {
    std::vector<int>& list = vehicles[problem.type_indices[vehicle]];
    if (list.size() < problem.jobs.size()) list.push_back(vehicle);
  }

  // After each stage, the best value with which the vehicles so far serve each subset.
  struct Stage {
    int vehicle;
    std::vector<const CompleteRoute*> routes;  // that the vehicle takes, by the served subset
  };
  std::vector<Stage> stages;
  std::vector<double> values(subset_count, INFINITY);
  values[0] = neutral_value;
  for (int type_index = 0; type_index < problem.type_count(); ++type_index) {
    std::vector<double> route_values(subset_count, INFINITY);
    std::vector<const CompleteRoute*> best_routes(subset_count);
    for (const CompleteRoute& route : enumerations[type_index].routes) {
      if (get_value(route) >= route_values[route.subset]) continue;
      route_values[route.subset] = get_value(route);
      best_routes[route.subset] = &route;
    }
    for (const int vehicle : vehicles[type_index]) {
      std::vector<double> next_values(subset_count, INFINITY);
      stages.push_back({vehicle, std::vector<const CompleteRoute*>(subset_count)});
      for (Subset part = 0; part < subset_count; ++part) {
        if (!best_routes[part]) continue;
        const Subset others = (subset_count - 1) & ~part;
        remaining_work -= 2 << __builtin_popcount(others);
        for (Subset rest = others;; rest = (rest - 1) & others) {
          const double value = combine(values[rest], route_values[part]);
          if (value < next_values[rest | part]) {
            next_values[rest | part] = value;
            stages.back().routes[rest | part] = best_routes[part];
          }
          if (rest == 0) break;
        }
      }
      if (remaining_work <= 0) return std::nullopt;
      if (next_values == values) break;
      values.swap(next_values);
    }
  }

  std::tuple<Prize, double, Subset> best(1, INFINITY, 0);
  for (Subset subset = 0; subset < subset_count; ++subset) {
    if (values[subset] == INFINITY) continue;
    Prize prize = 0;
    for (Subset rest = subset; rest; rest &= rest - 1) {
      prize += problem.prizes[problem.clients[__builtin_ctz(rest)]];
    }
    best = std::min(best, {-prize, values[subset], subset});
  }
  auto [negated_prize, value, served] = best;
  if (value == INFINITY) return std::nullopt;
  Partition partition{{}, value};
  for (auto stage = stages.rbegin(); stage != stages.rend(); ++stage) {
    const CompleteRoute& route = *stage->routes[served];
    partition.routes.resize(std::max<size_t>(partition.routes.size(), stage->vehicle + 1));
    partition.routes[stage->vehicle] =
        enumerations[problem.type_indices[stage->vehicle]].list_clients(route.label);
    served ^= route.subset;
  }
  return partition;
}

}  // namespace

std::optional<Routes> find_optimal_routes(const Problem& problem, int64_t max_work) {
  std::vector<RouteEnumeration> enumerations;
  for (int type_index = 0; type_index < problem.type_count(); ++type_index) {
    enumerations.emplace_back(problem, type_index, max_work);
    if (max_work <= 0) return std::nullopt;
  }
  double max_peak = INFINITY;
  if (problem.minimises_peak()) {
    const auto by_peak = partition_clients(
        problem, enumerations, problem.peak_floor,
        [](const CompleteRoute& route) { return route.peak; },
        [](double a, double b) { return max_value(a, b); }, max_work);
    if (!by_peak) return std::nullopt;
    max_peak = by_peak->value + kRoundingTolerance * std::abs(by_peak->value);
  }
  const auto get_cost = [&](const CompleteRoute& route) {
    return route.peak <= max_peak ? route.cost : INFINITY;
  };
  const auto by_cost =
      partition_clients(problem, enumerations, 0, get_cost, std::plus<>(), max_work);
  return by_cost ? std::optional(by_cost->routes) : std::nullopt;
}

}  // namespace ptrnet::vrp
