#include "vrp/model/subproblem.h"

#include <unordered_map>

namespace ptrnet::vrp {
namespace {

template <class Values>
Values select_rows(const Values& values, const std::vector<int>& rows, int width = 1) {
  Values selected;
  if (values.empty()) return selected;
  for (const int64_t row : rows) {
    selected.insert(selected.end(), values.begin() + row * width,
                    values.begin() + (row + 1) * width);
  }
  return selected;
}

std::vector<double> select_submatrix(const double* matrix, int size,
                                     const std::vector<int>& nodes) {
  std::vector<double> selected;
  selected.reserve(nodes.size() * nodes.size());
  for (const int64_t from : nodes) {
    for (const int to : nodes) selected.push_back(matrix[from * size + to]);
  }
  return selected;
}

}  // namespace

Subproblem::Subproblem(const ProblemData& parent, const std::vector<int>& type_indices,
                       const std::vector<int>& vehicles, const Routes& parent_routes)
    : vehicles_(vehicles), data_{} {
  std::unordered_map<int, int> local_nodes;
  const auto map_node = [&](int node) {
    if (node == kNoNode) return kNoNode;
    const auto [entry, is_new] = local_nodes.try_emplace(node, parent_nodes_.size());
    if (is_new) parent_nodes_.push_back(node);
    return entry->second;
  };
  for (const int vehicle : vehicles) {
    VehicleType& type =
        data_.vehicle_types.emplace_back(parent.vehicle_types[type_indices[vehicle]]);
    type.count = 1;
    type.start = map_node(type.start);
    type.end = map_node(type.end);
    std::vector<int>& route = routes_.emplace_back();
    for (const int node : parent_routes[vehicle]) route.push_back(map_node(node));
    data_.clients.insert(data_.clients.end(), route.begin(), route.end());
  }
  copy_metric(parent);
  copy_node_data(parent);
  for (int& delivery : data_.nodes.deliveries) delivery = map_node(delivery);
}

void Subproblem::copy_metric(const ProblemData& parent) {
  const Metric& metric = parent.metric;
  data_.metric.type = metric.type;
  data_.metric.size = static_cast<int>(parent_nodes_.size());
  data_.metric.norm = metric.norm;
  data_.metric.unit = metric.unit;
  data_.metric.points = select_rows(metric.points, parent_nodes_);
  if (metric.has_matrix()) {
    distances_ = select_submatrix(metric.matrix, metric.size, parent_nodes_);
    data_.metric.matrix = distances_.data();
  }
  if (parent.durations) {
    durations_ = select_submatrix(parent.durations, metric.size, parent_nodes_);
    data_.durations = durations_.data();
  }
  data_.speed = parent.speed;
}

void Subproblem::copy_node_data(const ProblemData& parent) {
  const NodeData& given = parent.nodes;
  NodeData& nodes = data_.nodes;
  data_.dimension_count = parent.dimension_count;
  nodes.demands = select_rows(given.demands, parent_nodes_, parent.dimension_count);
  nodes.pickups = select_rows(given.pickups, parent_nodes_, parent.dimension_count);
  nodes.shipment_amounts =
      select_rows(given.shipment_amounts, parent_nodes_, parent.dimension_count);
  nodes.deliveries = select_rows(given.deliveries, parent_nodes_);
  nodes.service_times = select_rows(given.service_times, parent_nodes_);
  nodes.skills = select_rows(given.skills, parent_nodes_);
  if (parent.windows.empty()) return;
  nodes.window_offsets.push_back(0);
  for (const int node : parent_nodes_) {
    for (int index = given.window_offsets[node]; index < given.window_offsets[node + 1]; ++index) {
      data_.windows.push_back(parent.windows[index]);
    }
    nodes.window_offsets.push_back(data_.windows.size());
  }
}

void Subproblem::export_routes(const Routes& routes, Routes& parent_routes) const {
  for (size_t index = 0; index < vehicles_.size(); ++index) {
    std::vector<int>& route = parent_routes[vehicles_[index]];
    route.clear();
    if (index >= routes.size()) continue;
    for (const int node : routes[index]) route.push_back(parent_nodes_[node]);
  }
}

}  // namespace ptrnet::vrp
