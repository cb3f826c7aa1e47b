// Converts distances to integer costs. Integer gains are exact, so the search cannot cycle.
//
// The scale is derived from the legs of one tour. An outlier is a leg far longer than all shorter
// legs together, such as one to a remote city or a big-M arc. Outliers would leave no precision for
// the other legs, so the empty ranges below and between them are compressed. Cost remains
// non-decreasing in distance, and near an outlier cost differences remain proportional to distance
// differences.
#pragma once

#include <algorithm>
#include <cstdint>

#include "common/memory_pool.h"

namespace ptrnet::tsp {

using Cost = int64_t;

// Returns the smallest outlier in `legs`, or infinity if there is none. Missing arcs are ignored.
double find_min_outlier(const Vector<double>& legs);

class CostScale {
 public:
  // The total cost of the legs that are not outliers.
  static constexpr Cost kReference = Cost{1} << 40;

  // Costs up to this value are proportional to distances.
  static constexpr Cost kMaxProportionalCost = 4 * kReference;

  // Compressed costs are not additive, so exchanging one set of outliers for another may lengthen
  // the tour. Unless `allow_outlier_exchange`, any other distance in the compressed range costs as
  // much as a missing arc.
  CostScale(const Vector<double>& legs, bool allow_outlier_exchange);

  bool has_outliers() const { return !outliers_.empty(); }
  double get_distance_per_cost() const { return 1 / (inverse_reference_ * kReference); }

  Cost operator()(double distance) const {
    const double scaled = distance * inverse_reference_;
    if (scaled * kReference <= kMaxProportionalCost) return static_cast<Cost>(scaled * kReference);
    return compress_cost(distance);
  }

 private:
  Cost compress_cost(double distance) const;

  bool allow_outlier_exchange_;
  double inverse_reference_;
  Vector<double> outliers_;  // ascending; near-duplicates removed
};

}  // namespace ptrnet::tsp
