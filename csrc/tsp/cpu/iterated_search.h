// Iterated Lin-Kernighan: perturb the tour locally with a kick, re-optimise, and accept or undo.
#pragma once

#include "tsp/cpu/problem.h"

namespace ptrnet::tsp {

// The descent to the first local optimum.
enum class Descent {
  kNone,    // the initial tour is already a local optimum
  kPruned,  // one pass that skips the edges and steps that rarely improve
  kFull,    // several passes, from the worst edges to all edges
};

struct SearchOptions {
  uint64_t seed;
  int thread_count;
  Descent descent;
  bool with_kicks;  // if false, stop at the first local optimum
};

// Improves `initial_tour` until `budget` is exhausted or the gain reaches the rescaling gain.
Vector<int> run_iterated_search(const Problem& problem, const Vector<int>& initial_tour,
                                const SearchOptions& options, Budget& budget);

}  // namespace ptrnet::tsp
