#include "vrp/solution/solution.h"

#include <functional>

namespace ptrnet::vrp {

Solution::Solution(const Problem& problem)
    : problem_(problem),
      update_work_per_visit_((problem.has_duration_segments() ? 4 : 0) +
                             (problem.time_model == TimeModel::kLabels ? 30 : 0) +
                             (problem.has_load_segments() ? 2 * problem.dimension_count : 0)),
      vehicles_(problem.node_count + 1, kNoVehicle),
      positions_(problem.node_count),
      empty_vehicles_(problem.type_count()) {
  const int count = problem.is_heterogeneous() ? problem.vehicle_count() : 1;
  routes_.reserve(count);
  for (int vehicle = 0; vehicle < count; ++vehicle) routes_.emplace_back(problem, vehicle);
  for (int vehicle = count - 1; vehicle >= 0; --vehicle) set_empty(vehicle, true);
  is_edited_.resize(count);
  is_uncopied_.resize(count);
}

void Solution::assign(const Routes& routes) {
  const int given_count = static_cast<int>(routes.size());
  const std::vector<int> no_clients;
  while (route_count() < given_count) add_route();
  std::fill(vehicles_.begin(), vehicles_.end(), kNoVehicle);
  for (int vehicle = 0; vehicle < route_count(); ++vehicle) {
    const std::vector<int>& clients = vehicle < given_count ? routes[vehicle] : no_clients;
    if (clients.empty() && routes_[vehicle].empty()) continue;
    Route& route = edit_route(vehicle);
    if (route.is_slice()) route = Route(problem_, vehicle);
    route.assign(clients);
    for (const int node : clients) vehicles_[node] = vehicle;
    commit();
  }
}

Routes Solution::list_routes() const {
  Routes routes(route_count());
  for (const int vehicle : nonempty_vehicles_.elements()) {
    routes_[vehicle].append_clients(1, routes_[vehicle].size() + 1, routes[vehicle]);
  }
  return routes;
}

void Solution::insert_job(int vehicle, int job, int position, int delivery_position) {
  Route& route = edit_route(vehicle);
  const int delivery = problem_.get_delivery(job);
  set_vehicle(job, vehicle);
  if (delivery == kNoNode) {
    route.insert(position, job);
  } else {
    route.insert_shipment(position, delivery_position, job);
    set_vehicle(delivery, vehicle);
  }
  work += (problem_.has_time_constraints() ? 50 : 25) + update_work_per_visit_ * route.size();
}

int Solution::remove_jobs(RouteRange range, std::vector<int>& removed_jobs, int kept_begin,
                          int kept_count) {
  Route& route = edit_route(range.vehicle);
  for (int position = range.begin; position < range.end; ++position) {
    if (position == kept_begin) position += kept_count;
    const int job = problem_.get_job(route[position].node);
    if (vehicles_[job] == kNoVehicle) continue;
    removed_jobs.push_back(job);
    set_vehicle(job, kNoVehicle);
    if (problem_.get_delivery(job) != kNoNode) set_vehicle(problem_.get_delivery(job), kNoVehicle);
  }
  const auto is_removed = [&](int node) { return vehicles_[node] == kNoVehicle; };
  int first = range.begin;
  int last = range.end - 1;
  int gap = range.begin;
  if (problem_.has_shipments) {
    for (int position = range.begin - 1; position > 0; --position) {
      if (!is_removed(route[position].node)) continue;
      first = position;
      --gap;
    }
    last = route.size();
    while (!is_removed(route[last].node)) --last;
  }
  route.erase_if(first, last, is_removed);
  work += (problem_.has_time_constraints() ? 130 : 90) + update_work_per_visit_ * route.size();
  return gap;
}

void Solution::swap_ranges(RouteRange a, RouteRange b, bool reverses) {
  const auto copy_range = [&](RouteRange range, std::vector<Visit>& buffer) {
    const Route& route = routes_[range.vehicle];
    buffer.clear();
    reverses ? route.copy_reversed_visits(range.begin, range.end, buffer)
             : route.copy_visits(range.begin, range.end, buffer);
  };
  copy_range(b, first_buffer_);
  copy_range(a, second_buffer_);
  replace_range(a, first_buffer_);
  replace_range(b, second_buffer_);
}

void Solution::move_range(RouteRange range, int position) {
  const int first = std::min(position + 1, range.begin);
  const int last = std::max(position + 1, range.end);
  const int middle = position < range.begin ? range.begin : range.end;
  const Route& route = routes_[range.vehicle];
  first_buffer_.clear();
  route.copy_visits(middle, last, first_buffer_);
  route.copy_visits(first, middle, first_buffer_);
  route.link_visit(route[last - 1].node, first_buffer_[last - middle]);
  replace_range({range.vehicle, first, last}, first_buffer_);
}

void Solution::reverse_range(RouteRange range) {
  first_buffer_.clear();
  routes_[range.vehicle].copy_reversed_visits(range.begin, range.end, first_buffer_);
  replace_range(range, first_buffer_);
}

void Solution::replace_range(RouteRange range, const std::vector<Visit>& visits) {
  Route& route = edit_route(range.vehicle);
  route.replace(range.begin, range.end, visits);
  for (const Visit& visit : visits) set_vehicle(visit.node, range.vehicle);
  work += 50 + route.size() * ((problem_.has_time_constraints() ? 6 : 2) + update_work_per_visit_);
}

void Solution::commit() {
  for (size_t i = 0; i < edited_vehicles_.size(); ++i) {
    const int vehicle = edited_vehicles_[i];
    Route& route = routes_[vehicle];
    route.recompute_totals();
    for (int position = 1; position <= route.size(); ++position) {
      positions_[route[position].node] = position;
    }
    is_edited_[vehicle] = false;
    if (route.empty() != saved_routes_[i].empty()) {
      set_empty(vehicle, route.empty());
      route.empty() ? nonempty_vehicles_.erase(vehicle) : nonempty_vehicles_.insert(vehicle);
    }
    if (!std::exchange(is_uncopied_[vehicle], true)) uncopied_vehicles_.push_back(vehicle);
  }
  edited_vehicles_.clear();
  reassignments_.clear();
  if (nonempty_vehicles_.size() == route_count() && has_empty_vehicle()) add_route();
}

void Solution::roll_back() {
  for (size_t i = 0; i < edited_vehicles_.size(); ++i) {
    routes_[edited_vehicles_[i]].copy_from(saved_routes_[i]);
    is_edited_[edited_vehicles_[i]] = false;
  }
  for (auto entry = reassignments_.rbegin(); entry != reassignments_.rend(); ++entry) {
    vehicles_[entry->node] = entry->previous_vehicle;
  }
  edited_vehicles_.clear();
  reassignments_.clear();
}

void Solution::update_copy(Routes& copy) {
  copy.resize(route_count());
  for (const int vehicle : uncopied_vehicles_) {
    copy[vehicle].clear();
    routes_[vehicle].append_clients(1, routes_[vehicle].size() + 1, copy[vehicle]);
    is_uncopied_[vehicle] = false;
  }
  uncopied_vehicles_.clear();
}

void Solution::save_route(int vehicle) {
  const Route& route = routes_[vehicle];
  if (edited_vehicles_.size() < saved_routes_.size()) {
    saved_routes_[edited_vehicles_.size()].copy_from(route);
  } else {
    saved_routes_.push_back(route);
  }
  edited_vehicles_.push_back(vehicle);
  is_edited_[vehicle] = true;
  work +=
      40 + route.size() * ((problem_.has_time_constraints() ? 4 : 2) + update_work_per_visit_ / 4);
}

void Solution::add_route() {
  routes_.emplace_back(problem_, route_count());
  is_edited_.push_back(false);
  is_uncopied_.push_back(false);
  set_empty(route_count() - 1, true);
}

void Solution::set_empty(int vehicle, bool is_empty) {
  std::vector<int>& vehicles = empty_vehicles_[routes_[vehicle].type_index()];
  const auto entry = std::lower_bound(vehicles.begin(), vehicles.end(), vehicle, std::greater<>());
  is_empty ? vehicles.insert(entry, vehicle) : vehicles.erase(entry);
}

}  // namespace ptrnet::vrp
