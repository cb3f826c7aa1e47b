#pragma once

#include <vector>

#include "vrp/model/problem.h"

namespace ptrnet::vrp {

struct TypedRoute {
  std::vector<int> clients;
  int type_index;  // compatible with all the clients
};

// Gives each route a vehicle of its type, first the routes that carry most load farthest. If none
// is left, it gets a compatible vehicle of another type, whose limits it may exceed, or else it is
// dropped.
Routes assign_vehicles(const Problem& problem, std::vector<TypedRoute> routes);

}  // namespace ptrnet::vrp
