// The working solution of the search. Edits since the last `commit` can be rolled back.
#pragma once

#include <vector>

#include "vrp/model/index_set.h"
#include "vrp/solution/route.h"

namespace ptrnet::vrp {

constexpr int kNanosecondsPerWork = 25;  // in a work unit of a `Budget`

// The positions from `begin` up to `end` of a vehicle's route.
struct RouteRange {
  int vehicle;
  int begin;
  int end;
};

class Solution {
 public:
  explicit Solution(const Problem& problem);

  // Replaces all routes, and commits.
  void assign(const Routes& routes);
  Routes list_routes() const;

  // A homogeneous fleet has only as many routes as were ever needed, and one more.
  int route_count() const { return static_cast<int>(routes_.size()); }
  const Route& route(int vehicle) const { return routes_[vehicle]; }
  int get_vehicle(int node) const { return vehicles_[node]; }

  // These two are as of the last commit.
  int get_position(int node) const { return positions_[node]; }
  const IndexSet& nonempty_vehicles() const { return nonempty_vehicles_; }
  bool has_empty_vehicle() const { return nonempty_vehicles_.size() < problem_.vehicle_count(); }

  // Returns a vehicle whose route was empty at the last commit and still is, or `kNoVehicle`.
  int find_empty_vehicle(int type_index) const {
    const std::vector<int>& vehicles = empty_vehicles_[type_index];
    for (auto vehicle = vehicles.rbegin(); vehicle != vehicles.rend(); ++vehicle) {
      if (routes_[*vehicle].empty()) return *vehicle;
    }
    return kNoVehicle;
  }

  // `delivery_position` is used only for a shipment. See `Route::insert_shipment`.
  void insert_job(int vehicle, int job, int position, int delivery_position);

  // Removes the jobs with a node in `range`, except at the `kept_count` positions from
  // `kept_begin`, and appends them to `removed_jobs`. Returns the position that `range.begin` has
  // afterwards.
  int remove_jobs(RouteRange range, std::vector<int>& removed_jobs, int kept_begin = 0,
                  int kept_count = 0);

  // Swaps two ranges of different routes, either of which may be empty.
  void swap_ranges(RouteRange a, RouteRange b, bool reverses = false);

  // Moves `range` within its route, to follow the visit that is now at `position`.
  void move_range(RouteRange range, int position);
  void reverse_range(RouteRange range);

  // The vehicles whose routes were edited, and the route that the one at `index` had before.
  const std::vector<int>& edited_vehicles() const { return edited_vehicles_; }
  bool is_edited(int vehicle) const { return is_edited_[vehicle]; }
  const Route& get_saved_route(int index) const { return saved_routes_[index]; }

  void recompute_totals() {
    for (const int vehicle : edited_vehicles_) routes_[vehicle].recompute_totals();
  }

  void commit();
  void roll_back();

  // Updates `copy`, which only this function may have written to, in time linear in the changes.
  void update_copy(Routes& copy);

  // Gives access for slicing a committed route. `assign` must follow before any other use than
  // inserting jobs.
  Route& get_route_to_slice(int vehicle) { return routes_[vehicle]; }

  // An estimate of the nanoseconds spent on this solution. It does not depend on a clock.
  int64_t work = 0;

 private:
  struct Reassignment {
    int node;
    int previous_vehicle;
  };

  Route& edit_route(int vehicle) {
    if (!is_edited_[vehicle]) save_route(vehicle);
    return routes_[vehicle];
  }
  void set_vehicle(int node, int vehicle) {
    reassignments_.push_back({node, vehicles_[node]});
    vehicles_[node] = vehicle;
  }
  void replace_range(RouteRange range, const std::vector<Visit>& visits);
  void save_route(int vehicle);
  void add_route();
  void set_empty(int vehicle, bool is_empty);

  const Problem& problem_;
  const int update_work_per_visit_;  // for the prefix and suffix arrays
  std::vector<Route> routes_;
  std::vector<int> vehicles_;   // of each node
  std::vector<int> positions_;  // of each node
  IndexSet nonempty_vehicles_;
  std::vector<std::vector<int>> empty_vehicles_;  // of each type, in descending order

  std::vector<Route> saved_routes_;
  std::vector<int> edited_vehicles_;
  std::vector<char> is_edited_;
  std::vector<Reassignment> reassignments_;

  std::vector<int> uncopied_vehicles_;
  std::vector<char> is_uncopied_;
  std::vector<Visit> first_buffer_;
  std::vector<Visit> second_buffer_;
};

}  // namespace ptrnet::vrp
