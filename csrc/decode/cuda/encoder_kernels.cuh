// The kernels of the attention encoder. They have the same arithmetic, and so the same results.
//
// The fused kernel encodes a small instance in one block, with a warp per eight nodes. States,
// projections, edge features and the current stage's weights are in shared memory.
//
// Otherwise each stage is one launch over all nodes of a chunk, in which warps never synchronise
// with each other and all arrays are in global memory.
#pragma once

#include "decode/cuda/attention_encoder.cuh"

namespace ptrnet::cuda {

// Projections alternate between two arrays, so that none is overwritten while another warp reads
// it.
template <int Width>
struct GlobalEncoderArrays {
  __device__ float* get_projection(int stage, int64_t node) const {
    const TourParams& p = instance.p;
    const int width = Width ? Width : p.weights.width;
    float* array = (p.weights.layer_count - stage) % 2
                       ? instance.get_row(p.arrays.links, kNeighbourCount * width)
                       : instance.get_row(p.arrays.roles, 4 * width);
    return array + node * 4 * width;
  }

  __device__ float* get_state(int64_t node) const {
    const int width = Width ? Width : instance.p.weights.width;
    return instance.get_row(instance.p.arrays.states, width) + node * width;
  }

  __device__ float4& get_edge(int64_t node, int i) const {
    Edge* edges = instance.get_row(instance.p.arrays.edges, kNeighbourCount);
    return reinterpret_cast<float4*>(edges)[node * kNeighbourCount + i];
  }

  __device__ const RowsProduct::Matrix& get_weight_block(int /* stage */, int index) const {
    return get_encoder_blocks(instance.p)[index];
  }

  AugmentedInstance instance;
};

// Calls use(encoder) in each warp that has at least one node.
template <int Width, class Use>
__device__ void dispatch_encoder(const TourParams& p, Use use) {
  using Encoder = CityEncoder<Width, GlobalEncoderArrays<Width>>;
  const unsigned tile = blockIdx.x * kCityWarps + get_uniform_warp_id();
  const AugmentedInstance instance{p, tile / count_encoder_tiles(p.batch.city_count)};
  const int first = tile % count_encoder_tiles(p.batch.city_count) * kCitiesPerWarp;
  if (instance.index >= p.augmented_count || first >= instance.get_node_count()) return;

  if constexpr (Width > 0) {
    Channels in_registers[4 * Width / kPanelWidth];
    use(Encoder(instance, first + get_lane_group(), {instance}, in_registers));
  } else {
    const int64_t offset =
        (int64_t{tile} * kWarpSize + get_lane_id()) * (4 * p.weights.width / kPanelWidth);
    Channels* in_scratch = reinterpret_cast<Channels*>(p.arrays.encoder_rows) + offset;
    use(Encoder(instance, first + get_lane_group(), {instance}, in_scratch));
  }
}

// Four blocks per multiprocessor, for 16 warps, if the width is a compile-time constant.
template <int Width>
__global__ void __launch_bounds__(kCityWarps* kWarpSize, Width ? 4 : 2)
    encoder_kernel(const __grid_constant__ TourParams p, int stage) {
  dispatch_encoder<Width>(p, [&](const auto& encoder) {
    if (stage > 0) {
      encoder.gather_messages(stage);
      encoder.restore_state();
      encoder.apply_feed_forward(stage);
    } else {
      encoder.embed_node();
    }
    encoder.save_state();
    encoder.write_projection(stage);
  });
}

template <int Width>
__global__ void __launch_bounds__(kCityWarps* kWarpSize, 4)
    links_kernel(const __grid_constant__ TourParams p, int) {
  dispatch_encoder<Width>(p, [](const auto& encoder) { encoder.compute_links(); });
}

struct SharedEncoderArrays {
  // The row size is an odd multiple of 64 bytes, which spreads the nodes' slices over all banks.
  struct Row {
    float projection[4 * kWarpModelSize];
    float padding[kDepthStep];
  };
  // Transposed, so that a warp reads consecutive addresses.
  using TileEdges = float4[kNeighbourCount][kCitiesPerWarp];

  static __device__ int get_first_block(int stage) {
    return stage == 0 ? 0 : EncoderBlocks{1}.get_expand_index(stage - 1);
  }
  static __device__ RowsProduct::Matrix* get_weights() {
    return reinterpret_cast<RowsProduct::Matrix*>(get_dynamic_shared());
  }
  static __device__ TileEdges* get_tile_edges() {
    return reinterpret_cast<TileEdges*>(get_weights() + kMaxStageBlocks);
  }
  static __device__ Row* get_rows() {
    return reinterpret_cast<Row*>(get_tile_edges() + get_warp_count());
  }

  __device__ float* get_projection(int /* stage */, int node) const {
    return get_rows()[node].projection;
  }
  // Only the last stage, after which the state is not needed, has a fourth projection.
  __device__ float* get_state(int node) const {
    return get_rows()[node].projection + 3 * kWarpModelSize;
  }
  __device__ float4& get_edge(unsigned node, int i) const {
    return get_tile_edges()[node / kCitiesPerWarp][i][node % kCitiesPerWarp];
  }
  __device__ const RowsProduct::Matrix& get_weight_block(int stage, int index) const {
    return get_weights()[index - get_first_block(stage)];
  }
};

static_assert(kCitiesPerWarp * sizeof(SharedEncoderArrays::Row) +
                      sizeof(SharedEncoderArrays::TileEdges) ==
                  kFusedTileBytes &&
              kWarpModelSize == kPanelWidth);

__global__ void __launch_bounds__(kMaxFusedCities / kCitiesPerWarp * kWarpSize, 1)
    fused_encoder_kernel(const __grid_constant__ TourParams p, int) {
  using Arrays = SharedEncoderArrays;
  const AugmentedInstance instance{p, blockIdx.x};
  if (instance.get_node_count() == 0) return;
  Channels activations[4];
  const CityEncoder<kWarpModelSize, Arrays> encoder(
      instance, get_warp_id() * kCitiesPerWarp + get_lane_group(), {}, activations);

  const auto run_stage = [&](int stage, bool has_messages) {
    const int first_block = Arrays::get_first_block(stage);
    const int end_block = stage < p.weights.layer_count ? Arrays::get_first_block(stage + 1)
                                                        : EncoderBlocks::count_blocks(p.weights);
    start_block_copy(get_encoder_blocks(p) + first_block, Arrays::get_weights(),
                     (end_block - first_block) * kEncoderBlockBytes);
    if (has_messages) {
      encoder.gather_messages(stage);
      encoder.restore_state();
    }
    wait_for_block_copy();
    __syncthreads();  // the weights have arrived, and the previous projections have been read
    has_messages ? encoder.apply_feed_forward(stage) : encoder.embed_node();
    encoder.save_state();
    encoder.write_projection(stage);
    __syncthreads();
  };
  run_stage(0, false);
#pragma unroll 1
  for (int stage = 1; stage <= p.weights.layer_count; ++stage) run_stage(stage, true);
  encoder.save_roles();
  encoder.compute_links();
}

}  // namespace ptrnet::cuda
