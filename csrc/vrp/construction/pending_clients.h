// The clients that a sweep over time has yet to serve, in a tree that finds the one whose service
// can start first. Each subtree has a bounding box and an earliest opening, which prune the search.
#pragma once

#include <functional>
#include <vector>

#include "vrp/model/problem.h"

namespace ptrnet::vrp {

class PendingClients {
 public:
  PendingClients(const Problem& problem, const std::vector<int>& clients);

  // Removes and returns the client whose service can start first for a vehicle that leaves `origin`
  // at `time`, among those that pass `is_feasible`, or `kNoNode`. `time` must not decrease between
  // calls. Only a bounded number of clients may fail `is_feasible` before the search ends.
  int pop_earliest_client(int origin, double time, const std::function<bool(int)>& is_feasible);

 private:
  struct Subtree {
    Point low = {INFINITY, INFINITY, INFINITY};
    Point high = {-INFINITY, -INFINITY, -INFINITY};
    double min_opening = INFINITY;  // infinite if no client is pending
  };

  struct Query {
    int origin;
    double time;
    const std::function<bool(int)>& is_feasible;
    int rejection_count = 0;
    int best_index = -1;  // in `entries_`
    double best_start = INFINITY;
    double squared_radius = INFINITY;  // beyond which no point can improve on `best_start`
  };

  struct Entry {
    int node;
    double opening;  // infinite if `node` is not pending
  };

  // The subtree at `index` holds the entries from `begin` up to `end`.
  struct Range {
    int index;
    int begin;
    int end;

    bool is_leaf() const;
    std::pair<Range, Range> split() const;
  };

  Range get_root() const { return {1, 0, static_cast<int>(entries_.size())}; }
  void build_subtree(Range range);
  void update_opening(Range range);
  void remove_entry(Range range, int entry_index);
  double compute_squared_gap(Range range, int origin) const;
  void search_subtree(Range range, double squared_gap, Query& query);
  void try_entry(int entry_index, Query& query);

  const Problem& problem_;
  const bool is_spatial_;  // whether coordinates bound the travel times
  std::vector<Entry> entries_;
  std::vector<Subtree> subtrees_;
};

}  // namespace ptrnet::vrp
