// `ptrnet_fast._C.vrp`. Its stub defines the contract. The caller validates values, and this file
// checks the shapes and indices on which memory safety depends.
#include <pybind11/stl.h>

#include <numeric>
#include <optional>
#include <string>

#include "common/parallel_for.h"
#include "common/python_arguments.h"
#include "vrp/solution/result.h"
#include "vrp/solve.h"

namespace py = pybind11;
using namespace ptrnet;
using namespace ptrnet::vrp;
using namespace pybind11::literals;

namespace {

template <class Value>
using InputArray = py::array_t<Value, py::array::c_style | py::array::forcecast>;
using OptionalFloats = std::optional<InputArray<double>>;
using OptionalIndices = std::optional<InputArray<int64_t>>;

// Keeps alive the matrices into which `data` points.
struct BoundProblem {
  ProblemData data;
  py::object metric_array;
  OptionalFloats durations;
};

struct BoundResult {
  py::list routes;
  py::list arrivals;
  py::list breaks;
  DoubleArray lengths;
  DoubleArray costs;
  DoubleArray loads;
  DoubleArray departures;
  DoubleArray finishes;
  py::list unserved;
};

void require_size(const char* name, int64_t size, int64_t expected_size) {
  if (size == expected_size) return;
  throw py::value_error(std::string(name) + " must have " + std::to_string(expected_size) +
                        " entries, got " + std::to_string(size));
}

int require_index(const char* name, int64_t index, int64_t begin, int64_t end) {
  if (begin <= index && index < end) return static_cast<int>(index);
  throw py::value_error(std::string(name) + " must be from " + std::to_string(begin) + " to " +
                        std::to_string(end - 1) + ", got " + std::to_string(index));
}

std::vector<double> copy_floats(const char* name, const OptionalFloats& array, int64_t size) {
  if (!array) return {};
  require_size(name, array->size(), size);
  return {array->data(), array->data() + size};
}

std::vector<int> copy_indices(const char* name, const OptionalIndices& array, int begin, int end) {
  std::vector<int> indices(array ? array->size() : 0);
  for (size_t i = 0; i < indices.size(); ++i) {
    indices[i] = require_index(name, array->data()[i], begin, end);
  }
  return indices;
}

// Checks that `routes` are for known vehicles and have distinct clients.
void check_routes(const char* name, const Routes& routes, const ProblemData& data) {
  require_index(name, routes.size(), 0, data.list_vehicle_types().size() + 1);
  std::vector<char> is_available(data.metric.size);
  for (const int node : data.clients) is_available[node] = true;
  for (const std::vector<int>& route : routes) {
    for (const int node : route) {
      if (std::exchange(is_available[require_index(name, node, 0, data.metric.size)], false))
        continue;
      throw py::value_error(std::string(name) + " must have distinct clients, got node " +
                            std::to_string(node));
    }
  }
}

VehicleType make_vehicle_type(int count, int start, std::optional<int> end,
                              std::vector<double> capacity, double earliest_start,
                              double latest_start, double latest_finish, double max_duration,
                              double max_distance, double start_service, double fixed_cost,
                              double distance_cost, std::vector<int> skills,
                              const std::vector<std::array<double, 3>>& breaks, bool is_started,
                              std::vector<double> initial_load, double initial_distance) {
  VehicleType type;
  type.count = require_index("count", count, 1, is_started ? 2 : INT32_MAX);
  type.start = start;
  type.end = end ? require_index("end", *end, 0, INT32_MAX) : kNoNode;
  type.capacity = std::move(capacity);
  type.earliest_start = earliest_start;
  type.latest_start = latest_start;
  type.latest_finish = latest_finish;
  type.max_duration = max_duration;
  type.max_distance = max_distance;
  type.start_service = start_service;
  type.fixed_cost = fixed_cost;
  type.distance_cost = distance_cost;
  std::sort(skills.begin(), skills.end());
  type.skills = std::move(skills);
  require_index("the number of breaks", breaks.size(), 0, kMaxBreaks + 1);
  for (const auto& [earliest, latest, duration] : breaks) {
    type.breaks.push_back({{earliest, latest}, duration});
  }
  type.is_started = is_started;
  type.initial_load = std::move(initial_load);
  type.initial_distance = initial_distance;
  return type;
}

void load_vehicle_types(std::vector<VehicleType> types, ProblemData& data) {
  for (VehicleType& type : types) {
    require_index("start", type.start, 0, data.metric.size);
    require_index("end", type.end, kNoNode, data.metric.size);
    if (type.capacity.empty()) type.capacity.assign(data.dimension_count, INFINITY);
    if (type.initial_load.empty()) type.initial_load.assign(data.dimension_count, 0);
    require_size("capacity", type.capacity.size(), data.dimension_count);
    require_size("initial_load", type.initial_load.size(), data.dimension_count);
  }
  data.vehicle_types = std::move(types);
}

void load_shipments(const OptionalIndices& shipments, const OptionalFloats& amounts,
                    ProblemData& data) {
  const std::vector<int> pairs = copy_indices("shipments", shipments, 0, data.metric.size);
  if (pairs.empty()) return;
  require_size("a row of shipments", pairs.size() % 2, 0);
  check_routes("shipments", data.vehicle_types.empty() ? Routes{} : Routes{pairs}, data);
  const int dimension_count = data.dimension_count;
  const std::vector<double> values =
      copy_floats("shipment_amounts", amounts, pairs.size() / 2 * dimension_count);
  data.nodes.deliveries.assign(data.metric.size, kNoNode);
  data.nodes.shipment_amounts.resize(int64_t{data.metric.size} * dimension_count);
  for (size_t i = 0; i < pairs.size(); i += 2) {
    data.nodes.deliveries[pairs[i]] = pairs[i + 1];
    for (int dimension = 0; dimension < dimension_count; ++dimension) {
      const double amount = get_or(values, i / 2 * dimension_count + dimension, 0.0);
      data.nodes.shipment_amounts[pairs[i] * dimension_count + dimension] = amount;
      data.nodes.shipment_amounts[pairs[i + 1] * dimension_count + dimension] = -amount;
    }
  }
}

void load_windows(const OptionalFloats& windows, const OptionalIndices& offsets,
                  ProblemData& data) {
  if (!windows) return;
  for (py::ssize_t i = 0; i + 1 < windows->size(); i += 2) {
    data.windows.push_back({windows->data()[i], windows->data()[i + 1]});
  }
  std::vector<int>& starts = data.nodes.window_offsets;
  starts = copy_indices("window_offsets", offsets, 0, data.windows.size() + 1);
  if (!offsets) {
    starts.resize(data.windows.size() + 1);
    std::iota(starts.begin(), starts.end(), 0);
  }
  require_size("window_offsets", starts.size(), data.metric.size + 1);
  for (const int node : data.clients) {
    require_index("a client's number of windows", starts[node + 1] - starts[node], 1, INT32_MAX);
  }
}

void load_skills(const OptionalIndices& skills, ProblemData& data) {
  const std::vector<int> pairs = copy_indices("skills", skills, 0, INT32_MAX);
  if (!pairs.empty()) data.nodes.skills.resize(data.metric.size);
  for (size_t i = 0; i + 1 < pairs.size(); i += 2) {
    data.nodes.skills[require_index("skills", pairs[i], 0, data.metric.size)].push_back(
        pairs[i + 1]);
  }
}

void load_locked_vehicles(const OptionalIndices& locked_vehicles, ProblemData& data) {
  if (!locked_vehicles) return;
  const std::vector<int> type_indices = data.list_vehicle_types();
  require_size("locked_vehicles", locked_vehicles->size(), data.metric.size);
  std::vector<int>& vehicles = data.nodes.locked_vehicles;
  vehicles = copy_indices("locked_vehicles", locked_vehicles, kNoVehicle, type_indices.size());
  for (const int vehicle : vehicles) {
    if (vehicle == kNoVehicle || data.vehicle_types[type_indices[vehicle]].is_started) continue;
    throw py::value_error("locked_vehicles must name started vehicles, got " +
                          std::to_string(vehicle));
  }
}

BoundProblem make_problem(py::handle instance, std::vector<VehicleType> vehicles,
                          const InputArray<int64_t>& clients, const OptionalFloats& durations,
                          double speed, const OptionalFloats& demands,
                          const OptionalFloats& pickups, const OptionalIndices& shipments,
                          const OptionalFloats& shipment_amounts, const OptionalFloats& windows,
                          const OptionalIndices& window_offsets,
                          const OptionalFloats& service_times, const OptionalIndices& skills,
                          const OptionalFloats& priorities, const OptionalIndices& locked_vehicles,
                          Objective objective, double objective_floor, Routes initial_routes,
                          bool lists_idle_vehicles) {
  const auto [metric_type, metric_array] =
      instance.attr("get_metric_arguments")().cast<std::pair<MetricType, DoubleArray>>();
  BoundProblem problem{{make_metric(metric_type, metric_array)}, metric_array, durations};
  ProblemData& data = problem.data;
  const int64_t node_count = data.metric.size;
  if (durations) require_size("durations", durations->size(), node_count * node_count);
  data.durations = durations ? durations->data() : nullptr;
  data.speed = speed;

  int64_t dimension_count = 1;
  for (const OptionalFloats* amounts : {&demands, &pickups, &shipment_amounts}) {
    if (*amounts && (*amounts)->ndim() == 2) {
      dimension_count = std::max<int64_t>(dimension_count, (*amounts)->shape(1));
    }
  }
  for (const VehicleType& type : vehicles) {
    dimension_count = std::max<int64_t>(dimension_count,
                                        std::max(type.capacity.size(), type.initial_load.size()));
  }
  data.dimension_count =
      require_index("the number of load dimensions", dimension_count, 1, kMaxDimensions + 1);

  load_vehicle_types(std::move(vehicles), data);
  data.clients = copy_indices("clients", clients, 0, node_count);
  if (!data.vehicle_types.empty()) check_routes("clients", {data.clients}, data);
  data.nodes.demands = copy_floats("demands", demands, node_count * dimension_count);
  data.nodes.pickups = copy_floats("pickups", pickups, node_count * dimension_count);
  data.nodes.service_times = copy_floats("service_times", service_times, node_count);
  data.nodes.priorities = copy_floats("priorities", priorities, node_count);
  load_shipments(shipments, shipment_amounts, data);
  load_windows(windows, window_offsets, data);
  load_skills(skills, data);
  load_locked_vehicles(locked_vehicles, data);
  data.objective = objective;
  data.objective_floor = objective_floor;
  check_routes("initial_routes", initial_routes, data);
  data.initial_routes = std::move(initial_routes);
  data.lists_idle_vehicles = lists_idle_vehicles;
  return problem;
}

BoundResult convert_result(const Result& result, int dimension_count) {
  const py::ssize_t count = result.schedules.size();
  BoundResult bound;
  const auto collect_field = [&](double RouteSchedule::* field) {
    DoubleArray array(count);
    for (py::ssize_t i = 0; i < count; ++i) array.mutable_data()[i] = result.schedules[i].*field;
    return array;
  };
  bound.lengths = collect_field(&RouteSchedule::length);
  bound.costs = collect_field(&RouteSchedule::cost);
  bound.departures = collect_field(&RouteSchedule::departure);
  bound.finishes = collect_field(&RouteSchedule::finish);
  bound.loads = DoubleArray({count, py::ssize_t{dimension_count}});
  double* loads = bound.loads.mutable_data();
  for (const RouteSchedule& schedule : result.schedules) {
    IndexArray clients(schedule.clients.size());
    std::copy(schedule.clients.begin(), schedule.clients.end(), clients.mutable_data());
    bound.routes.append(clients);
    bound.arrivals.append(DoubleArray(schedule.arrivals.size(), schedule.arrivals.data()));
    bound.breaks.append(DoubleArray(schedule.break_starts.size(), schedule.break_starts.data()));
    loads = std::copy(schedule.peak_loads.begin(), schedule.peak_loads.end(), loads);
  }
  for (const auto& [node, reason] : result.unserved)
    bound.unserved.append(py::make_tuple(node, reason));
  return bound;
}

py::list solve_problems(const std::vector<const BoundProblem*>& problems, double seconds,
                        double effort, uint64_t seed, int threads, const py::function& poll,
                        const py::object& clock) {
  std::vector<Result> results(problems.size());
  const Clock read_clock = make_clock(clock);
  const auto solve_problem = [&](int64_t index, const Poll& task_poll) {
    Budget budget(seconds, effort, task_poll, read_clock);
    results[index] = solve(problems[index]->data, budget, seed, problems.size() == 1 ? threads : 1);
  };
  {
    const py::gil_scoped_release no_gil;
    cancellable_parallel_for(problems.size(), threads, make_poll(poll), solve_problem);
  }
  py::list converted;
  for (size_t i = 0; i < results.size(); ++i) {
    converted.append(convert_result(results[i], problems[i]->data.dimension_count));
  }
  return converted;
}

BoundResult verify_routes(const BoundProblem& problem, Routes routes) {
  check_routes("routes", routes, problem.data);
  Budget budget(INFINITY, 0, [](double) {});
  const Problem model(problem.data, 0, budget);
  if (problem.data.lists_idle_vehicles) routes.resize(model.vehicle_count());
  return convert_result(build_result(model, routes), problem.data.dimension_count);
}

}  // namespace

void bind_vrp(py::module_ module) {
  constexpr double kInfinity = INFINITY;
  module.attr("MAX_DIMENSIONS") = kMaxDimensions;
  module.attr("MAX_BREAKS") = kMaxBreaks;
  py::enum_<Objective>(module, "Objective")
      .value("DISTANCE", Objective::kDistance)
      .value("MAKESPAN", Objective::kMakespan)
      .value("BALANCE", Objective::kBalance);
  py::enum_<UnservedReason>(module, "UnservedReason")
      .value("SKILLS", UnservedReason::kSkills)
      .value("DEPARTED", UnservedReason::kDeparted)
      .value("CAPACITY", UnservedReason::kCapacity)
      .value("NO_PATH", UnservedReason::kNoPath)
      .value("TIME_WINDOW", UnservedReason::kTimeWindow)
      .value("VEHICLE_WINDOW", UnservedReason::kVehicleWindow)
      .value("MAX_DURATION", UnservedReason::kMaxDuration)
      .value("MAX_DISTANCE", UnservedReason::kMaxDistance)
      .value("BREAKS", UnservedReason::kBreaks)
      .value("FLEET_FULL", UnservedReason::kFleetFull);
  py::class_<VehicleType>(module, "VehicleType")
      .def(py::init(&make_vehicle_type), py::kw_only(), "count"_a = 1, "start"_a = 0, "end"_a = 0,
           "capacity"_a = py::tuple(), "earliest_start"_a = 0.0, "latest_start"_a = kInfinity,
           "latest_finish"_a = kInfinity, "max_duration"_a = kInfinity,
           "max_distance"_a = kInfinity, "start_service"_a = 0.0, "fixed_cost"_a = 0.0,
           "distance_cost"_a = 1.0, "skills"_a = py::tuple(), "breaks"_a = py::tuple(),
           "is_started"_a = false, "initial_load"_a = py::tuple(), "initial_distance"_a = 0.0);
  py::class_<BoundProblem>(module, "ProblemData")
      .def(py::init(&make_problem), py::kw_only(), "instance"_a, "vehicles"_a, "clients"_a,
           "durations"_a = py::none(), "speed"_a = 1.0, "demands"_a = py::none(),
           "pickups"_a = py::none(), "shipments"_a = py::none(), "shipment_amounts"_a = py::none(),
           "windows"_a = py::none(), "window_offsets"_a = py::none(),
           "service_times"_a = py::none(), "skills"_a = py::none(), "priorities"_a = py::none(),
           "locked_vehicles"_a = py::none(), "objective"_a = Objective::kDistance,
           "objective_floor"_a = -kInfinity, "initial_routes"_a = py::tuple(),
           "lists_idle_vehicles"_a = true);
  py::class_<BoundResult>(module, "Result")
      .def_readonly("routes", &BoundResult::routes)
      .def_readonly("arrivals", &BoundResult::arrivals)
      .def_readonly("breaks", &BoundResult::breaks)
      .def_readonly("lengths", &BoundResult::lengths)
      .def_readonly("costs", &BoundResult::costs)
      .def_readonly("loads", &BoundResult::loads)
      .def_readonly("departures", &BoundResult::departures)
      .def_readonly("finishes", &BoundResult::finishes)
      .def_readonly("unserved", &BoundResult::unserved);
  module.def("solve", solve_problems, "problems"_a, py::kw_only(), "seconds"_a, "effort"_a,
             "seed"_a, "threads"_a, "poll"_a, "clock"_a = py::none());
  module.def("verify_routes", verify_routes, "problem"_a, "routes"_a);
}
