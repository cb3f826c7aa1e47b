// Which vehicle types may serve which nodes, given skills, locked jobs and started vehicles.
#pragma once

#include <vector>

#include "vrp/model/problem_data.h"

namespace ptrnet::vrp {

class Compatibility {
 public:
  Compatibility() = default;

  // `types` must outlive this. `type_indices` has the index in `types` of each vehicle.
  Compatibility(const ProblemData& data, const std::vector<VehicleType>& types,
                const std::vector<int>& type_indices);

  bool has_restrictions() const { return !requirement_indices_.empty(); }

  // Both nodes of a shipment give the same result.
  bool can_serve(int type_index, int node) const {
    if (!has_restrictions()) return true;
    const int requirement = requirement_indices_[node];
    if (table_.empty()) return is_satisfied(requirements_[requirement], type_index);
    return table_[requirement * types_->size() + type_index];
  }

  // Returns the type of the vehicle to which `node` is locked, or -1.
  int get_locked_type(int node) const {
    return has_restrictions() ? requirements_[requirement_indices_[node]].locked_type : -1;
  }

  // Returns why `can_serve` is false, for a type that is not excluded by a lock.
  UnservedReason explain_mismatch(int type_index, int node) const;

 private:
  struct Requirement {
    std::vector<int> skills;
    int locked_type = -1;
    bool has_demands = false;
  };

  bool has_skills(const Requirement& requirement, int type_index) const;
  bool is_satisfied(const Requirement& requirement, int type_index) const;

  const std::vector<VehicleType>* types_ = nullptr;
  std::vector<char> can_depart_;  // of each type: whether its start and breaks are feasible
  std::vector<Requirement> requirements_;  // distinct
  std::vector<int> requirement_indices_;   // of each node
  std::vector<char> table_;                // [requirements, types], unless that is too large
};

}  // namespace ptrnet::vrp
