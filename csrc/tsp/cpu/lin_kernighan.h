// Lin-Kernighan search whose step is a sequential 3-opt move, which includes 2-opt and Or-opt.
//
// In the standard notation a step removes the edges t1-t2, t3-t4 and t5-t6, adds t2-t3 and t4-t5
// from the candidate lists, and closes with t6-t1. If no step shortens the tour, the step with the
// largest partial gain is applied and the chain continues from t6-t1. A chain that finds no
// improvement is rolled back.
#pragma once

#include "tsp/cpu/links.h"
#include "tsp/cpu/tour.h"

namespace ptrnet::tsp {

struct ChainLimits {
  int max_depth;  // in steps
  // The minimum gain after adding t4-t5, in spreads. Steps with less gain are numerous and rarely
  // improve. A directed problem has few steps, and ignores the margin.
  double margin;
};

class LinKernighan {
 public:
  LinKernighan(const Problem& problem, Tour& tour, Budget& budget);

  // Tries one chain that begins by removing the edge t1-t2. On success the tour is shorter, and
  // `get_touched_nodes` lists the nodes whose edges changed.
  bool try_chain(int t1, int t2, const ChainLimits& limits);

  const Vector<int>& get_touched_nodes() const { return touched_nodes_; }

 private:
  struct Step {
    Move move;
    int t3;
    int t4;
    int t5;
    int t6;
    Cost gain;  // of the chain so far, without its closing edge
    bool improves;
  };

  // Returns the first improving step, else the best-scoring one, else a step with gain 0.
  template <bool Forward, bool Directed>
  Step find_best_step(int t1, int t2, Cost gain, Cost margin) const;

  const Problem& problem_;
  Tour& tour_;
  Budget& budget_;
  Links added_edges_;  // tabu: the current chain may not remove them
  Vector<int> touched_nodes_;
};

}  // namespace ptrnet::tsp
