#pragma once

#include "vrp/model/problem.h"

namespace ptrnet::vrp {

// Returns the schedules of `routes` in the caller's units, and the reason for each client that they
// lack. Every constraint is verified against the `ProblemData`: throws `std::logic_error` if one is
// violated by more than rounding error.
Result build_result(const Problem& problem, const Routes& routes);

}  // namespace ptrnet::vrp
