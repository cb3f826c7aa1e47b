#include "vrp/model/problem.h"

#include <bitset>
#include <map>
#include <numeric>
#include <utility>

#include "common/kd_tree.h"
#include "common/nearest_nodes.h"
#include "common/random.h"
#include "vrp/model/rank_sort.h"
#include "vrp/model/reachability.h"

namespace ptrnet::vrp {
namespace {

// For ranking neighbours: the weights of an arc's unavoidable wait and time warp, and of the worse
// of its two directions.
constexpr double kWaitWeight = 0.2;
constexpr double kTimeWarpWeight = 1;
constexpr double kWorseDirectionWeight = 0.3;

// Ranked neighbours are selected from this many nearest clients, given these seconds per client.
constexpr int kRankedCandidateCount = 40;
constexpr double kMinRankingSecondsPerClient = 30e-6;

// Relative to the largest. A positive cost lets distance break ties and exposes forbidden arcs.
constexpr double kMinDistanceCost = 1e-7;

constexpr int kSearchLabelLimit = 6;

// With more start nodes, a job's nearest one is sought among its neighbours.
constexpr size_t kMaxComparedStarts = 128;

// Returns a key that is equal for interchangeable vehicles.
std::vector<double> make_type_key(const VehicleType& type) {
  std::vector<double> key = {1.0 * type.start,   1.0 * type.end,        type.earliest_start,
                             type.latest_start,  type.latest_finish,    type.max_duration,
                             type.max_distance,  type.start_service,    type.fixed_cost,
                             type.distance_cost, type.initial_distance, 1.0 * type.skills.size()};
  key.insert(key.end(), type.capacity.begin(), type.capacity.end());
  key.insert(key.end(), type.initial_load.begin(), type.initial_load.end());
  key.insert(key.end(), type.skills.begin(), type.skills.end());
  for (const auto& [window, duration] : type.breaks) {
    key.insert(key.end(), {window.earliest, window.latest, duration});
  }
  return key;
}

template <class Range, class Predicate>
bool is_any(const Range& range, Predicate predicate) {
  return std::any_of(range.begin(), range.end(), predicate);
}

}  // namespace

Problem::Problem(const ProblemData& data, double search_seconds, Budget& budget)
    : data(data),
      travel(data, budget),
      node_count(data.metric.size),
      dimension_count(data.dimension_count),
      has_shipments(!data.nodes.deliveries.empty()),
      has_shipments_without_windows(data.has_shipments_without_windows()) {
  start_time = data.vehicle_types.empty() ? 0 : INFINITY;
  for (const VehicleType& type : data.vehicle_types) {
    start_time = std::min(start_time, type.earliest_start * get_time_scale());
  }
  load_nodes();
  load_types();
  normalise_loads();
  normalise_costs();
  compatibility = Compatibility(data, types, type_indices);
  compute_prizes();
  detect_features();
  classify_jobs(budget);
  if (clients.empty()) return;
  if (clients.size() > kMaxExactScheduleSize) max_labels_ = kSearchLabelLimit;
  const bool ranks_neighbours = has_windows() || !data.nodes.skills.empty();
  const bool has_time = search_seconds >= kMinRankingSecondsPerClient * clients.size();
  const int candidate_count =
      ranks_neighbours && has_time
          ? std::clamp<int>(clients.size() - 1, kNeighbourCount, kRankedCandidateCount)
          : kNeighbourCount;
  const std::vector<int> listed_nodes = clients;
  std::vector<int> lists = list_nearest_nodes(data.metric, listed_nodes, candidate_count, budget);
  store_neighbours(listed_nodes, lists);
  estimate_spacing();
  sort_clients_by_locality();
  travel.build_table(clients, search_seconds);
  if (data.durations) estimate_distance_per_time();
  if (ranks_neighbours) {
    rank_neighbours(listed_nodes, lists);
    store_neighbours(listed_nodes, lists);
  }
  if (has_distant_types()) find_nearby_types(budget);
  compute_direct_costs();
}

double Problem::compute_direct_cost(const VehicleType& type, int job) const {
  const int delivery = get_delivery(job);
  double distance = travel.distance(type.start, job);
  if (delivery != kNoNode) distance += travel.distance(job, delivery);
  distance += travel.distance(delivery == kNoNode ? job : delivery, type.end);
  if (!type.is_started) return type.fixed_cost + type.distance_cost * distance;
  return type.distance_cost * (distance - travel.distance(type.start, type.end));
}

double Problem::compute_length(const VehicleType& type, const std::vector<int>& route) const {
  if (route.empty() && !type.is_started) return 0;
  double length = 0;
  int previous = type.start;
  for (const int node : route) length += travel.distance(std::exchange(previous, node), node);
  return length + travel.distance(previous, type.end);
}

double Problem::compute_cost(const VehicleType& type, const std::vector<int>& route) const {
  if (route.empty() && !type.is_started) return 0;
  return type.fixed_cost + type.distance_cost * compute_length(type, route);
}

void Problem::load_nodes() {
  const double scale = get_time_scale();
  const auto make_node = [&](TimeWindow window, int node) {
    return Node{0, std::max(window.earliest * scale, start_time),
                relax_deadline(window.latest * scale),
                get_or(data.nodes.service_times, node, 0.0) * scale};
  };
  std::vector<char> is_client(node_count);
  for (const int node : data.clients) is_client[node] = true;
  nodes.resize(node_count + 1);
  windows_.reserve(std::max(data.windows.size(), data.clients.size()));
  window_offsets_.assign(node_count + 1, 0);
  for (int node = 0; node < node_count; ++node) {
    const int first = get_or(data.nodes.window_offsets, node, 0);
    const int end = is_client[node] ? get_or(data.nodes.window_offsets, node + 1, 1) : first;
    for (int index = first; index < end; ++index) {
      const Node choice = make_node(get_or(data.windows, index, TimeWindow{}), node);
      windows_.push_back(choice.to_segment());
      if (index == first) nodes[node] = choice;
      nodes[node].latest = choice.latest;
    }
    window_offsets_[node + 1] = windows_.size();
  }
  if (!has_shipments) return;
  jobs_by_node_.resize(node_count);
  std::iota(jobs_by_node_.begin(), jobs_by_node_.end(), 0);
  for (const int node : data.clients) {
    if (get_delivery(node) != kNoNode) jobs_by_node_[get_delivery(node)] = node;
  }
}

void Problem::load_types() {
  std::map<std::vector<double>, int> known_indices;
  for (const VehicleType& type : data.vehicle_types) {
    int index = type_count();
    if (!type.is_started)
      index = known_indices.try_emplace(make_type_key(type), index).first->second;
    if (index == type_count()) {
      types.push_back(type);
    } else {
      types[index].count += type.count;
    }
    type_indices.insert(type_indices.end(), type.count, index);
  }

  double max_opening = 0;
  for (const DurationSegment& window : windows_) {
    max_opening = std::max(max_opening, std::abs(window.earliest_end));
  }
  const double scale = get_time_scale();
  for (VehicleType& type : types) {
    if (type.end == kNoNode) type.end = node_count;
    type.earliest_start *= scale;
    type.latest_start = relax_deadline(type.latest_start * scale);
    type.latest_finish = relax_deadline(type.latest_finish * scale);
    type.start_service *= scale;
    double time_magnitude = std::max(max_opening, std::abs(type.earliest_start));
    for (auto& [window, duration] : type.breaks) {
      window = {std::max(window.earliest * scale, type.earliest_start),
                relax_deadline(window.latest * scale)};
      duration *= scale;
      time_magnitude = std::max(time_magnitude, std::abs(window.earliest));
    }
    type.max_duration *= scale;
    type.max_duration += kRoundingTolerance * (type.max_duration + time_magnitude);
    type.max_distance *= 1 + kRoundingTolerance;
  }
}

void Problem::normalise_loads() {
  const NodeData& given = data.nodes;
  loads_.assign(int64_t{node_count} * dimension_count, {});
  job_sizes.resize(node_count);
  for (int dimension = 0; dimension < dimension_count; ++dimension) {
    double min_capacity = INFINITY;
    double max_capacity = 0;
    for (const VehicleType& type : types) {
      if (type.capacity[dimension] > 0) {
        min_capacity = std::min(min_capacity, type.capacity[dimension]);
      }
      max_capacity = std::max(max_capacity, type.capacity[dimension]);
    }
    if (!is_any(types, [&](const auto& type) { return type.capacity[dimension] < INFINITY; })) {
      continue;  // loads in an unlimited dimension stay 0
    }
    const auto get_amount = [&](const std::vector<double>& amounts, int node) {
      return get_or(amounts, int64_t{node} * dimension_count + dimension, 0.0);
    };

    // Dimensions get totals of similar size, so that one penalty weight suits them all.
    double total = 0;
    for (const int node : data.clients) {
      const double amount =
          std::max({get_amount(given.demands, node), get_amount(given.pickups, node),
                    get_amount(given.shipment_amounts, node)});
      if (amount <= max_capacity) total += amount;
    }
    const double scale = total > 0 ? std::ldexp(1.0, std::clamp(-std::ilogb(total), -500, 500)) : 1;

    // On this grid, sums of up to four times `min_capacity` have no rounding error.
    const double grid =
        min_capacity < INFINITY ? std::ldexp(1.0, std::ilogb(min_capacity) - 50) : 0;
    const auto normalise = [&](double amount) {
      return (grid > 0 && amount != 0 ? amount - std::fmod(amount, grid) : amount) * scale;
    };
    for (VehicleType& type : types) {
      type.capacity[dimension] *= (1 + kRoundingTolerance) * scale;
      type.initial_load[dimension] = normalise(type.initial_load[dimension]);
    }
    for (const int node : data.clients) {
      double delivery = normalise(get_amount(given.demands, node));
      double pickup = normalise(get_amount(given.pickups, node)) +
                      normalise(get_amount(given.shipment_amounts, node));
      const int vehicle = get_or(given.locked_vehicles, node, kNoVehicle);
      if (vehicle != kNoVehicle) {
        types[type_indices[vehicle]].initial_load[dimension] += delivery;
        pickup -= std::exchange(delivery, 0);
      }
      has_pickups |= pickup != 0;
      loads_[int64_t{node} * dimension_count + dimension] =
          LoadSegment::from_node(delivery, pickup);
      if (dimension == 0) nodes[node].demand = delivery;
    }
    for (const int node : data.clients) job_sizes[node] += get_job_load(node, dimension).peak;
  }
}

void Problem::normalise_costs() {
  double cost_unit = 0;
  double max_fixed_cost = 0;
  for (const VehicleType& type : types) {
    cost_unit = std::max(cost_unit, type.distance_cost);
    max_fixed_cost = std::max(max_fixed_cost, type.fixed_cost);
  }
  // If only fixed costs count, they outweigh the length of any solution.
  if (cost_unit == 0) cost_unit = 1e-3 * max_fixed_cost / travel.forbidden_distance();
  const bool ignores_distance =
      !is_any(types, [](const VehicleType& type) { return type.distance_cost > 0; });
  if (cost_unit == 0) cost_unit = 1;
  mean_distance_cost = 0;
  for (VehicleType& type : types) {
    type.fixed_cost /= cost_unit;
    type.distance_cost =
        ignores_distance ? 1 : std::max(type.distance_cost / cost_unit, kMinDistanceCost);
    mean_distance_cost += type.distance_cost / type_count();
  }
}

void Problem::compute_prizes() {
  double total = 0;
  for (const int node : data.clients) total += get_or(data.nodes.priorities, node, 0.0);
  // A decimal unit, so that sums of decimal fractions compare exactly.
  const double unit = total > 0 ? std::pow(10.0, std::ceil(std::log10(total)) - 15) : 0;
  prizes.resize(node_count);
  for (const int node : data.clients) {
    Prize prize = 1;
    if (unit > 0) prize += Prize{std::llround(data.nodes.priorities[node] / unit)} << 32;
    if (get_or(data.nodes.locked_vehicles, node, kNoVehicle) != kNoVehicle) prize += kLockedPrize;
    has_priorities |= prize > 1;
    prizes[get_job(node)] += prize;
  }
}

void Problem::detect_features() {
  const bool has_choices = windows_.size() > data.clients.size() ||
                           is_any(types, [](const auto& type) { return !type.breaks.empty(); });
  const bool tracks_duration =
      data.objective == Objective::kMakespan ||
      is_any(types, [](const auto& type) { return type.max_duration < INFINITY; });
  const bool has_deadlines =
      is_any(nodes, [](const Node& node) { return node.latest < INFINITY; }) ||
      is_any(types, [](const auto& type) { return type.latest_finish < INFINITY; });
  if (has_choices) {
    time_model = TimeModel::kLabels;
  } else if (tracks_duration || (has_deadlines && (has_pickups || has_shipments))) {
    time_model = TimeModel::kSegments;
  } else if (has_deadlines) {
    time_model = TimeModel::kWindows;
  }
  has_started_vehicles = is_any(types, [](const auto& type) { return type.is_started; });
  has_plain_costs =
      !travel.has_forbidden_arcs() && data.objective != Objective::kBalance &&
      !is_any(types, [](const auto& type) {
        return type.fixed_cost > 0 || type.distance_cost != 1 || type.max_distance < INFINITY;
      });
  const bool has_client_windows = is_any(data.clients, [&](int node) {
    return nodes[node].earliest > start_time || nodes[node].latest < INFINITY;
  });
  is_reversible = travel.is_symmetric() && !has_client_windows && !has_pickups && !has_shipments;
}

void Problem::classify_jobs(Budget& budget) {
  Reachability reachability(*this, budget);
  const bool is_makespan = data.objective == Objective::kMakespan;
  peak_origin = is_makespan ? start_time : 0;
  peak_floor = std::max(peak_origin, data.objective_floor * (is_makespan ? get_time_scale() : 1));
  min_peak = peak_floor;
  reachability.verify_started_vehicles();
  for (const int job : data.clients) {
    if (get_job(job) != job) continue;
    const auto reason = reachability.find_infeasibility_reason(job);
    for (const int node : {job, get_delivery(job)}) {
      if (node == kNoNode) continue;
      reason ? infeasible_clients.push_back({node, *reason}) : clients.push_back(node);
    }
    if (!reason && minimises_peak()) {
      min_peak = std::max(min_peak, reachability.compute_min_peak(job));
    }
  }
}

void Problem::store_neighbours(const std::vector<int>& listed_nodes,
                               const std::vector<int>& lists) {
  const size_t count = lists.size() / listed_nodes.size();
  neighbours_.resize(int64_t{node_count} * kNeighbourCount);
  for (size_t i = 0; i < clients.size(); ++i) {
    std::copy_n(&lists[i * count], kNeighbourCount,
                &neighbours_[int64_t{listed_nodes[i]} * kNeighbourCount]);
  }
}

void Problem::estimate_spacing() {
  std::vector<double> distances;
  const auto add_distance = [&](double distance, double factor) {
    const bool is_usable = distance > 0 && distance < travel.forbidden_distance();
    if (is_usable) distances.push_back(factor * distance);
    return is_usable;
  };
  // To the fifth neighbour, or the next one that has another location.
  for (const int node : clients) {
    for (int rank = 4; rank < kNeighbourCount; ++rank) {
      if (add_distance(travel.distance(node, get_neighbours(node)[rank]), 1)) break;
    }
  }
  if (distances.empty()) {
    for (const int node : clients) add_distance(travel.distance(types[0].start, node), 0.25);
  }
  if (distances.empty()) distances.push_back(travel.forbidden_distance() / (32.0 * node_count));

  // A mean in which outliers are capped at a multiple of the median.
  const auto median = distances.begin() + distances.size() / 2;
  std::nth_element(distances.begin(), median, distances.end());
  spacing = 0;
  for (const double distance : distances) {
    spacing += std::min(distance, 8 * *median) / distances.size();
  }
}

// A depth-first order of the neighbour graph.
void Problem::sort_clients_by_locality() {
  std::vector<int> order;
  std::vector<int> stack;
  std::vector<char> is_visited(node_count);
  const auto visit_node = [&](int node) {
    is_visited[node] = true;
    order.push_back(node);
    stack.push_back(node);
    if (get_job(node) == node) jobs.push_back(node);
  };
  for (const int root : clients) {
    if (!is_visited[root]) visit_node(root);
    while (!stack.empty()) {
      const int* first = get_neighbours(stack.back());
      const int* last = first + kNeighbourCount;
      const int* next = std::find_if(first, last, [&](int node) { return !is_visited[node]; });
      next == last ? stack.pop_back() : visit_node(*next);
    }
  }
  clients = std::move(order);
}

void Problem::estimate_distance_per_time() {
  double distance = 0;
  double time = 0;
  for (const int node : clients) {
    if (travel.time(types[0].start, node) == 0) continue;
    distance += travel.distance(types[0].start, node);
    time += travel.time(types[0].start, node);
  }
  if (distance > 0) distance_per_time = distance / time;
}

void Problem::rank_neighbours(const std::vector<int>& listed_nodes, std::vector<int>& lists) const {
  const size_t count = lists.size() / listed_nodes.size();
  const auto compute_proximity = [&](int from, int to, double distance) {
    const Node& a = nodes[from];
    const Node& b = nodes[to];
    const double time =
        a.service + (travel.has_separate_times() ? travel.time(from, to) : distance);
    const double min_wait = max_value(b.earliest - (a.latest + time), 0);
    const double min_warp = max_value(a.earliest + time - b.latest, 0);
    return distance + distance_per_time * (kWaitWeight * min_wait + kTimeWarpWeight * min_warp);
  };

  // Bit i says whether type i, among the first 64, may serve the node.
  std::vector<std::bitset<64>> type_masks(data.nodes.skills.empty() ? 0 : node_count);
  for (size_t i = 0; i < listed_nodes.size() && !type_masks.empty(); ++i) {
    for (int index = 0; index < std::min(type_count(), 64); ++index)
      type_masks[listed_nodes[i]][index] = compatibility.can_serve(index, listed_nodes[i]);
  }
  // Returns the fraction of the types for `other` that may not serve `node`.
  const auto compute_mismatch = [&](int node, int other) {
    if (type_masks.empty()) return 0.0;
    return (type_masks[other] & ~type_masks[node]).count() /
           std::max<double>(type_masks[other].count(), 1);
  };
  std::vector<int> rows(node_count);
  for (size_t i = 0; i < listed_nodes.size(); ++i) rows[listed_nodes[i]] = i;
  for (const int node : clients) {
    rank_sort(&lists[rows[node] * count], count, [&](int other) {
      const double distance = travel.distance(node, other);
      const double outgoing = compute_proximity(node, other, distance);
      const double incoming = compute_proximity(
          other, node, travel.is_symmetric() ? distance : travel.distance(other, node));
      const double proximity =
          min_value(outgoing, incoming) + kWorseDirectionWeight * max_value(outgoing, incoming);
      return make_rank_key(proximity * (1 + compute_mismatch(node, other)));
    });
  }
}

// Types are sorted by a spatial order of their starts, and a job gets a range around its nearest.
void Problem::find_nearby_types(Budget& budget) {
  Routes types_at_node(node_count);
  for (int index = 0; index < type_count(); ++index)
    types_at_node[types[index].start].push_back(index);
  std::vector<int> order(node_count);
  std::iota(order.begin(), order.end(), 0);
  if (!data.metric.has_matrix()) {
    const auto spatial_order = compute_spatial_order(data.metric.points);
    order.assign(spatial_order.begin(), spatial_order.end());
  }
  std::vector<int> positions(node_count);
  std::vector<int> starts;
  for (const int node : order) {
    positions[node] = types_by_start_.size();
    if (!types_at_node[node].empty()) starts.push_back(node);
    types_by_start_.insert(types_by_start_.end(), types_at_node[node].begin(),
                           types_at_node[node].end());
  }

  const bool compares_all = data.metric.has_matrix() || starts.size() <= kMaxComparedStarts;
  std::vector<int> neighbour_lists;
  if (!compares_all) {
    std::vector<int> listed_nodes = jobs;
    listed_nodes.insert(listed_nodes.end(), starts.begin(), starts.end());
    neighbour_lists = list_nearest_nodes(data.metric, listed_nodes, kNeighbourCount, budget);
  }
  const auto find_nearest_start = [&](size_t index) {
    const int job = jobs[index];
    const auto is_nearer = [&](int a, int b) {
      return travel.distance(a, job) < travel.distance(b, job);
    };
    if (compares_all) return *std::min_element(starts.begin(), starts.end(), is_nearer);
    for (int rank = 0; rank < kNeighbourCount; ++rank) {
      const int node = neighbour_lists[index * kNeighbourCount + rank];
      if (!types_at_node[node].empty()) return node;
    }
    return types[types_by_start_[std::min(positions[job], type_count() - 1)]].start;
  };
  first_nearby_types_.resize(node_count);
  for (size_t index = 0; index < jobs.size(); ++index) {
    // Different jobs get different types of one start.
    const int start = find_nearest_start(index);
    const int position = positions[start] + Random(index).next_int(types_at_node[start].size());
    first_nearby_types_[jobs[index]] =
        std::clamp(position - kNearbyTypeCount / 2, 0, type_count() - kNearbyTypeCount);
  }
}

void Problem::compute_direct_costs() {
  min_direct_costs.assign(node_count, INFINITY);
  for (const int job : jobs) {
    for_each_nearby_type(job, [&](int index) {
      min_direct_costs[job] =
          std::min(min_direct_costs[job], compute_direct_cost(types[index], job));
    });
  }
}

std::vector<int> list_nearest_nodes(const Metric& metric, const std::vector<int>& nodes, int count,
                                    Budget& budget) {
  std::vector<int> lists = find_nearest_nodes(metric, nodes, count, budget);
  for (size_t i = 0; i < nodes.size(); ++i) {
    int* list = &lists[i * count];
    if (list[0] < 0) list[0] = nodes[i];
    const int found_count = std::find(list, list + count, -1) - list;
    for (int rank = found_count; rank < count; ++rank) list[rank] = list[rank - found_count];
  }
  return lists;
}

std::vector<int> drop_nodes(std::vector<int> nodes, const std::vector<char>& is_dropped) {
  const auto should_drop = [&](int node) { return is_dropped[node]; };
  nodes.erase(std::remove_if(nodes.begin(), nodes.end(), should_drop), nodes.end());
  return nodes;
}

std::vector<int> sort_routes_by_proximity(const Problem& problem, const Routes& routes,
                                          int centre) {
  std::vector<std::pair<double, int>> keys;
  for (size_t vehicle = 0; vehicle < routes.size(); ++vehicle) {
    double min_distance = INFINITY;
    for (const int node : routes[vehicle]) {
      min_distance = std::min(min_distance, problem.travel.distance(centre, node));
    }
    if (min_distance < INFINITY) keys.emplace_back(min_distance, vehicle);
  }
  std::sort(keys.begin(), keys.end());
  std::vector<int> vehicles;
  for (const auto& [distance, vehicle] : keys) vehicles.push_back(vehicle);
  return vehicles;
}

}  // namespace ptrnet::vrp
