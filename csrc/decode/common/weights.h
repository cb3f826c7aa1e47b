// A model's weights, in the order in which `ptrnet_fast/backends/packing.py` writes them.
#pragma once

#include <cstdint>

#include "decode/common/features.h"

namespace ptrnet {

// A matrix is stored as [column_count / kPanelWidth, depth, kPanelWidth]. Sizes are padded to whole
// panels.
constexpr int kPanelWidth = 32;

// An attention head has one channel per edge feature. Channel d of head h is d * head_count + h.
constexpr int kHeadSize = kEdgeFeatureCount;

// The decoder, the LSTM encoder's two directions, and the input weights of the decoder's first
// step.
enum LstmId { kDecoder, kForward, kBackward, kDecoderStart };

// In the order of `EncoderType` in `ptrnet_fast/base/architecture.py`.
enum class EncoderType { kLstm, kAttention, kSectors };

struct Linear {
  const float* panels;
  const float* bias;  // or null
  int depth;
  int column_count;

  PTRNET_INLINE const float& get_weight(int k, unsigned column) const {
    return panels[(column / kPanelWidth * depth + k) * kPanelWidth + column % kPanelWidth];
  }
};

struct AttentionLayer {
  Linear project;           // to queries, keys and values
  const float* edge_query;  // [W] each: a channel's weights for its edge feature
  const float* edge_bias;
  const float* edge_value;
  Linear expand;
  Linear contract;  // the two layers of the feed-forward block
};

// The attention encoder's weights outside its layers.
struct AttentionIoLayers {
  const float* first_input;  // [W]
  Linear embed;              // node features to W
  Linear output;             // W to a city's four role vectors
  Linear link;               // edge features to W
  Linear geometry;           // candidate features to W
  Linear key;                // W1
  Linear context;            // context features to W; depth 0 without sectors
};

struct Weights {
  const float* vectors;  // v, the LSTMs' input weights, then any attention encoder
  const void* matrices;  // per LSTM, [inputs + H, 4H] for its gates and [H, W] for its output
  bool is_bfloat16;      // whether `matrices` holds bfloat16 or float values
  EncoderType encoder;
  int hidden_size;  // H
  int width;        // W, of keys and of the attention encoder
  int layer_count;  // of the attention encoder

  PTRNET_INLINE bool has_attention_encoder() const { return encoder != EncoderType::kLstm; }
  PTRNET_INLINE bool has_sectors() const { return encoder == EncoderType::kSectors; }
  PTRNET_INLINE const float* get_v() const { return vectors; }

  // Returns [3, 4H]: the gates' weights for the current city's x and y, and their bias.
  PTRNET_INLINE const float* get_input_weights(LstmId lstm) const {
    return vectors + width + lstm * 12 * hidden_size;
  }

  // The number of decoder inputs other than x and y. They follow the hidden state.
  PTRNET_INLINE int get_input_size() const {
    return has_attention_encoder() ? width + kContextFeatureCount : 0;
  }
  PTRNET_INLINE int get_depth() const { return hidden_size + get_input_size(); }

  // Element offsets into `matrices`.
  PTRNET_INLINE int64_t get_gates_offset(int lstm) const {
    return lstm * (int64_t{4} * get_depth() + width) * hidden_size;
  }
  PTRNET_INLINE int64_t get_output_offset(int lstm) const {
    return get_gates_offset(lstm) + int64_t{4} * get_depth() * hidden_size;
  }

  PTRNET_INLINE AttentionIoLayers get_io_layers() const {
    Cursor cursor{get_input_weights(kForward)};
    return cursor.take_io_layers(width, has_sectors());
  }

  PTRNET_INLINE AttentionLayer get_layer(int index) const {
    Cursor cursor{get_layer_address(index)};
    return cursor.take_layer(width);
  }

  PTRNET_INLINE int64_t get_vector_count() const {
    return has_attention_encoder() ? get_layer_address(layer_count) - vectors
                                   : width + 4 * 12 * hidden_size;
  }
  PTRNET_INLINE int64_t get_matrix_count() const {
    return get_gates_offset(has_attention_encoder() ? 1 : 3);
  }

 private:
  struct Cursor {
    const float* next;

    PTRNET_INLINE const float* take_floats(int64_t count) { return (next += count) - count; }
    PTRNET_INLINE Linear take_linear(int depth, int column_count, bool has_bias = true) {
      return {take_floats(int64_t{depth} * column_count),
              has_bias ? take_floats(column_count) : nullptr, depth, column_count};
    }
    PTRNET_INLINE AttentionIoLayers take_io_layers(int w, bool has_sectors) {
      return {
          take_floats(w),
          take_linear(kNodeFeatureCount, w),
          take_linear(w, 4 * w),
          take_linear(kEdgeFeatureCount, w, false),
          take_linear(kCandidateFeatureCount + (has_sectors ? kSectorFeatureCount : 0), w, false),
          take_linear(w, w),
          take_linear(has_sectors ? kContextFeatureCount : 0, w, false)};
    }
    PTRNET_INLINE AttentionLayer take_layer(int w) {
      return {take_linear(w, 3 * w),     take_floats(w),       take_floats(w), take_floats(w),
              take_linear(2 * w, 2 * w), take_linear(2 * w, w)};
    }
  };

  PTRNET_INLINE const float* get_layer_address(int index) const {
    Cursor cursor{get_input_weights(kForward)};
    cursor.take_io_layers(width, has_sectors());
    const float* first = cursor.next;
    cursor.take_layer(width);
    return first + index * (cursor.next - first);
  }
};

}  // namespace ptrnet
