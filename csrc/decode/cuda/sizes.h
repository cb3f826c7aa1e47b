// Sizes shared by the kernels and their launch plans.
#pragma once

#include "common/cuda/device.h"
#include "decode/common/features.h"

namespace ptrnet::cuda {

constexpr int kMaxInstanceThreads = 512;  // maximum block size of the prepare and select kernels

// Kernels in which a block decodes a tile of instances.
constexpr int kLstmThreads = 512;
constexpr int kMaxRows = 4;                                     // per tile
constexpr int kAttentionThreads = kNeighbourCount * kWarpSize;  // one warp per candidate
constexpr int kAttentionBlocksPerMultiprocessor = 2;

// The kernel that keeps the weights of an LSTM of this size in registers.
constexpr int kResidentSize = 128;
constexpr int kResidentThreads = 256;
constexpr int kResidentStorageBytes = 13888;  // sizeof(ResidentSharedStorage)

// The kernel in which a warp decodes a tour, for models of one size.
constexpr int kWarpModelSize = kWarpSize;  // the hidden size and the width
constexpr int kMinTourWarps = 8;           // per block, with up to 255 registers per thread
// For large batches. 16 warps have 128 registers per thread, in which float32 weights would spill.
constexpr int get_max_tour_warps(bool is_bfloat16) { return is_bfloat16 ? 16 : 12; }

// Its shared memory: the weights, and one `WarpSharedStorage` per decoding warp.
constexpr int kBfloat16WeightsBytes = 34688;
constexpr int kFloatWeightsBytes = 55168;
constexpr int kWarpStorageBytes = 2336;

// Kernels in which a warp processes one or a few cities.
constexpr int kCityWarps = 4;             // per block
constexpr int kCitiesPerWarp = 8;         // per warp
constexpr int kEncoderBlockBytes = 4096;  // per [32, 32] weight block

PTRNET_INLINE unsigned count_encoder_tiles(int city_count) {
  return (city_count + kCitiesPerWarp - 1) / kCitiesPerWarp;
}

// The kernel in which a block runs all stages of the encoder for an instance.
constexpr int kMaxFusedCities = 16 * kCitiesPerWarp;
constexpr int kMaxStageBlocks = 10;    // the weight blocks of the last stage, which is the largest
constexpr int kFusedTileBytes = 5632;  // shared memory per warp

constexpr int kMaxSortedCities = 128;      // the largest instance that uses sorted lists
constexpr int kMaxSharedSortItems = 1024;  // the largest sort that fits in shared memory
constexpr int kMaxLevels = 4;              // of a tree, for up to 32^4 cities

}  // namespace ptrnet::cuda
