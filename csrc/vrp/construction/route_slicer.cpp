#include "vrp/construction/route_slicer.h"

#include <tuple>

#include "vrp/operators/vector_scan.h"

namespace ptrnet::vrp {
namespace {

constexpr int kSliceRadius = 24;  // in visits
constexpr int kAnchorCandidateCount = 16;
constexpr double kPeriodFraction = 0.35;  // of the median window

}  // namespace

void RouteSlicer::insert_jobs(const std::vector<int>& jobs,
                              const std::function<bool(int)>& try_insertion) {
  const std::vector<Anchor> anchors = find_anchors(jobs);
  for (const int vehicle : solution_.nonempty_vehicles().elements()) {
    if (solution_.route(vehicle).size() <= 4 * kSliceRadius) continue;
    Route& route = solution_.get_route_to_slice(vehicle);
    sliced_routes_[vehicle].source = route;
    route.assign({});
    advance_slice(vehicle, 1);
  }
  for (const Anchor& anchor : anchors) {
    if (sliced_routes_.count(anchor.vehicle)) advance_slice(anchor.vehicle, anchor.position);
    const int job = jobs[anchor.job_index];
    if (try_insertion(job)) trim_slice(solution_.get_vehicle(job));
  }

  Routes routes = solution_.list_routes();
  for (auto& [vehicle, sliced] : sliced_routes_) {
    std::vector<int>& clients = routes[vehicle];
    clients.insert(clients.begin(), sliced.head.begin(), sliced.head.end());
    if (!sliced.source) continue;
    sliced.source->append_clients(sliced.source_end, sliced.source->size() + 1, clients);
  }
  solution_.assign(routes);
}

// With narrow windows, most of a job's nearest visits are at the wrong time. So jobs and visits are
// split into periods that are shorter than a typical window, and matched within each.
std::vector<RouteSlicer::Anchor> RouteSlicer::find_anchors(const std::vector<int>& jobs) const {
  std::vector<std::pair<double, int>> visits;
  for (const int vehicle : solution_.nonempty_vehicles().elements()) {
    const Route& route = solution_.route(vehicle);
    for (int position = 1; position <= route.size(); ++position) {
      visits.emplace_back(route[position].departure, route[position].node);
    }
  }
  std::sort(visits.begin(), visits.end());
  const double first_time = visits.front().first;
  const double last_time = visits.back().first;
  const auto clamp_time = [&](double time) { return std::clamp(time, first_time, last_time); };
  std::vector<std::pair<double, int>> centres;
  std::vector<double> widths;
  for (const int job : jobs) {
    const Node& node = problem_.nodes[job];
    centres.emplace_back((clamp_time(node.earliest) + clamp_time(node.latest)) / 2, centres.size());
    widths.push_back(node.latest - node.earliest);
  }
  std::sort(centres.begin(), centres.end());
  std::nth_element(widths.begin(), widths.begin() + widths.size() / 2, widths.end());
  const double period = kPeriodFraction * widths[widths.size() / 2];

  std::vector<Anchor> anchors;
  auto centre = centres.begin();
  for (auto visit = visits.begin(); visit != visits.end();) {
    const double period_end = visit->first + period;
    std::vector<int> visited_nodes;
    do visited_nodes.push_back((visit++)->second);
    while (visit != visits.end() && visit->first <= period_end);
    std::vector<int> job_indices;
    for (; centre != centres.end() && (visit == visits.end() || centre->first < visit->first);
         ++centre) {
      job_indices.push_back(centre->second);
    }
    std::sort(job_indices.begin(), job_indices.end());
    if (!job_indices.empty()) append_anchors(jobs, job_indices, visited_nodes, anchors);
  }
  std::sort(anchors.begin(), anchors.end(), [](const Anchor& a, const Anchor& b) {
    return std::tie(a.vehicle, a.position, a.job_index) <
           std::tie(b.vehicle, b.position, b.job_index);
  });
  return anchors;
}

void RouteSlicer::append_anchors(const std::vector<int>& jobs, const std::vector<int>& job_indices,
                                 const std::vector<int>& visited_nodes,
                                 std::vector<Anchor>& anchors) const {
  std::vector<int> nodes;
  for (const int index : job_indices) nodes.push_back(jobs[index]);
  nodes.insert(nodes.end(), visited_nodes.begin(), visited_nodes.end());
  const std::vector<int> lists =
      list_nearest_nodes(problem_.data.metric, nodes, kAnchorCandidateCount, budget_);
  const auto is_assigned = [&](int node) { return solution_.get_vehicle(node) != kNoVehicle; };
  int node = visited_nodes[0];
  for (size_t i = 0; i < job_indices.size(); ++i) {
    const int* list = &lists[i * kAnchorCandidateCount];
    const int* nearest = std::find_if(list, list + kAnchorCandidateCount, is_assigned);
    if (nearest < list + kAnchorCandidateCount) node = *nearest;
    Anchor anchor{solution_.get_vehicle(node), solution_.get_position(node), job_indices[i]};
    if (problem_.has_time_constraints()) {
      const auto [first, last] =
          find_timely_positions(solution_.route(anchor.vehicle), problem_.nodes[nodes[i]]);
      anchor.position = std::clamp(anchor.position, first, last);
    }
    anchors.push_back(anchor);
  }
}

void RouteSlicer::advance_slice(int vehicle, int position) {
  SlicedRoute& sliced = sliced_routes_[vehicle];
  if (!sliced.source) return;
  const int max_end = sliced.source->size() + 1;
  if (std::min(position + kSliceRadius / 2, max_end) <= sliced.source_end) return;
  const int new_end = std::min(position + kSliceRadius, max_end);
  solution_.get_route_to_slice(vehicle).extend_slice(*sliced.source, sliced.source_end, new_end);
  sliced.source_end = new_end;
  trim_slice(vehicle);
}

void RouteSlicer::trim_slice(int vehicle) {
  Route& route = solution_.get_route_to_slice(vehicle);
  if (route.size() <= 4 * kSliceRadius) return;
  const int count = route.size() - 3 * kSliceRadius;
  route.append_clients(1, count + 1, sliced_routes_[vehicle].head);
  route.drop_prefix(count);
}

}  // namespace ptrnet::vrp
