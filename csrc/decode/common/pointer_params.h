#pragma once

#include <cstdint>

namespace ptrnet {

// One pointer step for a batch: finds the unvisited j that maximises v . tanh(keys_j + query). All
// arrays are contiguous.
struct PointerParams {
  const float* keys;       // [instance_count, city_count, hidden_size]
  const float* query;      // [instance_count, hidden_size]
  const float* v;          // [hidden_size]
  const uint8_t* visited;  // [instance_count, city_count]
  int64_t* chosen;         // [instance_count], output: the lowest argmax, or -1 if all are visited
  int64_t instance_count;
  int city_count;
  int hidden_size;
};

}  // namespace ptrnet
