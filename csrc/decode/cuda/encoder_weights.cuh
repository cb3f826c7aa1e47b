// The attention encoder's linear layers as tensor-core fragments, in [32, 32] blocks ordered by
// output panel. The prepare kernel writes them to global scratch, with one thread block per weight
// block.
#pragma once

#include "decode/cuda/augmented_instance.cuh"
#include "decode/cuda/tensor_cores.cuh"

namespace ptrnet::cuda {

static_assert(kPanelWidth == Channels::kCount && sizeof(RowsProduct::Matrix) == kEncoderBlockBytes);

// Queries, keys, values and messages are stored head by head, so that a head is one lane's slice.
// Returns the model's channel index for `position` in a concatenation of such vectors.
__device__ inline int to_model_channel(int position, int width) {
  const int channel = position % width;
  return position - channel + channel % kHeadSize * (width / kHeadSize) + channel / kHeadSize;
}

__device__ inline RowsProduct::Matrix* get_encoder_blocks(const TourParams& p) {
  return reinterpret_cast<RowsProduct::Matrix*>(p.encoder_blocks);
}

__device__ inline void split_encoder_block(const TourParams& p, int index) {
  const int w = p.weights.width;
  const EncoderBlocks indices{w / kPanelWidth};
  const auto fill_block = [&](const Linear& layer, int first, auto get_row, auto get_column) {
    const int depth = divide_round_up(layer.depth, kPanelWidth);
    const int first_row = (index - first) % depth * kPanelWidth;
    const int first_column = (index - first) / depth * kPanelWidth;
    get_encoder_blocks(p)[index].fill([&](int k, int j) {
      return first_row + k < layer.depth
                 ? layer.get_weight(get_row(first_row + k), get_column(first_column + j))
                 : 0;
    });
  };
  const auto map_identity = [](int i) { return i; };
  const auto map_by_head = [&](int i) { return to_model_channel(i, w); };
  const auto map_state_and_message = [&](int i) { return i < w ? i : map_by_head(i); };

  if (index < indices.get_project_index(0))
    return fill_block(p.io_layers.embed, 0, map_identity, map_identity);
  const int i = (index - indices.get_project_index(0)) / indices.get_blocks_per_layer();
  if (i == p.weights.layer_count)
    return fill_block(p.io_layers.output, indices.get_project_index(i), map_identity, map_identity);
  const AttentionLayer layer = p.weights.get_layer(i);
  if (index < indices.get_expand_index(i))
    return fill_block(layer.project, indices.get_project_index(i), map_identity, map_by_head);
  if (index < indices.get_contract_index(i))
    return fill_block(layer.expand, indices.get_expand_index(i), map_state_and_message,
                      map_identity);
  fill_block(layer.contract, indices.get_contract_index(i), map_identity, map_identity);
}

}  // namespace ptrnet::cuda
