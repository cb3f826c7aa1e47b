#include "vrp/construction/terminal_trips.h"

namespace ptrnet::vrp {
namespace {

// A path replaces an arc if it is shorter than this fraction of it.
constexpr double kMaxPathFraction = 0.3;

}  // namespace

TerminalTrips::TerminalTrips(const Problem& problem, const std::vector<int>& clients,
                             const std::vector<int>& type_indices)
    : entries(problem.node_count),
      exits(problem.node_count),
      problem_(problem),
      clients_(clients),
      type_indices_(type_indices) {
  const bool allows_paths = problem.minimises_peak() && problem.data.metric.has_matrix();
  const std::vector<char> is_taken(problem.node_count);
  for (const int node : clients) {
    for (const bool is_entry : {true, false}) {
      const int connector = allows_paths ? find_connector(node, is_entry, is_taken) : kNoNode;
      (is_entry ? entries : exits)[node] = measure_trip(node, connector, is_entry);
    }
  }
}

TerminalTrip TerminalTrips::measure_trip(int node, int connector, bool is_entry) const {
  const VehicleType& type = problem_.types[type_indices_[node]];
  const TravelMatrix& travel = problem_.travel;
  const int from = is_entry ? type.start : node;
  const int to = is_entry ? node : type.end;
  if (connector == kNoNode) return {travel.distance(from, to), travel.time(from, to), false};
  return {travel.distance(from, connector) + travel.distance(connector, to),
          travel.time(from, connector) + travel.time(connector, to), true};
}

int TerminalTrips::find_connector(int node, bool is_entry,
                                  const std::vector<char>& is_taken) const {
  const VehicleType& type = problem_.types[type_indices_[node]];
  const TravelMatrix& travel = problem_.travel;
  const int from = is_entry ? type.start : node;
  const int to = is_entry ? node : type.end;
  double min_distance = kMaxPathFraction * travel.distance(from, to);
  int best = kNoNode;
  for (const int other : clients_) {
    const double distance = travel.distance(from, other);
    if (distance >= min_distance || is_taken[other] || type_indices_[other] != type_indices_[node])
      continue;
    if (distance + travel.distance(other, to) >= min_distance) continue;
    min_distance = distance + travel.distance(other, to);
    best = other;
  }
  return best;
}

void TerminalTrips::connect_routes(std::vector<TypedRoute>& routes) const {
  std::vector<char> is_taken(problem_.node_count);
  for (const TypedRoute& route : routes) {
    is_taken[route.clients.front()] = true;
    is_taken[route.clients.back()] = true;
  }
  std::vector<char> is_moved(problem_.node_count);
  const auto take_connector = [&](int node, bool is_entry) {
    if (!(is_entry ? entries : exits)[node].is_indirect) return kNoNode;
    const int connector = find_connector(node, is_entry, is_taken);
    if (connector == kNoNode) return kNoNode;
    is_taken[connector] = true;
    is_moved[connector] = true;
    return connector;
  };
  std::vector<std::pair<int, int>> connectors;
  for (const TypedRoute& route : routes) {
    const int first = take_connector(route.clients.front(), true);
    connectors.emplace_back(first, take_connector(route.clients.back(), false));
  }
  for (size_t index = 0; index < routes.size(); ++index) {
    std::vector<int>& clients = routes[index].clients;
    const auto [first, last] = connectors[index];
    clients = drop_nodes(std::move(clients), is_moved);
    if (first != kNoNode) clients.insert(clients.begin(), first);
    if (last != kNoNode) clients.push_back(last);
  }
}

}  // namespace ptrnet::vrp
