#pragma once

#include "vrp/search/annealer.h"

namespace ptrnet::vrp {

// Starts `annealer` from the initial routes or, without any, from newly constructed ones.
void construct_solution(const Problem& problem, Annealer& annealer, Budget& budget);

}  // namespace ptrnet::vrp
