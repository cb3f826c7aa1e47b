// The parameters of every decoding kernel: the call's arguments and the layout of scratch memory.
#pragma once

#include <cstdint>

#include "common/cuda/block.cuh"
#include "decode/common/batch.h"
#include "decode/common/best_of.h"
#include "decode/common/sectors.h"
#include "decode/common/weights.h"
#include "decode/cuda/launch.h"
#include "decode/cuda/sizes.h"

namespace ptrnet::cuda {

// The ranges of a set of cities along x, y and the normals of the sector borders.
struct alignas(8) BoundingVolume {
  static constexpr int kAxes = 2 + kBorderCount;
  struct {
    float low;
    float high;
  } ranges[kAxes];
};

// A tree's entries are stored level by level, cities first. Each level is padded to nodes of 32.
struct TreeShape {
  int level_count;
  int offsets[kMaxLevels];
  int entry_count;
  int leaf_entry_count;  // the size of level 0
};

// One lane's part of a sorted list, which holds all cities by ascending distance.
struct alignas(8) ListPart {
  static constexpr int kEntries = kMaxSortedCities / kWarpSize;
  unsigned cities;  // one byte per entry

  unsigned sectors;  // one byte per entry; a sector is a mask with at most one bit
};

// A city's neighbours, nearest first, padded with the city itself.
struct alignas(16) Neighbours {
  int cities[kNeighbourCount];
  float distances[kNeighbourCount];
};

struct alignas(16) Edge {
  float features[kEdgeFeatureCount];
};

// Arrays with one row per augmented instance: an instance under one reflection, as the network sees
// it. Its nodes are the distinct locations if the model has sectors, and the cities otherwise.
struct InstanceArrays {
  int* node_counts;  // one value per instance
  Point2* points;    // [N]
  SortItem* items;   // [N], if they do not fit in shared memory

  int* members;    // [N]: the cities, grouped by location
  int* starts;     // [N + 1]: each location's offset in `members`, then the end
  int* locations;  // [N]: each city's location

  ListPart* sorted_lists;  // [N + 1, 32]: around each node, then around the corner

  Point2* leaf_points;      // [leaf_entry_count]
  BoundingVolume* volumes;  // [entry_count - leaf_entry_count]: of the levels above 0
  unsigned* min_cities;     // [entry_count]: the lowest node under each entry, or kNoCity
  int* positions;           // [N]: each node's entry in level 0

  Neighbours* neighbours;  // [N]
  float* scales;           // [N]
  Edge* edges;             // [N, kNeighbourCount]
  float* states;           // [N, W]
  float* roles;            // [N, 4W]; earlier stages store alternate projections here
  float* links;            // [N, kNeighbourCount, W]; also holds the other projections
  float* encoder_rows;     // [N rounded up to kCitiesPerWarp, 4W], if too wide for registers

  // Recorded by `Mode::kTrace` for `Mode::kBranch`.
  int* node_tour;       // [N]
  int* node_steps;      // [N]: the inverse of `node_tour`
  float2* lstm_states;  // [N, H]: the hidden and cell state at each step
};

// The index of the first weight block of each linear layer of the encoder. The embedding is at 0.
struct EncoderBlocks {
  static constexpr int kEmbeddedPanels = 2;  // of the node features
  int panel_count;                           // W / kPanelWidth

  PTRNET_INLINE int get_square_count() const { return panel_count * panel_count; }
  PTRNET_INLINE int get_blocks_per_layer() const { return 9 * get_square_count(); }

  // With `layer` = layer_count, this is the output layer.
  PTRNET_INLINE int get_project_index(int layer) const {
    return kEmbeddedPanels * panel_count + layer * get_blocks_per_layer();
  }
  PTRNET_INLINE int get_expand_index(int layer) const {
    return get_project_index(layer) + 3 * get_square_count();
  }
  PTRNET_INLINE int get_contract_index(int layer) const {
    return get_expand_index(layer) + 4 * get_square_count();
  }

  static PTRNET_INLINE int count_blocks(const Weights& w) {
    const EncoderBlocks indices{w.width / kPanelWidth};
    return w.has_attention_encoder()
               ? indices.get_project_index(w.layer_count) + 4 * indices.get_square_count()
               : 0;
  }
};

// An array in a block's shared memory, or else in its workspace in global memory.
template <class T>
struct Buffer {
  static constexpr int kElementBytes = sizeof(T);
  int64_t offset;
  bool is_shared;
};

struct Layout {
  Buffer<float> hidden;     // [rows, depth]: H values of hidden state, then the inputs
  Buffer<float> cell;       // [rows, H]
  Buffer<float> gates;      // [rows, 4H]
  Buffer<float> queries;    // [rows, W]
  Buffer<uint8_t> visited;  // [rows, N]
  Buffer<Point2> points;    // [rows, N]
  Buffer<char> matrices;    // the first `matrix_bytes` of the current LSTM's, always shared
  int64_t matrix_bytes;

  Buffer<float> partial_keys[2];  // [rows, N + 2, H] per direction; the last 2 are its state
  Buffer<float> keys;             // [rows, N + 2, H]: their sum; aliases the first unless shared
  Buffer<int> unvisited_cities;   // [rows, N], for a resident LSTM, whose keys are [rows, N, H]

  Buffer<float> glimpses;       // [2, kNeighbourCount, W]: the glimpses, then their keys
  Buffer<float> visit_weights;  // [N]
  Buffer<unsigned> min_cities;  // [entry_count]
};

// The launch configuration of the encoder and of the tour kernel.
struct Plan {
  int fused_encoder_bytes;  // its shared memory, or 0 if each stage is a launch

  bool is_warp_per_tour;  // one warp and workspace per tour; otherwise one block per tile
  bool is_resident;       // the block keeps the LSTM's weights in registers
  bool is_sorted;         // candidates come from sorted lists instead of a tree
  int block_count;
  int warp_count;  // per block, if `is_warp_per_tour`
  int workspace_count;
  int64_t workspace_bytes;
  int shared_bytes;
  Layout layout;

  // For block kernels. A task is a tile of instances and a subset of their samples.
  int row_count;   // instances per tile, which share each pass over the weights
  int part_count;  // tasks per tile
  unsigned task_count;
  bool is_paired;  // two blocks per task, each of which encodes one LSTM direction
};

struct TourParams {
  Mode mode;
  Weights weights;
  AttentionIoLayers io_layers;  // computed on the host to save registers
  Batch batch;                  // one chunk of the caller's batch
  BestOfParams best_of;         // {1, 0, 0, 0, 0} unless `is_best_of()`
  unsigned augmented_count;

  SamplingParams sampling;  // with one row per augmented instance
  int64_t* tours;  // [augmented_count, sample_count, N]; `batch.tours` unless `is_best_of()`

  // [augmented_count, sample_count], if `is_best_of()`. `sampling` points to the first two.
  int64_t* seeds;
  int64_t* first_cities;
  double* lengths;

  InstanceArrays arrays;
  TreeShape tree;
  Plan plan;
  char* workspaces;
  char* encoder_blocks;
  char* warp_weights;  // split into float16 by the prepare kernel

  int* non_finite;  // if not null, set to 1 when a coordinate is NaN or infinite

  TraceParams trace;
  BranchParams branches;

  PTRNET_INLINE bool is_best_of() const { return best_of.starts > 0; }
};

}  // namespace ptrnet::cuda
