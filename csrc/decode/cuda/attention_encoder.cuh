// The attention encoder, as defined in `ptrnet_fast/model/attention_encoder.py`.
// `encoder_kernels.cuh` has its kernels.
//
// Stage 0 is the embedding, each further stage is one layer, and the links come last. A stage ends
// by writing the projection from which the next stage gathers.
//
// A warp processes eight nodes, with four lanes per node. A tensor-core product leaves each lane
// with the channels that it must supply to the next product, so lanes exchange no values.
#pragma once

#include "decode/cuda/encoder_weights.cuh"

namespace ptrnet::cuda {

static_assert(kHeadSize == kSliceSize && kNeighbourCount * kEdgeFeatureCount == kPanelWidth &&
              kNodeFeatureCount - kPanelWidth < kSliceSize);

// One lane's part of a node's encoding. `Width` is the model's width, or 0 if it is not a
// compile-time constant. `Arrays` locates the values that depend on the kernel:
//   get_projection(stage, node)     4W floats
//   get_state(node)                 W floats
//   get_edge(node, i)               the features of the edge to neighbour i
//   get_weight_block(stage, index)  one of the blocks that `stage` uses
template <int Width, class Arrays>
class CityEncoder {
 public:
  // `activations` holds the lane's part of 4W channels: the state, the message and 2W feed-forward
  // units. Lanes beyond the last node repeat that node, and store nothing.
  __device__ CityEncoder(const AugmentedInstance& instance, int city, Arrays arrays,
                         Channels* activations)
      : instance_(instance),
        p_(instance.p),
        arrays_(arrays),
        is_valid_(city < instance.get_node_count()),
        city_(min(city, instance.get_node_count() - 1)),
        activations_(activations) {}

  // Initialises the state, in stage 0.
  __device__ void embed_node() const {
    const Point2* points = instance_.get_points();
    const float* scales = instance_.get_row(p_.arrays.scales);
    Channels features[EncoderBlocks::kEmbeddedPanels] = {};
#pragma unroll
    for (int step = 0; step < Channels::kSteps; ++step) {
      const int i = step * kDepthStep / kEdgeFeatureCount + get_lane_slice();
      const int other = get_neighbours().cities[i];
      float edge[kEdgeFeatureCount];
      compute_edge_features(points[other] - points[city_], scales[city_], scales[other], edge, 1);
      features[0].slices[step] = {edge[0], edge[1], edge[2], edge[3]};
      if (is_valid_) get_edge(i) = features[0].slices[step];
    }
    float position[kNodeFeatureCount - kPanelWidth];
    compute_position_features(points[city_], scales[city_], position);
    if (get_lane_slice() == 0) features[1].slices[0] = {position[0], position[1], position[2], 0};

    for_each_panel(1, [&](int panel) {
      activations_[panel] =
          compute_panel<true>(0, 0, panel, features, EncoderBlocks::kEmbeddedPanels,
                              [&](int j) { return p_.io_layers.embed.bias[j]; });
    });
  }

  // Begins each stage after 0. It reads the neighbours' projections, and no weight block.
  __device__ void gather_messages(int stage) const {
    const AttentionLayer layer = get_layer(stage - 1);
    for_each_panel(1, [&](int panel) {
      // Unrolling would spill. Shifting instead of indexing keeps the slices in registers.
      Channels messages{};
#pragma unroll 1
      for (int step = 0; step < Channels::kSteps; ++step) {
        messages.slices[0] = messages.slices[1];
        messages.slices[1] =
            compute_message(layer, stage - 1, panel * kPanelWidth + step * kDepthStep);
      }
      activations_[get_panel_count() + panel] = messages;
    });
  }

  // Updates the state from the messages.
  __device__ void apply_feed_forward(int stage) const {
    const int index = stage - 1;
    const AttentionLayer layer = get_layer(index);
    Channels* units = activations_ + 2 * get_panel_count();
    for_each_panel(2, [&](int panel) {
      units[panel] =
          compute_panel(stage, get_block_indices().get_expand_index(index), panel, activations_,
                        2 * get_panel_count(), [&](int j) { return layer.expand.bias[j]; })
              .apply_relu();
    });
    for_each_panel(1, [&](int panel) {
      activations_[panel].combine_with(
          compute_panel(stage, get_block_indices().get_contract_index(index), panel, units,
                        2 * get_panel_count(), [&](int j) { return layer.contract.bias[j]; }),
          Plus());
    });
  }

  // Ends a stage.
  __device__ void write_projection(int stage) const {
    const bool is_last = stage == p_.weights.layer_count;
    const float* bias = is_last ? p_.io_layers.output.bias : get_layer(stage).project.bias;
    const auto get_bias = [&](int j) {
      return bias[is_last ? j : to_model_channel(j, get_width())];
    };
    float* out = get_projection(stage, city_);
    for (int panel = 0; panel < (is_last ? 4 : 3) * get_panel_count(); ++panel) {
      store_if_valid(compute_panel(stage, get_block_indices().get_project_index(stage), panel,
                                   activations_, get_panel_count(), get_bias),
                     out + panel * kPanelWidth);
    }
  }

  // These keep the state in memory between two stages.
  __device__ void save_state() const {
    for_each_panel(1, [&](int panel) { store_if_valid(activations_[panel], get_state(panel)); });
  }
  __device__ void restore_state() const {
    for_each_panel(1, [&](int panel) { activations_[panel] = Channels::load(get_state(panel)); });
  }

  // Copies the two roles that the decoder reads from the last projection to global memory.
  __device__ void save_roles() const {
    float* roles = instance_.get_row(p_.arrays.roles, 4 * get_width()) +
                   (int64_t{city_} * 4 * get_width() + get_slice_offset());
    for_each_panel(2, [&](int panel) {
      store_if_valid(
          Channels::load(get_projection(p_.weights.layer_count, city_) + panel * kPanelWidth),
          roles + panel * kPanelWidth);
    });
  }

  __device__ void compute_links() const {
    const int w = get_width();
    const Neighbours neighbours = get_neighbours();
    float* links = instance_.get_row(p_.arrays.links, kNeighbourCount * w) +
                   (int64_t{city_} * kNeighbourCount * w + get_slice_offset());
    for_each_panel(1, [&](int panel) {
      const auto load_role = [&](int city, int role_index) {
        return Channels::load(get_projection(p_.weights.layer_count, city) + role_index * w +
                              panel * kPanelWidth);
      };
      const Channels source_role = load_role(city_, 2);
      Channels weights[kEdgeFeatureCount];
#pragma unroll
      for (int d = 0; d < kEdgeFeatureCount; ++d) {
        weights[d] = Channels::generate(
            [&](int j) { return p_.io_layers.link.get_weight(d, panel * kPanelWidth + j); });
      }
#pragma unroll
      for (int i = 0; i < kNeighbourCount; ++i) {
        Channels sums = source_role;
        sums.combine_with(load_role(neighbours.cities[i], 3), Plus());
        const float4 edge = get_edge(i);
        const float features[] = {edge.x, edge.y, edge.z, edge.w};
#pragma unroll
        for (int d = 0; d < kEdgeFeatureCount; ++d) {
          sums.combine_with(weights[d],
                            [&](float sum, float x) { return fmaf(features[d], x, sum); });
        }
        store_if_valid(sums.apply_relu(), links + i * w + panel * kPanelWidth);
      }
    });
  }

 private:
  __device__ int get_width() const { return Width ? Width : p_.weights.width; }
  // With a constant width, all of a layer's arrays are at constant offsets from one pointer.
  __device__ AttentionLayer get_layer(int index) const {
    Weights weights = p_.weights;
    weights.width = get_width();
    return weights.get_layer(index);
  }
  __device__ int get_panel_count() const { return get_width() / kPanelWidth; }
  __device__ EncoderBlocks get_block_indices() const { return {get_panel_count()}; }
  __device__ const Neighbours& get_neighbours() const {
    return instance_.get_row(p_.arrays.neighbours)[city_];
  }
  __device__ float4& get_edge(int i) const { return arrays_.get_edge(city_, i); }

  // These return the address of the lane's first slice.
  __device__ float* get_state(int panel) const {
    return arrays_.get_state(city_) + (panel * kPanelWidth + get_slice_offset());
  }
  __device__ float* get_projection(int stage, int city) const {
    return arrays_.get_projection(stage, city) + get_slice_offset();
  }

  __device__ void store_if_valid(const Channels& channels, float* to) const {
    if (is_valid_) channels.store(to);
  }

  // Calls use(panel) for each panel of `vector_count` * W channels.
  template <class Use>
  __device__ void for_each_panel(int vector_count, Use use) const {
#pragma unroll(Width ? 2 : 1)
    for (int panel = 0; panel < vector_count * get_panel_count(); ++panel) use(panel);
  }

  // Computes one output panel of the linear layer whose weight blocks begin at `first`, from
  // `depth` input panels.
  template <bool HasStaticDepth = (Width > 0), class GetBias>
  __device__ Channels compute_panel(int stage, int first, int panel, const Channels* inputs,
                                    int depth, GetBias get_bias) const {
    RowsProduct sums(Channels::generate([&](int j) { return get_bias(panel * kPanelWidth + j); }));
#pragma unroll(HasStaticDepth ? 2 : 1)
    for (int k = 0; k < depth; ++k)
      sums.accumulate(inputs[k], arrays_.get_weight_block(stage, first + panel * depth + k));
    return sums.get_result();
  }

  // Returns the message of this lane's head among the channels from `first` on.
  __device__ float4 compute_message(const AttentionLayer& layer, int stage, int first) const {
    const int w = get_width();
    const int head_count = w / kHeadSize;
    const int head = (first + get_slice_offset()) / kHeadSize;
    const auto load_head = [&](const float* x) {
      return float4{x[head], x[head_count + head], x[2 * head_count + head],
                    x[3 * head_count + head]};
    };
    const auto load_projection = [&](int city, int role) {
      return *reinterpret_cast<const float4*>(get_projection(stage, city) + role * w + first);
    };
    const float4 query = load_projection(city_, 0);
    const float4 edge_value = load_head(layer.edge_value);
    const float4 edge_query =
        multiply_add(query, load_head(layer.edge_query), load_head(layer.edge_bias));

    const Neighbours neighbours = get_neighbours();
    float scores[kNeighbourCount];
    float max_score = -INFINITY;
    float total = 0;
#pragma unroll
    for (int i = 0; i < kNeighbourCount; ++i) {
      scores[i] =
          dot(query, load_projection(neighbours.cities[i], 1), dot(edge_query, get_edge(i), 0));
      max_score = fmaxf(max_score, scores[i]);
    }
    __syncwarp();  // makes the compiler reload the edges, which would otherwise spill
    float4 sum{};
#pragma unroll
    for (int i = 0; i < kNeighbourCount; ++i) {
      const float weight = __expf(scores[i] - max_score);
      const float4 value =
          multiply_add(edge_value, get_edge(i), load_projection(neighbours.cities[i], 2));
      sum = multiply_add({weight, weight, weight, weight}, value, sum);
      total += weight;
    }
    return {sum.x / total, sum.y / total, sum.z / total, sum.w / total};
  }

  const AugmentedInstance instance_;
  const TourParams& p_;
  const Arrays arrays_;
  const bool is_valid_;
  const int city_;
  Channels* const activations_;
};

}  // namespace ptrnet::cuda
