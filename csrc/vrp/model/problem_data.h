// The input and the output of the fleet solver, in the caller's units. `ptrnet_fast/_C/vrp.pyi`
// defines the meaning of each field.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "common/metric.h"

namespace ptrnet::vrp {

constexpr int kMaxDimensions = 16;
constexpr int kMaxBreaks = 8;
constexpr int kNoNode = -1;
constexpr int kNoVehicle = -1;

// For each vehicle, its clients in visiting order.
using Routes = std::vector<std::vector<int>>;

enum class Objective { kDistance, kMakespan, kBalance };

// In the order in which they are checked.
enum class UnservedReason {
  kSkills,
  kDeparted,
  kCapacity,
  kNoPath,
  kTimeWindow,
  kVehicleWindow,
  kMaxDuration,
  kMaxDistance,
  kBreaks,
  kFleetFull,
};

// Bounds on the start of a service.
struct TimeWindow {
  double earliest = -INFINITY;
  double latest = INFINITY;
};

struct Break {
  TimeWindow window;
  double duration;
};

struct VehicleType {
  int count = 1;
  int start = 0;
  int end = 0;                   // `kNoNode` for an open route
  std::vector<double> capacity;  // [dimension_count]
  double earliest_start = 0;
  double latest_start = INFINITY;
  double latest_finish = INFINITY;
  double max_duration = INFINITY;
  double max_distance = INFINITY;
  double start_service = 0;
  double fixed_cost = 0;
  double distance_cost = 1;
  std::vector<int> skills;  // sorted
  std::vector<Break> breaks;
  bool is_started = false;
  std::vector<double> initial_load;  // [dimension_count]
  double initial_distance = 0;
};

// Every vector has an entry per node (and load dimension), or is empty if the feature is unused.
struct NodeData {
  std::vector<double> demands;
  std::vector<double> pickups;
  std::vector<int> deliveries;           // of a shipment's pickup node; otherwise `kNoNode`
  std::vector<double> shipment_amounts;  // positive at the pickup node, negative at the delivery
  std::vector<int> window_offsets;       // into `ProblemData::windows`; one extra entry
  std::vector<double> service_times;
  std::vector<std::vector<int>> skills;
  std::vector<double> priorities;
  std::vector<int> locked_vehicles;
};

// Returns `values[index]`, or `fallback` if `values` is empty.
template <class Value>
Value get_or(const std::vector<Value>& values, int64_t index, Value fallback) {
  return values.empty() ? fallback : values[index];
}

struct ProblemData {
  Metric metric;
  const double* durations = nullptr;  // [size, size], or null for distance over `speed`
  double speed = 1;
  int dimension_count = 1;
  std::vector<VehicleType> vehicle_types = {};  // each stands for `count` consecutive vehicles
  std::vector<int> clients = {};
  NodeData nodes = {};
  std::vector<TimeWindow> windows = {};
  Objective objective = Objective::kDistance;
  double objective_floor = -INFINITY;
  Routes initial_routes = {};
  bool lists_idle_vehicles = true;

  bool has_initial_clients() const {
    return std::any_of(initial_routes.begin(), initial_routes.end(),
                       [](const std::vector<int>& route) { return !route.empty(); });
  }

  // Returns whether there are shipments, and no client's window is narrower than a vehicle's shift.
  bool has_shipments_without_windows() const {
    if (nodes.deliveries.empty()) return false;
    TimeWindow horizon{INFINITY, -INFINITY};
    for (const VehicleType& type : vehicle_types) {
      horizon.earliest = std::min(horizon.earliest, type.earliest_start);
      horizon.latest = std::max(horizon.latest, type.latest_finish);
    }
    return windows.empty() || std::all_of(clients.begin(), clients.end(), [&](int node) {
             const TimeWindow& window = windows[nodes.window_offsets[node]];
             return window.earliest <= horizon.earliest && window.latest >= horizon.latest;
           });
  }

  // Returns the index in `vehicle_types` of each vehicle.
  std::vector<int> list_vehicle_types() const {
    std::vector<int> indices;
    for (size_t index = 0; index < vehicle_types.size(); ++index) {
      indices.insert(indices.end(), vehicle_types[index].count, index);
    }
    return indices;
  }
};

struct UnservedNode {
  int node;
  UnservedReason reason;
};

struct RouteSchedule {
  std::vector<int> clients;
  std::vector<double> arrivals;  // the start of each service
  std::vector<double> break_starts;
  std::vector<double> peak_loads;  // [dimension_count]
  double length = 0;
  double cost = 0;
  double departure = 0;
  double finish = 0;
};

struct Result {
  std::vector<RouteSchedule> schedules;
  std::vector<UnservedNode> unserved;
};

}  // namespace ptrnet::vrp
