#include "vrp/solution/result.h"

#include <sstream>
#include <stdexcept>
#include <utility>

namespace ptrnet::vrp {
namespace {

// Relative to the magnitudes in a sum: more than the rounding error of 100,000 additions.
constexpr double kVerifierTolerance = 1e-10;

[[noreturn]] void throw_violation(int node, const std::string& description) {
  throw std::logic_error("infeasible route at node " + std::to_string(node) + ": " + description);
}

// Returns `value`, or `limit` if `value` exceeds it by rounding error. Throws if by more. `scale`
// is the magnitude of the other terms from which `value` was computed.
double verify_limit(const char* quantity, int node, double value, double limit, double scale) {
  if (value <= limit + kVerifierTolerance * (std::abs(limit) + std::abs(scale))) {
    return std::min(value, limit);
  }
  std::ostringstream message;
  message.precision(17);
  message << quantity << " is " << value << ", above its limit of " << limit;
  throw_violation(node, message.str());
}

// The window used at a position, and the number of breaks taken before its service.
struct ScheduleChoice {
  int window = 0;
  int break_count = 0;
};

// Returns a choice for the start, each client and the end.
std::vector<ScheduleChoice> choose_schedule(const Problem& problem, const VehicleType& type,
                                            const std::vector<int>& clients) {
  std::vector<ScheduleChoice> choices(clients.size() + 2);
  if (problem.time_model != TimeModel::kLabels) return choices;
  for (const Scheduler& scheduler :
       {problem.make_scheduler(type), Scheduler(type, kExactLabelLimit)}) {
    std::vector<ScheduleLabels> labels(clients.size() + 1);
    labels[0] = scheduler.make_start_labels();
    if (labels[0].empty()) throw_violation(type.start, "the vehicle cannot depart");
    int previous = type.start;
    for (size_t i = 0; i < clients.size(); ++i) {
      scheduler.extend_prefix(labels[i], problem.travel.time(previous, clients[i]),
                              problem.get_windows(clients[i]), labels[i + 1]);
      previous = clients[i];
    }
    const ScheduleLabels end_labels = scheduler.make_end_labels();
    const RouteTimes times =
        scheduler.join_labels(labels.back(), problem.travel.time(previous, type.end), end_labels);
    int index = times.prefix_label;
    for (int position = clients.size(); position >= 0; --position) {
      const ScheduleLabel& label = labels[position][index];
      choices[position] = {label.window, label.break_count};
      index = label.parent;
    }
    choices.back().break_count =
        std::max<int>(choices[clients.size()].break_count,
                      type.breaks.size() - end_labels[times.suffix_label].break_count);
    if (times.lateness == 0) break;
  }
  return choices;
}

// Computes and verifies one vehicle's schedule from the caller's data.
class RouteVerifier {
 public:
  RouteVerifier(const Problem& problem, int vehicle, const VehicleType& type,
                RouteSchedule& schedule)
      : problem_(problem),
        data_(problem.data),
        vehicle_(vehicle),
        type_(type),
        clients_(schedule.clients),
        last_node_(clients_.empty() ? type.start : clients_.back()),
        schedule_(schedule) {}

  // `vehicles` has the vehicle of each node verified so far.
  void verify_assignment(std::vector<int>& vehicles) const {
    for (const int node : clients_) {
      if (problem_.get_windows(node).size() == 0) throw_violation(node, "it is no client");
      if (std::exchange(vehicles[node], vehicle_) != kNoVehicle)
        throw_violation(node, "it is visited twice");
      if (vehicles[problem_.get_job(node)] != vehicle_) {
        throw_violation(node, "its pickup does not precede it");
      }
      if (!problem_.compatibility.can_serve(problem_.type_indices[vehicle_], node)) {
        throw_violation(node, "vehicle " + std::to_string(vehicle_) + " may not serve it");
      }
    }
    for (const int node : clients_) {
      const int delivery = problem_.get_delivery(node);
      if (delivery != kNoNode && vehicles[delivery] != vehicle_) {
        throw_violation(node, "its delivery does not follow it");
      }
    }
  }

  void verify_distance() {
    schedule_.length = problem_.compute_length(problem_.get_type(vehicle_), clients_);
    verify_limit("the length with forbidden arcs", last_node_, schedule_.length,
                 problem_.travel.forbidden_distance() / 2, 0);
    schedule_.length =
        verify_limit("the length", last_node_, schedule_.length,
                     type_.max_distance - type_.initial_distance, type_.initial_distance);
    schedule_.cost = type_.fixed_cost + type_.distance_cost * schedule_.length;
  }

  // The demands of `locked_nodes` are on board from the start, whether or not the route serves
  // them.
  void verify_loads(const std::vector<int>& locked_nodes) {
    const NodeData& nodes = data_.nodes;
    for (int dimension = 0; dimension < data_.dimension_count; ++dimension) {
      const auto get_amount = [&](const std::vector<double>& amounts, int node) {
        return get_or(amounts, int64_t{node} * data_.dimension_count + dimension, 0.0);
      };
      double load = type_.initial_load[dimension];
      for (const int node : locked_nodes) load += get_amount(nodes.demands, node);
      for (const int node : clients_) {
        if (get_or(nodes.locked_vehicles, node, kNoVehicle) == kNoVehicle) {
          load += get_amount(nodes.demands, node);
        }
      }
      const double capacity = type_.capacity[dimension];
      double peak = verify_limit("the load", type_.start, load, capacity, 0);
      for (const int node : clients_) {
        load += get_amount(nodes.pickups, node) + get_amount(nodes.shipment_amounts, node) -
                get_amount(nodes.demands, node);
        peak = std::max(peak, verify_limit("the load", node, load, capacity, 0));
      }
      schedule_.peak_loads[dimension] = peak;
    }
  }

  // The vehicle waits at its start rather than at its first client, and longer if `max_duration`
  // requires it. Neither delays its finish.
  void verify_times() {
    choices_ = choose_schedule(problem_, problem_.get_type(vehicle_), clients_);
    const double latest_departure = simulate_route(type_.earliest_start, false);
    double departure = schedule_.finish - type_.max_duration;
    if (!clients_.empty()) {
      double lead_time = type_.start_service + get_travel_time(type_.start, clients_[0]);
      for (int index = choices_[0].break_count; index < choices_[1].break_count; ++index) {
        lead_time += type_.breaks[index].duration;
      }
      departure = std::max(departure, get_window(1).earliest - lead_time);
    }
    simulate_route(std::min(departure, latest_departure), true);
    verify_limit("the duration", last_node_, schedule_.finish - schedule_.departure,
                 type_.max_duration, schedule_.finish);
  }

 private:
  double get_travel_time(int from, int to) const {
    if (to == kNoNode) return 0;
    return problem_.travel.time(from, to) / (data_.durations ? 1 : data_.speed);
  }

  TimeWindow get_window(int position) const {
    if (data_.windows.empty()) return {};
    return data_
        .windows[data_.nodes.window_offsets[clients_[position - 1]] + choices_[position].window];
  }

  // Switches `position` to the first window that is still open at `arrival`.
  void advance_window(int position, double arrival) {
    const int chosen = std::exchange(choices_[position].window, 0);
    while (choices_[position].window < chosen && get_window(position).latest < arrival) {
      ++choices_[position].window;
    }
  }

  // Fills in the times for a departure at `min_departure` or as soon after as possible. Returns the
  // latest departure that meets the chosen windows.
  double simulate_route(double min_departure, bool advances_windows) {
    schedule_.arrivals.clear();
    schedule_.break_starts.clear();
    double time = type_.earliest_start;
    double elapsed = 0;  // since the departure, without waiting
    double latest_departure = INFINITY;
    const auto start_activity = [&](const char* quantity, int node, TimeWindow window) {
      time = verify_limit(quantity, node, std::max(time, window.earliest), window.latest,
                          type_.earliest_start);
      latest_departure = std::min(latest_departure, window.latest - elapsed);
      return time;
    };
    const auto pass_time = [&](double duration) {
      time += duration;
      elapsed += duration;
    };
    // Takes the breaks up to `break_count` at `node`, with travel in the gaps between them.
    const auto travel_with_breaks = [&](int node, size_t break_count, double travel_time) {
      double min_arrival = time + travel_time;
      while (schedule_.break_starts.size() < break_count) {
        const auto& [window, duration] = type_.breaks[schedule_.break_starts.size()];
        schedule_.break_starts.push_back(start_activity("the start of a break", node, window));
        pass_time(duration);
        min_arrival += duration;
      }
      time = std::max(time, min_arrival);
      elapsed += travel_time;
    };

    travel_with_breaks(type_.start, choices_[0].break_count, 0);
    elapsed = 0;
    latest_departure = INFINITY;
    schedule_.departure =
        start_activity("the departure", type_.start, {min_departure, type_.latest_start});
    pass_time(type_.start_service);
    int previous = type_.start;
    for (size_t position = 1; position <= clients_.size(); ++position) {
      const int node = clients_[position - 1];
      travel_with_breaks(previous, choices_[position].break_count, get_travel_time(previous, node));
      if (advances_windows) advance_window(position, time);
      schedule_.arrivals.push_back(
          start_activity("the start of service", node, get_window(position)));
      pass_time(get_or(data_.nodes.service_times, node, 0.0));
      previous = node;
    }
    travel_with_breaks(previous, choices_.back().break_count, get_travel_time(previous, type_.end));
    schedule_.finish =
        start_activity("the finish time", previous, {-INFINITY, type_.latest_finish});
    travel_with_breaks(previous, type_.breaks.size(), 0);
    return latest_departure;
  }

  const Problem& problem_;
  const ProblemData& data_;
  const int vehicle_;
  const VehicleType& type_;
  const std::vector<int>& clients_;
  const int last_node_;
  RouteSchedule& schedule_;
  std::vector<ScheduleChoice> choices_;
};

}  // namespace

Result build_result(const Problem& problem, const Routes& routes) {
  const ProblemData& data = problem.data;
  const std::vector<int> type_indices = data.list_vehicle_types();
  Routes locked_nodes(routes.size());
  for (const int node : data.clients) {
    const int vehicle = get_or(data.nodes.locked_vehicles, node, kNoVehicle);
    if (vehicle != kNoVehicle) locked_nodes.at(vehicle).push_back(node);
  }

  Result result{std::vector<RouteSchedule>(routes.size()), {}};
  std::vector<int> vehicles(problem.node_count, kNoVehicle);
  for (size_t vehicle = 0; vehicle < routes.size(); ++vehicle) {
    const VehicleType& type = data.vehicle_types[type_indices[vehicle]];
    RouteSchedule& schedule = result.schedules[vehicle];
    schedule.clients = routes[vehicle];
    schedule.peak_loads.resize(data.dimension_count);
    schedule.departure = type.earliest_start;
    schedule.finish = type.earliest_start;
    if (schedule.clients.empty() && !type.is_started) continue;
    RouteVerifier verifier(problem, vehicle, type, schedule);
    verifier.verify_assignment(vehicles);
    verifier.verify_distance();
    verifier.verify_loads(locked_nodes[vehicle]);
    verifier.verify_times();
  }
  for (const UnservedNode& client : problem.infeasible_clients) {
    if (vehicles[client.node] == kNoVehicle) result.unserved.push_back(client);
  }
  for (const int node : problem.clients) {
    if (vehicles[node] == kNoVehicle) result.unserved.push_back({node, UnservedReason::kFleetFull});
  }
  std::sort(result.unserved.begin(), result.unserved.end(),
            [](const UnservedNode& a, const UnservedNode& b) { return a.node < b.node; });
  return result;
}

}  // namespace ptrnet::vrp
