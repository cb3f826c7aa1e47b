#include "vrp/model/compatibility.h"

#include <map>
#include <tuple>

#include "vrp/evaluation/schedule_labels.h"

namespace ptrnet::vrp {
namespace {

constexpr size_t kMaxTableEntries = 1 << 20;

}  // namespace

Compatibility::Compatibility(const ProblemData& data, const std::vector<VehicleType>& types,
                             const std::vector<int>& type_indices)
    : types_(&types) {
  const NodeData& nodes = data.nodes;
  bool is_restricted = !nodes.skills.empty();
  for (const VehicleType& type : types) {
    can_depart_.push_back(!Scheduler(type, 1).make_start_labels().empty());
    is_restricted |= type.is_started || !can_depart_.back();
  }
  if (!is_restricted) return;

  std::map<std::tuple<std::vector<int>, int, bool>, int> known_indices;
  requirement_indices_.resize(data.metric.size);
  const auto add_node = [&](int node, Requirement& requirement) {
    if (!nodes.skills.empty()) {
      requirement.skills.insert(requirement.skills.end(), nodes.skills[node].begin(),
                                nodes.skills[node].end());
    }
    const int vehicle = get_or(nodes.locked_vehicles, node, kNoVehicle);
    if (vehicle != kNoVehicle) requirement.locked_type = type_indices[vehicle];
    for (int dimension = 0; dimension < data.dimension_count && vehicle == kNoVehicle;
         ++dimension) {
      requirement.has_demands |=
          get_or(nodes.demands, node * data.dimension_count + dimension, 0.0) > 0;
    }
  };
  const auto add_job = [&](int job, int delivery) {
    Requirement requirement;
    add_node(job, requirement);
    if (delivery != kNoNode) add_node(delivery, requirement);
    std::vector<int>& skills = requirement.skills;
    std::sort(skills.begin(), skills.end());
    skills.erase(std::unique(skills.begin(), skills.end()), skills.end());
    const auto [entry, is_new] = known_indices.try_emplace(
        {skills, requirement.locked_type, requirement.has_demands}, requirements_.size());
    if (is_new) requirements_.push_back(std::move(requirement));
    requirement_indices_[job] = entry->second;
    if (delivery != kNoNode) requirement_indices_[delivery] = entry->second;
  };
  for (const int node : data.clients) add_job(node, kNoNode);
  for (const int node : data.clients) {
    if (get_or(nodes.deliveries, node, kNoNode) != kNoNode) add_job(node, nodes.deliveries[node]);
  }

  if (requirements_.size() * types.size() > kMaxTableEntries) return;
  for (const Requirement& requirement : requirements_) {
    for (size_t index = 0; index < types.size(); ++index) {
      table_.push_back(is_satisfied(requirement, index));
    }
  }
}

bool Compatibility::has_skills(const Requirement& requirement, int type_index) const {
  const std::vector<int>& skills = (*types_)[type_index].skills;
  return std::all_of(requirement.skills.begin(), requirement.skills.end(), [&](int skill) {
    return std::binary_search(skills.begin(), skills.end(), skill);
  });
}

bool Compatibility::is_satisfied(const Requirement& requirement, int type_index) const {
  if (requirement.locked_type >= 0 && requirement.locked_type != type_index) return false;
  if (requirement.has_demands && (*types_)[type_index].is_started) return false;
  return can_depart_[type_index] && has_skills(requirement, type_index);
}

UnservedReason Compatibility::explain_mismatch(int type_index, int node) const {
  const Requirement& requirement = requirements_[requirement_indices_[node]];
  const VehicleType& type = (*types_)[type_index];
  if (!has_skills(requirement, type_index)) return UnservedReason::kSkills;
  if (requirement.has_demands && type.is_started) return UnservedReason::kDeparted;
  return type.earliest_start > type.latest_start ? UnservedReason::kVehicleWindow
                                                 : UnservedReason::kBreaks;
}

}  // namespace ptrnet::vrp
