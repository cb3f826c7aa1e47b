// Inserts many jobs into long routes in near-linear time.
//
// Editing a route takes time linear in its size. So each long route is reduced to a short slice,
// which moves along it once, while the jobs are inserted in the order of their nearest visits.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "vrp/solution/solution.h"

namespace ptrnet::vrp {

class RouteSlicer {
 public:
  static constexpr int kMinRouteSize = 200;  // from which slices pay off

  RouteSlicer(const Problem& problem, Solution& solution, Budget& budget)
      : problem_(problem), solution_(solution), budget_(budget) {}

  // Calls try_insertion(job) for each of `jobs`. It must commit the insertion and return true, or
  // leave the solution unchanged. The routes must be feasible, and are whole again afterwards.
  void insert_jobs(const std::vector<int>& jobs, const std::function<bool(int)>& try_insertion);

 private:
  // The visit near which a job is expected to go.
  struct Anchor {
    int vehicle;
    int position;
    int job_index;
  };

  struct SlicedRoute {
    std::vector<int> head;        // the clients before the slice
    std::optional<Route> source;  // the whole route as it was, if it was long then
    int source_end = 1;           // the position in `source` that follows the slice
  };

  std::vector<Anchor> find_anchors(const std::vector<int>& jobs) const;

  // Anchors the jobs at `job_indices`, each at the nearest of `visited_nodes` or as near as its
  // window allows. A job that has none nearby follows the one before it.
  void append_anchors(const std::vector<int>& jobs, const std::vector<int>& job_indices,
                      const std::vector<int>& visited_nodes, std::vector<Anchor>& anchors) const;

  void advance_slice(int vehicle, int position);
  void trim_slice(int vehicle);

  const Problem& problem_;
  Solution& solution_;
  Budget& budget_;
  std::map<int, SlicedRoute> sliced_routes_;
};

}  // namespace ptrnet::vrp
