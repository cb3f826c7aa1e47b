// Feasible routes that the search has visited. Routes of different solutions can often be combined
// into a better one, which is a set-partitioning problem.
#pragma once

#include <unordered_map>
#include <vector>

#include "vrp/construction/vehicle_assignment.h"
#include "vrp/solution/route.h"

namespace ptrnet::vrp {

// For solutions that serve every job, without started vehicles.
class RoutePool {
 public:
  struct Entry {
    TypedRoute route;
    double cost;
    double reduced_cost = 0;
  };

  explicit RoutePool(const Problem& problem) : problem_(problem) {}

  // Of routes with the same clients and type, the cheapest is kept.
  void add_route(const Route& route);

  // Estimates a dual value for each client and type, then keeps the `max_routes` entries of lowest
  // reduced cost, in ascending order. Stops early if `budget` is exhausted.
  void estimate_duals(const Routes& incumbent, size_t max_routes, Budget& budget);

  // These two are as of the last `estimate_duals`. A type's dual is at most 0.
  double compute_reduced_cost(const TypedRoute& route) const;
  double get_type_dual(int type_index) const { return type_duals_[type_index]; }

  const std::vector<Entry>& entries() const { return entries_; }

 private:
  void initialise_duals(const Routes& incumbent);
  void balance_duals(double temperature, Budget& budget);
  double sum_duals(const TypedRoute& route) const;

  const Problem& problem_;
  std::vector<Entry> entries_;
  std::unordered_map<uint64_t, int> indices_;  // by a hash of the client set and the type
  std::vector<double> client_duals_;
  std::vector<double> type_duals_;
};

}  // namespace ptrnet::vrp
