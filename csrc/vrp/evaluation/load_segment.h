// The load summary of consecutive visits in one dimension. Two segments merge in constant time.
#pragma once

#include "common/packed_keys.h"

namespace ptrnet::vrp {

struct LoadSegment {
  double delivery;  // loaded at the start of the route, and unloaded in this segment
  double pickup;    // loaded in this segment, less what it unloads of earlier pickups
  double peak;      // the maximum load if the segment were the whole route

  // Returns the segment of one node, which unloads before it loads.
  PTRNET_INLINE static LoadSegment from_node(double delivery, double pickup) {
    return {delivery, pickup, max_value(delivery, pickup)};
  }

  // Returns this segment followed by `next`.
  PTRNET_INLINE LoadSegment merge(const LoadSegment& next) const {
    return {delivery + next.delivery, pickup + next.pickup,
            max_value(peak + next.delivery, next.peak + pickup)};
  }

  PTRNET_INLINE double get_excess(double capacity) const { return max_value(peak - capacity, 0); }
};

}  // namespace ptrnet::vrp
