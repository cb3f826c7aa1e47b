// The search for problems in which one vehicle can serve every client in any order. Their best plan
// is one tour or close to one, and the tour search is far stronger on it than ruin and recreate,
// above all on asymmetric matrices without geometric structure.
#pragma once

#include <optional>

#include "vrp/model/problem.h"

namespace ptrnet::vrp {

// Returns nothing if the problem is not of that kind.
std::optional<Routes> search_from_giant_tour(const Problem& problem, Budget& budget, uint64_t seed,
                                             int thread_count);

}  // namespace ptrnet::vrp
