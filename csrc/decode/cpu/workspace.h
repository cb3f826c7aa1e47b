// One thread's scratch memory, reused for all its tiles.
#pragma once

#include <memory>

#include "decode/common/batch.h"
#include "decode/cpu/kernels.h"
#include "decode/cpu/locations.h"

namespace ptrnet::cpu {

class Workspace {
 public:
  // Allocates for `instance_count` instance_count, encoded together by up to `thread_count`
  // threads, and for `tour_count` tours decoded together.
  Workspace(const Weights& weights, int city_count, int instance_count, int tour_count,
            int thread_count);

  // Normalises `row_count` instance_count into the tile, and builds the attention encoder's tree.
  // With sectors, the tile's nodes are the instance's distinct locations.
  void load_tile(const Batch& batch, int64_t first, int row_count);

  // Encodes the loaded tile, on several threads if it is large enough.
  void encode_tile(const Kernels& kernels);

  // Returns the tile's node index for a city of the instance.
  int64_t get_node_index(int64_t city) const {
    return weights_.has_sectors() ? locations.city_locations[city] : city;
  }

  Tile tile{};
  RolloutGroup group{};
  int64_t instances[kTileRows];  // the batch index of each row of the tile
  Locations locations{};

 private:
  // Assigns every array an address from `base` upwards, and returns the total size in bytes.
  size_t assign_arrays(uintptr_t base, int64_t instance_count, int64_t tour_count);

  Weights weights_;
  int thread_count_;
  float* chunk_scratch_;  // one part per thread
  std::unique_ptr<char[]> memory_;
};

}  // namespace ptrnet::cpu
