// Proves that a job is infeasible even on a vehicle that serves as little else as possible.
#pragma once

#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "vrp/model/problem.h"

namespace ptrnet::vrp {

// Its work is limited, which matters only with thousands of vehicle types or shipments in a matrix.
// Beyond the limit it proves nothing, so the remaining jobs count as feasible.
class Reachability {
 public:
  // Reads the nodes, types and compatibility of `problem`.
  Reachability(const Problem& problem, Budget& budget);

  // Throws `std::invalid_argument` if a started vehicle violates a limit even without clients.
  void verify_started_vehicles();

  std::optional<UnservedReason> find_infeasibility_reason(int job);

  // Returns a lower bound on the peak of any route that serves `job`.
  double compute_min_peak(int job);

 private:
  // Which bounds on travel a trip uses. In a matrix, a path can be shorter than the direct arc.
  enum class Paths { kDirect, kShortestAtTerminals, kShortest };
  enum class Quantity { kDistance, kTime };

  struct Trip {
    std::optional<UnservedReason> violation;
    double finish = 0;
    double distance = 0;
  };

  // Evaluates the route that serves only `job`, or nothing if `job` is `kNoNode`.
  Trip evaluate_trip(int type_index, int job, Paths paths);
  std::optional<UnservedReason> check_all_types(int job, Paths paths);
  bool exceeds_capacity(const VehicleType& type, int job) const;

  double get_arc(int from, int to, Quantity quantity) const;

  // Returns a lower bound on `quantity` along any path of clients between `root` and `node`.
  double find_shortest_path(int root, int node, bool is_outgoing, Quantity quantity);

  const Problem& problem_;
  Budget& budget_;
  const bool has_shortcuts_;
  int64_t remaining_trips_;
  int64_t remaining_relaxations_;
  int last_feasible_type_ = 0;
  std::map<std::tuple<int, bool, Quantity>, std::vector<double>> shortest_paths_;
};

}  // namespace ptrnet::vrp
