// The interface of the SIMD kernels. `kernels.cpp` is compiled once per instruction set.
#pragma once

#include <cstdint>

#include "decode/common/pointer_params.h"
#include "decode/common/weights.h"
#include "decode/cpu/city_tree.h"

namespace ptrnet::cpu {

// The maximum number of instances or tours that share one pass over an LSTM's weights.
constexpr int kTileRows = 6;

// The working arrays of one LSTM.
struct LstmState {
  float* gates;   // [rows, 4H]
  float* hidden;  // [rows, depth]: H values of hidden state, then the inputs
  float* cell;    // [rows, H]
};

// The attention encoder's arrays for one instance. They are indexed by a city's position in the
// tree.
struct Graph {
  CityTree tree;
  int* neighbours;   // [N, kNeighbourCount]
  float* distances;  // [N, kNeighbourCount]
  float* scales;     // [N]
  float* features;   // [N, kNodeFeatureCount]
  float* states;     // [N, 2W]: each city's state, then its message
  float* roles;      // [N, 4W]; earlier stages store alternate projections here
  float* links;      // [N, kNeighbourCount, W]; also holds the other projections
};

// Instances that are encoded together, longest first. With the attention encoder it has one row.
struct Tile {
  int row_count;
  int64_t capacity;        // N: the row stride of the per-city arrays
  int lengths[kTileRows];  // descending
  Point2* points;          // [rows, N], normalised

  float* keys[2];               // [rows, N, H]: each LSTM direction's partial sum of W1 e_j
  LstmState states[2];          // per direction
  bool is_factored[kTileRows];  // whether a row's merged keys hold e^2k

  Graph graph;
};

// A tour to build.
struct Rollout {
  int row;        // of the tile
  int64_t* tour;  // output
  uint32_t seed;
  float temperature;
  int first_city;  // or -1
};

// Tours that are decoded together, longest first, and their working arrays.
struct RolloutGroup {
  int row_count;
  Rollout rollouts[kTileRows];

  LstmState state;
  float* queries;   // [rows, W]
  float* glimpses;  // [rows, 2, kNeighbourCount, W]
  int* unvisited;   // [rows, unvisited_stride]: each tour's set of unvisited cities
  int64_t unvisited_stride;
};

// Greedy rollouts that each deviate from a base tour by visiting another city at one step.
struct Branches {
  const int64_t* tour;    // [N], a permutation
  const int* base_steps;  // [N], the inverse of `tour`
  const int64_t* steps;   // [count], ascending
  const int64_t* cities;  // [count]
  float* extra_lengths;   // [count], output: branch length minus tour length
  int count;
};

struct Kernels {
  // Runs one direction of the LSTM encoder. The two directions may run concurrently.
  void (*encode_direction)(const Weights&, const Tile&, LstmId direction);
  // Sums the keys of the two directions.
  void (*merge_directions)(const Weights&, Tile&);

  // Writes the neighbours and scales of the positions in [first, last).
  void (*find_neighbours)(const Graph&, int first, int last);
  // Runs one stage, from 0 to layer_count + 1, of the attention encoder on [first, last). The
  // previous stage, or `find_neighbours`, must have finished at all positions. `scratch` has 2W
  // floats per position.
  void (*run_encoder_stage)(const Weights&, const Graph&, int stage, int first, int last,
                            float* scratch);

  // Builds a group's tours of an encoded tile.
  void (*decode_group)(const Weights&, const Tile&, const RolloutGroup&);
  // Evaluates branches of the tile's first instance, using two rows of the group's arrays.
  void (*evaluate_branches)(const Weights&, const Tile&, const RolloutGroup&, const Branches&);
  // Writes the candidates [N, kNeighbourCount] of each step of `tour`. `unvisited` is scratch with
  // one element per tree entry.
  void (*list_candidates)(const CityTree&, int* unvisited, const int64_t* tour,
                          int64_t* candidates);

  // Runs a pointer step for one instance.
  void (*run_pointer_step)(const PointerParams&, int64_t instance);
};

}  // namespace ptrnet::cpu
