// The arcs between one node and all others, as arrays for the insertion loops.
#pragma once

#include <vector>

#include "vrp/solution/route.h"

namespace ptrnet::vrp {

// A value that is the same in both directions, or as a distance and a time, is read once.
template <bool kSymmetric, bool kSeparateTimes>
struct ArcReader {
  const double* outgoing;
  const double* incoming;
  int64_t incoming_stride;
  int64_t time_offset;  // from a distance to the time of the same arc

  double get_distance_to(const Visit& to) const { return outgoing[to.column]; }
  double get_distance_from(const Visit& from) const { return *locate_incoming(from); }
  double get_time_to(const Visit& to) const {
    return outgoing[to.column + kSeparateTimes * time_offset];
  }
  double get_time_from(const Visit& from) const {
    return locate_incoming(from)[kSeparateTimes * time_offset];
  }
  static double get_travel_time(const Visit& visit) {
    return kSeparateTimes ? visit.travel_time : visit.arc_distance;
  }

  // Returns the distance that the node adds between `previous` and the visit after it.
  double compute_detour(const Visit* previous) const {
    return get_distance_from(previous[0]) + get_distance_to(previous[1]) - previous[1].arc_distance;
  }

  const double* locate_incoming(const Visit& from) const {
    return kSymmetric ? outgoing + from.column : incoming + from.node * incoming_stride;
  }
};

class NodeArcs {
 public:
  explicit NodeArcs(const Problem& problem)
      : travel_(problem.travel), stride_(problem.node_count + 1) {
    if (!travel_.distance_table()) scratch_.resize(4 * stride_);
  }

  template <class Reader>
  Reader make_reader(int node) const {
    const double* table = travel_.distance_table();
    if (!table) return {scratch_.data(), scratch_.data() + stride_, 1, 2 * stride_};
    return {table + node * stride_, table + travel_.column(node), stride_,
            travel_.time_table() - table};
  }

  // Calls use(reader) with the `ArcReader` that suits the problem.
  template <class Use>
  void with_reader(int node, Use use) const {
    if (travel_.is_symmetric()) {
      travel_.has_separate_times() ? use(make_reader<ArcReader<true, true>>(node))
                                   : use(make_reader<ArcReader<true, false>>(node));
    } else {
      travel_.has_separate_times() ? use(make_reader<ArcReader<false, true>>(node))
                                   : use(make_reader<ArcReader<false, false>>(node));
    }
  }

  // Makes the reader of `node` valid for the positions from `first` to `last`. Without a table,
  // this computes each arc once.
  void prepare_arcs(int node, const Route& route, int first, int last) {
    if (scratch_.empty()) return;
    for (int position = first; position <= last; ++position) {
      const int other = route[position].node;
      const bool needs_incoming = !travel_.is_symmetric() && position < last;
      scratch_[other] = travel_.distance(node, other);
      if (needs_incoming) scratch_[stride_ + other] = travel_.distance(other, node);
      if (!travel_.has_separate_times()) continue;
      scratch_[2 * stride_ + other] = travel_.time(node, other);
      if (needs_incoming) scratch_[3 * stride_ + other] = travel_.time(other, node);
    }
  }

 private:
  const TravelMatrix& travel_;
  int64_t stride_;
  std::vector<double> scratch_;  // the outgoing and incoming distances, then the times
};

}  // namespace ptrnet::vrp
