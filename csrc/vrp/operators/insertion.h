// Finds the cheapest positions for a job.
#pragma once

#include <vector>

#include "common/random.h"
#include "vrp/evaluation/cost_evaluator.h"
#include "vrp/evaluation/node_arcs.h"
#include "vrp/operators/route_scan.h"
#include "vrp/solution/solution.h"

namespace ptrnet::vrp {

// Each method returns the cheapest insertion among its routes, if that costs less than `limit`.
class InsertionFinder {
 public:
  InsertionFinder(const Problem& problem, Solution& solution, const CostEvaluator& evaluator,
                  Random& random);

  // Tries the edited routes, the routes of the job's neighbours and nearby empty routes.
  Insertion find_in_neighbour_routes(int job, double limit);

  // Tries all non-empty routes or, in a large fleet, a sample of them.
  Insertion find_in_any_route(int job, double limit);

  // Tries an empty route of each nearby type.
  Insertion find_in_nearby_empty_routes(int job, double limit);

  // Tries an empty route of each type or, among many types, of a sample of them.
  Insertion find_in_any_empty_route(int job, double limit);

  // Tries an empty route of one random type.
  Insertion find_in_random_empty_route(int job, double limit);

 private:
  static constexpr int kMaxCandidates = 128;

  // Fills `candidates_`, and returns the count. `mark(vehicle)` is true on its first call only.
  template <class Mark>
  int list_neighbour_routes(int job, Mark mark);

  // Appends an empty route of `type_index` to the first `count` of `candidates_`, if it can
  // compete.
  void add_empty_route(int job, int type_index, double limit, int& count);

  // Tries the first `count` of `candidates_`.
  Insertion find_in_candidates(int job, int count, double limit);

  // Return the cheaper of `best` and the cheapest insertion into one route. `relaxed` is the
  // cheapest
  // if only distances and the hulls of the windows count.
  template <class Reader>
  Insertion refine_insertion(int job, Insertion relaxed, PositionRange range, double added_excess,
                             Reader arcs, Insertion best);
  template <class Reader>
  Insertion scan_for_shipment(int job, int vehicle, double added_excess, Reader arcs,
                              Insertion best);

  // Returns a lower bound on the excess load that `job` adds to `route`. It is exact without
  // pickups.
  double estimate_added_excess(const Route& route, int job) const;

  const Problem& problem_;
  Solution& solution_;
  const CostEvaluator& evaluator_;
  Random& random_;
  NodeArcs arcs_;
  NodeArcs delivery_arcs_;
  ScanBuffers buffers_;
  int candidates_[kMaxCandidates + 1];
  std::vector<int64_t> last_queries_;  // that listed each vehicle, from `kNoVehicle` up
  int64_t query_count_ = 0;
};

}  // namespace ptrnet::vrp
