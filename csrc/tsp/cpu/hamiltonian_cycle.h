// A complete search for a Hamiltonian cycle in a sparse graph, by SAT with lazy subtour cuts. It
// succeeds where bottlenecks in the graph defeat local search, and can prove that no cycle exists.
#pragma once

#include "tsp/cpu/links.h"
#include "tsp/cpu/sat_solver.h"

namespace ptrnet::tsp {

struct SparseGraph {
  Links fixed_edges;                 // of each node; they form disjoint paths
  Vector<std::array<int, 2>> edges;  // distinct, and not fixed; each node has room for them
  Vector<char> is_preferred;         // per edge: whether to try it first
  bool directed;                     // whether the nodes are the arrivals and departures of `Nodes`
};

struct CycleSearchResult {
  SatStatus status;
  Vector<int> cycle;  // the nodes in order, if `status` is kSatisfiable
};

CycleSearchResult find_hamiltonian_cycle(const SparseGraph& graph, Budget& budget);

}  // namespace ptrnet::tsp
