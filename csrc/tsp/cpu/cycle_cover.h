// A random walk over the cycle covers of a sparse directed graph. There 3-opt moves often cannot
// remove a missing arc, because each must leave a single cycle.
#pragma once

#include "tsp/cpu/hamiltonian_cycle.h"

namespace ptrnet::tsp {

// Starts from the preferred edges of the directed `graph`. Returns each city's successor in a cover
// with one cycle, or nothing if there is no cover or `budget` is exhausted first.
Vector<int> walk_cycle_covers(const SparseGraph& graph, uint64_t seed, Budget& budget);

}  // namespace ptrnet::tsp
