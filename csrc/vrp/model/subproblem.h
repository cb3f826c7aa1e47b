#pragma once

#include <vector>

#include "vrp/model/problem_data.h"

namespace ptrnet::vrp {

// Some of the vehicles with their clients, as an instance of its own. No vehicle may be started.
class Subproblem {
 public:
  // `type_indices` is `parent.list_vehicle_types()`.
  Subproblem(const ProblemData& parent, const std::vector<int>& type_indices,
             const std::vector<int>& vehicles, const Routes& parent_routes);
  Subproblem(const Subproblem&) = delete;

  const ProblemData& data() const { return data_; }

  // The vehicles' routes, in this instance's numbering.
  const Routes& routes() const { return routes_; }

  // Writes `routes` of this instance to the same vehicles of `parent_routes`.
  void export_routes(const Routes& routes, Routes& parent_routes) const;

 private:
  void copy_metric(const ProblemData& parent);
  void copy_node_data(const ProblemData& parent);

  const std::vector<int>& vehicles_;
  std::vector<int> parent_nodes_;
  std::vector<double> distances_;
  std::vector<double> durations_;
  ProblemData data_;
  Routes routes_;
};

}  // namespace ptrnet::vrp
