// The trips between each client and its vehicle's start and end, as the savings algorithm sees
// them.
//
// A matrix may let only a few clients be first or last. To minimise a peak, every vehicle needs a
// route all the same. So savings assume a path through such a client, which is then moved there.
#pragma once

#include <vector>

#include "vrp/construction/vehicle_assignment.h"

namespace ptrnet::vrp {

struct TerminalTrip {
  double distance;
  double time;
  bool is_indirect;
};

class TerminalTrips {
 public:
  // `type_indices` has the type of each of `clients`, and must outlive this.
  TerminalTrips(const Problem& problem, const std::vector<int>& clients,
                const std::vector<int>& type_indices);

  // Gives a route whose first or last trip is indirect a client of its type to pass through.
  void connect_routes(std::vector<TypedRoute>& routes) const;

  std::vector<TerminalTrip> entries;  // from the start to each node
  std::vector<TerminalTrip> exits;    // from each node to the end

 private:
  // Returns the client, not marked in `is_taken`, that gives the shortest path between `node` and
  // its start or end, if that is much shorter than their arc. Otherwise returns `kNoNode`.
  int find_connector(int node, bool is_entry, const std::vector<char>& is_taken) const;
  TerminalTrip measure_trip(int node, int connector, bool is_entry) const;

  const Problem& problem_;
  const std::vector<int>& clients_;
  const std::vector<int>& type_indices_;
};

}  // namespace ptrnet::vrp
