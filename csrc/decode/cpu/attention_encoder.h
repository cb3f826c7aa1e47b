// The attention encoder, as defined in `ptrnet_fast/model/attention_encoder.py`. One thread runs
// one stage on a chunk of consecutive cities; vector lanes split the heads or channels.
//
// A stage ends with the projection from which the next stage gathers. Projections alternate between
// two buffers, so that a stage never overwrites values that another chunk still reads.
#pragma once

#include "decode/cpu/kernels.h"
#include "decode/cpu/matmul.h"
#include "decode/cpu/nearest.h"

namespace ptrnet::cpu::PTRNET_ISA {

// Calls `use` with `width`, as a compile-time constant if it is one panel, which simplifies address
// computation.
template <class Use>
PTRNET_INLINE void dispatch_width(int width, Use use) {
  struct OnePanel {
    constexpr operator int() const { return kPanelWidth; }
  };
  width == kPanelWidth ? use(OnePanel{}) : use(width);
}

// A list's cities as a structure of arrays, so that the compiler can vectorise across them.
struct GatheredCities {
  float x[kNeighbourCount];
  float y[kNeighbourCount];
  float scales[kNeighbourCount];

  PTRNET_INLINE void gather_city(int i, const Graph& graph, int position) {
    x[i] = graph.tree.low[0][position];
    y[i] = graph.tree.low[1][position];
    scales[i] = graph.scales[position];
  }
  PTRNET_INLINE Point2 get_point(int i) const { return {x[i], y[i]}; }
};

inline void find_neighbours(const Graph& graph, int first, int last) {
  const CityTree& tree = graph.tree;
  const ScaleRule rule = get_scale_rule(tree.has_sectors);
  for (int position = first; position < last; ++position) {
    int list[kNeighbourCount];
    find_nearest_cities({tree, tree.min_cities, tree.get_point(position), position}, list);
    int* neighbours = graph.neighbours + position * kNeighbourCount;
    float* distances = graph.distances + position * kNeighbourCount;
    for (int i = 0; i < kNeighbourCount; ++i) {
      neighbours[i] = list[i] == kNoCity ? position : tree.positions[list[i]];
      distances[i] = (tree.get_point(neighbours[i]) - tree.get_point(position)).norm();
    }
    float total = 0;
    for (int i = 0; i < rule.neighbour_count; ++i) total += distances[i];
    graph.scales[position] = total / rule.neighbour_count * rule.city_factor + kMinScale;
  }
}

inline void compute_node_features(const Graph& graph, int position) {
  const Point2 point = graph.tree.get_point(position);
  const float scale = graph.scales[position];
  float* features = graph.features + int64_t{position} * kNodeFeatureCount;
  GatheredCities neighbours;
  for (int i = 0; i < kNeighbourCount; ++i)
    neighbours.gather_city(i, graph, graph.neighbours[position * kNeighbourCount + i]);
#pragma GCC unroll 1
  for (int i = 0; i < kNeighbourCount; ++i) {
    compute_edge_features(neighbours.get_point(i) - point, scale, neighbours.scales[i],
                          features + i * kEdgeFeatureCount, 1);
  }
  compute_position_features(point, scale, features + kNeighbourCount * kEdgeFeatureCount);
}

// Computes the attention of `count` cities over their neighbours, with one head per lane. It makes
// three passes because short loops pipeline better than one long loop.
template <class Width>
void attend_to_neighbours(const AttentionLayer layer, const Graph& graph, Width width,
                          const float* projected, int first, int count, float* scratch,
                          float* messages) {
  const int head_count = width / kHeadSize;
  const auto get_row = [&](int64_t position) { return projected + position * 4 * width; };
  const int* neighbours = graph.neighbours + first * kNeighbourCount;
  const float* features = graph.features + int64_t{first} * kNodeFeatureCount;
  const auto get_edge_feature = [&](int city, int i, int d) {
    return broadcast<NarrowVec>(features[city * kNodeFeatureCount + i * kEdgeFeatureCount + d]);
  };
  const auto get_score_address = [&](int city, int i) {
    return scratch + (city * kNeighbourCount + i) * kNarrowLanes;
  };

  for (int head = 0; head < head_count; head += kNarrowLanes) {
    for (int city = 0; city < count; ++city) {
      // Prefetch the next chunk's rows, which are not in cache for large instances.
      if (const int prefetch_position = first + count + city;
          prefetch_position < graph.tree.city_count) {
        for (int j = 0; j < 3 * width; j += 16)
          __builtin_prefetch(get_row(prefetch_position) + j, 0, 2);
      }
      NarrowVec queries[kHeadSize];
      NarrowVec edge_queries[kHeadSize];
      NarrowVec max_logit;
      for (int d = 0; d < kHeadSize; ++d) {
        const int channel = d * head_count + head;
        queries[d] = load<NarrowVec>(get_row(first + city) + channel);
        edge_queries[d] = fma(queries[d], load<NarrowVec>(layer.edge_query + channel),
                              load<NarrowVec>(layer.edge_bias + channel));
      }
#pragma GCC unroll 8
      for (int i = 0; i < kNeighbourCount; ++i) {
        const float* key = get_row(neighbours[city * kNeighbourCount + i]) + width + head;
        NarrowVec logit = queries[0] * load<NarrowVec>(key);
        NarrowVec bias = edge_queries[0] * get_edge_feature(city, i, 0);
        for (int d = 1; d < kHeadSize; ++d) {
          logit = fma(queries[d], load<NarrowVec>(key + d * head_count), logit);
          bias = fma(edge_queries[d], get_edge_feature(city, i, d), bias);
        }
        store(get_score_address(city, i), logit += bias);
        max_logit = i ? max(max_logit, logit) : logit;
      }
      for (int i = 0; i < kNeighbourCount; ++i)
        store(get_score_address(city, i), load<NarrowVec>(get_score_address(city, i)) - max_logit);
    }
    compute_scaled_exp2(kLog2e, scratch, scratch, count * kNeighbourCount * kNarrowLanes,
                        kSaturationExponent);

    for (int city = 0; city < count; ++city) {
      NarrowVec values[kHeadSize] = {};
      NarrowVec edges[kHeadSize] = {};
      NarrowVec total{};
#pragma GCC unroll 8
      for (int i = 0; i < kNeighbourCount; ++i) {
        const float* value = get_row(neighbours[city * kNeighbourCount + i]) + 2 * width + head;
        const NarrowVec weight = load<NarrowVec>(get_score_address(city, i));
        total += weight;
        for (int d = 0; d < kHeadSize; ++d) {
          values[d] = fma(weight, load<NarrowVec>(value + d * head_count), values[d]);
          edges[d] = fma(weight, get_edge_feature(city, i, d), edges[d]);
        }
      }
      for (int d = 0; d < kHeadSize; ++d) {
        const int channel = d * head_count + head;
        store(messages + city * 2 * width + channel,
              fma(edges[d], load<NarrowVec>(layer.edge_value + channel), values[d]) * (1 / total));
      }
    }
  }
}

template <class Width>
void compute_links(const Linear link, const Graph graph, Width width, int position) {
  const MatrixView roles{graph.roles, 4 * width};
  const float* edges = graph.features + int64_t{position} * kNodeFeatureCount;
  float* links = graph.links + int64_t{position} * kNeighbourCount * width;
  for (int j = 0; j < width; j += kLanes) {
    const Vec city_role = load(roles[position] + 2 * width + j);
    Vec weights[kEdgeFeatureCount];
    for (int d = 0; d < kEdgeFeatureCount; ++d) weights[d] = load(&link.get_weight(d, j));
    for (int i = 0; i < kNeighbourCount; ++i) {
      Vec sum =
          city_role + load(roles[graph.neighbours[position * kNeighbourCount + i]] + 3 * width + j);
      for (int d = 0; d < kEdgeFeatureCount; ++d) {
        sum = fma(broadcast(edges[i * kEdgeFeatureCount + d]), weights[d], sum);
      }
      store(links + i * width + j, max(sum, Vec{}));
    }
  }
}

inline void run_encoder_stage(const Weights& w, const Graph& graph, int stage, int first, int last,
                              float* scratch) {
  const int width = w.width;
  const int count = last - first;
  const AttentionIoLayers io_layers = w.get_io_layers();
  if (stage > w.layer_count) {
    return dispatch_width(width, [&](auto static_width) {
      for (int position = first; position < last; ++position)
        compute_links(io_layers.link, graph, static_width, position);
    });
  }

  const MatrixView states{graph.states + int64_t{first} * 2 * width, 2 * width};
  const MatrixView activations{scratch, 2 * width};
  const auto get_projections = [&](int projection_stage) {
    return MatrixView{(w.layer_count - projection_stage) % 2 ? graph.links : graph.roles,
                      4 * width};
  };

  if (stage == 0) {
    for (int position = first; position < last; ++position) compute_node_features(graph, position);
    apply_linear(io_layers.embed,
                 {graph.features + int64_t{first} * kNodeFeatureCount, kNodeFeatureCount}, states,
                 count);
  } else {
    const AttentionLayer layer = w.get_layer(stage - 1);
    dispatch_width(width, [&](auto static_width) {
      attend_to_neighbours(layer, graph, static_width, get_projections(stage - 1).first, first,
                           count, activations.first, states.first + width);
    });
    apply_linear<kRelu>(layer.expand, states, activations, count);
    apply_linear<kAccumulate>(layer.contract, activations, states, count);
  }
  apply_linear(stage < w.layer_count ? w.get_layer(stage).project : io_layers.output, states,
               {get_projections(stage)[first], 4 * width}, count);
}

}  // namespace ptrnet::cpu::PTRNET_ISA
