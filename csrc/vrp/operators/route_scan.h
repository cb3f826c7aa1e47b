// The cheapest positions for a job in one route, under any combination of constraints.
//
// Each candidate is bounded by its detour first, then evaluated by merging segments, and only then
// scheduled with labels.
#pragma once

#include <vector>

#include "vrp/evaluation/cost_evaluator.h"
#include "vrp/operators/vector_scan.h"

namespace ptrnet::vrp {

struct Insertion {
  double cost;
  int vehicle = kNoVehicle;
  int position = 0;           // of the visit that the job's first node follows
  int delivery_position = 0;  // the same for a shipment's delivery

  bool is_found() const { return vehicle != kNoVehicle; }
};

struct ScanBuffers {
  std::vector<double> delivery_detours;
  std::vector<double> min_later_detours;
  ScheduleLabels labels;
  ScheduleLabels extended_labels;
};

class RouteScan {
 public:
  // `added_excess` is a lower bound on the excess load that `job` adds, exact without pickups.
  // `surcharge` is added to the cost of every candidate. Cheaper ones than `best` replace it.
  RouteScan(const Problem& problem, const CostEvaluator& evaluator, const Route& route, int vehicle,
            int job, double added_excess, double surcharge, ScanBuffers& buffers, Insertion& best)
      : problem_(problem),
        evaluator_(evaluator),
        route_(route),
        type_(route.type()),
        vehicle_(vehicle),
        job_(job),
        has_times_(problem.has_duration_segments()),
        dimension_count_(problem.has_pickups ? problem.dimension_count : 0),
        base_excess_(problem.has_pickups ? 0 : route.excess_load() + added_excess),
        cost_offset_(surcharge - evaluator.evaluate_route(route)),
        min_cost_(surcharge + (route.is_idle() ? type_.fixed_cost : 0)),
        min_load_penalty_(evaluator.penalise_load(added_excess)),
        buffers_(buffers),
        best_(best) {}

  template <class Reader>
  PTRNET_INLINE void scan_node(PositionRange range, const Reader& arcs) {
    for (int position = range.first; position <= range.last; ++position) {
      const double detour = arcs.compute_detour(&route_[position]);
      if (!can_improve(detour, min_load_penalty_)) continue;
      Prefix prefix;
      load_prefix(position, prefix);
      append_node(prefix, arcs.get_time_from(route_[position]), job_, prefix);
      evaluate_candidate(prefix, arcs.get_time_to(route_[position + 1]), detour, position,
                         position);
    }
  }

  // The pickup follows a position of `pickups`, and the delivery one of `deliveries`.
  template <class Reader>
  void scan_shipment(PositionRange pickups, PositionRange deliveries, const Reader& pickup_arcs,
                     const Reader& delivery_arcs);

  int64_t work = 0;  // in nanoseconds

 private:
  struct Prefix {
    DurationSegment times;
    LoadSegment loads[kMaxDimensions];
  };

  // Assumes that an insertion does not lower the route's penalties.
  bool can_improve(double detour, double penalty) const {
    return type_.distance_cost * detour + penalty + min_cost_ < best_.cost;
  }

  PTRNET_INLINE void load_prefix(int position, Prefix& prefix) const {
    prefix.times = has_times_ ? route_.get_duration_prefix(position) : DurationSegment{};
    for (int dimension = 0; dimension < dimension_count_; ++dimension) {
      prefix.loads[dimension] = route_.get_load_prefix(position)[dimension];
    }
  }

  PTRNET_INLINE void append_node(const Prefix& prefix, double travel_time, int node,
                                 Prefix& result) const {
    result.times = prefix.times.merge(travel_time, problem_.nodes[node].to_segment());
    for (int dimension = 0; dimension < dimension_count_; ++dimension) {
      result.loads[dimension] = prefix.loads[dimension].merge(problem_.get_loads(node)[dimension]);
    }
  }

  // Returns a lower bound on the added penalties of routes that start with `prefix` and later
  // continue with `position`, which is `travel_time` away. Assumes the triangle inequality.
  PTRNET_INLINE double bound_penalties(const Prefix& prefix, double travel_time,
                                       int position) const {
    double penalty = min_load_penalty_;
    if (dimension_count_ > 0) {
      double excess = -route_.excess_load();
      for (int dimension = 0; dimension < dimension_count_; ++dimension) {
        const double remaining_demand = route_.get_load_suffix(position)[dimension].delivery;
        excess += prefix.loads[dimension].get_excess(type_.capacity[dimension] - remaining_demand);
      }
      penalty = evaluator_.penalise_load(excess);
    }
    if (!has_times_) return penalty;
    const double time_warp =
        prefix.times.merge(travel_time, route_.get_duration_suffix(position)).time_warp;
    return penalty + evaluator_.penalise_lateness(time_warp - route_.lateness());
  }

  // `prefix` ends with the job's last node, which follows `delivery_position`.
  PTRNET_INLINE void evaluate_candidate(const Prefix& prefix, double travel_time, double detour,
                                        int position, int delivery_position) {
    work += 15;
    double excess = base_excess_;
    for (int dimension = 0; dimension < dimension_count_; ++dimension) {
      excess += prefix.loads[dimension]
                    .merge(route_.get_load_suffix(delivery_position + 1)[dimension])
                    .get_excess(type_.capacity[dimension]);
    }
    const double untimed_cost = cost_offset_ + evaluator_.penalise_load(excess) +
                                evaluator_.evaluate_distance(type_, route_.distance() + detour);
    double cost = untimed_cost;
    if (has_times_) {
      const DurationSegment times =
          prefix.times.merge(travel_time, route_.get_duration_suffix(delivery_position + 1));
      cost += evaluator_.penalise_times(times.get_lateness(type_.max_duration), times.earliest_end);
    }
    if (cost < best_.cost && problem_.time_model == TimeModel::kLabels) {
      const RouteTimes times = schedule_candidate(position, delivery_position);
      cost = untimed_cost + evaluator_.penalise_times(times.lateness, times.finish);
    }
    if (cost < best_.cost) best_ = {cost, vehicle_, position, delivery_position};
  }

  RouteTimes schedule_candidate(int position, int delivery_position) {
    const Scheduler scheduler = problem_.make_scheduler(type_);
    Span<ScheduleLabel> labels = route_.get_prefix_labels(position);
    int previous = route_[position].node;
    const auto extend_labels = [&](int node) {
      scheduler.extend_prefix(labels, problem_.travel.time(previous, node),
                              problem_.get_windows(node), buffers_.extended_labels);
      buffers_.labels.swap(buffers_.extended_labels);
      labels = buffers_.labels;
      previous = node;
      work += 40;
    };
    extend_labels(job_);
    for (int next = position + 1; next <= delivery_position; ++next)
      extend_labels(route_[next].node);
    if (problem_.get_delivery(job_) != kNoNode) extend_labels(problem_.get_delivery(job_));
    const double travel_time = problem_.travel.time(previous, route_[delivery_position + 1].node);
    return scheduler.join_labels(labels, travel_time,
                                 route_.get_suffix_labels(delivery_position + 1));
  }

  const Problem& problem_;
  const CostEvaluator& evaluator_;
  const Route& route_;
  const VehicleType& type_;
  const int vehicle_;
  const int job_;
  const bool has_times_;
  const int dimension_count_;  // of the loads that depend on the position
  const double base_excess_;   // of the other loads
  const double cost_offset_;
  const double min_cost_;
  const double min_load_penalty_;
  ScanBuffers& buffers_;
  Insertion& best_;
};

template <class Reader>
void RouteScan::scan_shipment(PositionRange pickups, PositionRange deliveries,
                              const Reader& pickup_arcs, const Reader& delivery_arcs) {
  const int delivery = problem_.get_delivery(job_);
  const int last = deliveries.last;
  const Visit* const visits = &route_[0];
  if (static_cast<int>(buffers_.delivery_detours.size()) <= last) {
    buffers_.delivery_detours.resize(2 * last + 1);
    buffers_.min_later_detours.resize(2 * last + 1);
  }
  double* const delivery_detours = buffers_.delivery_detours.data();
  double* const min_later_detours = buffers_.min_later_detours.data();
  double min_detour = INFINITY;
  for (int j = last; j >= pickups.first; --j) {
    min_later_detours[j] = min_detour;
    delivery_detours[j] =
        j >= deliveries.first ? delivery_arcs.compute_detour(visits + j) : INFINITY;
    min_detour = min_value(min_detour, delivery_detours[j]);
  }
  work += 4 * (last - pickups.first);

  const double direct_distance = problem_.travel.distance(job_, delivery);
  const double direct_time = problem_.travel.time(job_, delivery);
  for (int i = pickups.first; i <= std::min(pickups.last, last); ++i) {
    const double entry_detour =
        pickup_arcs.get_distance_from(visits[i]) - visits[i + 1].arc_distance;
    const double pickup_detour = entry_detour + pickup_arcs.get_distance_to(visits[i + 1]);
    const double adjacent_detour =
        entry_detour + direct_distance + delivery_arcs.get_distance_to(visits[i + 1]);
    if (!can_improve(min_value(adjacent_detour, pickup_detour + min_later_detours[i]),
                     min_load_penalty_)) {
      continue;
    }
    Prefix loaded;
    Prefix unloaded;
    load_prefix(i, loaded);
    append_node(loaded, pickup_arcs.get_time_from(visits[i]), job_, loaded);
    double travel_time = pickup_arcs.get_time_to(visits[i + 1]);
    double detour = adjacent_detour;
    for (int j = i;; ++j) {
      work += 12;
      const double penalty = bound_penalties(loaded, travel_time, j + 1);
      if (can_improve(detour, penalty)) {
        const double time = j > i ? delivery_arcs.get_time_from(visits[j]) : direct_time;
        append_node(loaded, time, delivery, unloaded);
        evaluate_candidate(unloaded, delivery_arcs.get_time_to(visits[j + 1]), detour, i, j);
      }
      if (!can_improve(pickup_detour + min_later_detours[j], penalty)) break;
      append_node(loaded, travel_time, visits[j + 1].node, loaded);
      travel_time = visits[j + 2].travel_time;
      detour = pickup_detour + delivery_detours[j + 1];
    }
  }
}

}  // namespace ptrnet::vrp
