// The sequence of kernels for one chunk. Neither this file nor the headers that it includes launch
// a kernel, so that the tests can run the same source and launch plans on the CPU.
#pragma once

#include "decode/cuda/attention_tours.cuh"
#include "decode/cuda/encoder_kernels.cuh"
#include "decode/cuda/lstm_tours.cuh"
#include "decode/cuda/plan.h"
#include "decode/cuda/prepare.cuh"
#include "decode/cuda/resident_tours.cuh"
#include "decode/cuda/select_best.cuh"
#include "decode/cuda/training.cuh"

namespace ptrnet::cuda {

using Kernel = void (*)(TourParams, int);

struct Launch {
  const char* name;
  Kernel kernel;
  int64_t block_count;
  int thread_count;
  int shared_bytes = 0;
  int argument = 0;  // the kernel's second argument
};

// Returns the block size for `item_count` independent items.
inline int choose_block_size(int64_t item_count) {
  return static_cast<int>(
      std::min<int64_t>(divide_round_up(item_count, kWarpSize) * kWarpSize, kMaxInstanceThreads));
}

template <bool Sorted, bool Bfloat16>
Kernel select_tours_kernel(const Plan& plan) {
  constexpr int kMaxTourWarps = get_max_tour_warps(Bfloat16);
  return plan.warp_count == kMaxTourWarps ? warp_tours_kernel<Sorted, Bfloat16, kMaxTourWarps>
                                          : warp_tours_kernel<Sorted, Bfloat16, kMinTourWarps>;
}

// Returns the launch of the kernel with one warp per tour or branch.
template <bool Sorted>
Launch make_warp_launch(const TourParams& p) {
  const Plan& plan = p.plan;
  const auto make_launch = [&](const char* name, Kernel kernel) {
    return Launch{name, kernel, plan.block_count, plan.warp_count * kWarpSize, plan.shared_bytes};
  };
  if (p.mode == Mode::kTrace) return make_launch("trace", trace_kernel<Sorted>);
  if (p.mode == Mode::kBranch) return make_launch("branches", branch_kernel<Sorted>);
  return make_launch(Sorted ? "warp tours from sorted lists" : "warp tours from a tree",
                     p.weights.is_bfloat16 ? select_tours_kernel<Sorted, true>(plan)
                                           : select_tours_kernel<Sorted, false>(plan));
}

inline Launch make_warp_launch(const TourParams& p) {
  return p.plan.is_sorted ? make_warp_launch<true>(p) : make_warp_launch<false>(p);
}

// Returns the launch of a kernel in which each warp processes one or a few cities.
inline Launch make_city_launch(const TourParams& p, const char* name, Kernel kernel,
                               int64_t warps_per_instance, int argument = 0) {
  return {name,
          kernel,
          divide_round_up(p.augmented_count * warps_per_instance, kCityWarps),
          kCityWarps * kWarpSize,
          0,
          argument};
}

template <class Enqueue>
void launch_encoder(const TourParams& p, Enqueue enqueue) {
  const int tile_count = count_encoder_tiles(p.batch.city_count);
  if (p.plan.fused_encoder_bytes > 0) {
    return enqueue(Launch{"fused encoder", fused_encoder_kernel, p.augmented_count,
                          tile_count * kWarpSize, p.plan.fused_encoder_bytes});
  }
  const bool has_static_width = p.weights.width == kWarpModelSize;
  for (int stage = 0; stage <= p.weights.layer_count; ++stage) {
    enqueue(make_city_launch(p, "encoder",
                             has_static_width ? encoder_kernel<kWarpModelSize> : encoder_kernel<0>,
                             tile_count, stage));
  }
  enqueue(make_city_launch(
      p, "links", has_static_width ? links_kernel<kWarpModelSize> : links_kernel<0>, tile_count));
}

template <class Enqueue>
void launch_attention(const TourParams& p, Enqueue enqueue) {
  enqueue(make_city_launch(p, "neighbours", neighbours_kernel, count_origins(p.batch.city_count)));
  launch_encoder(p, enqueue);
  const Plan& plan = p.plan;
  if (plan.is_warp_per_tour) {
    enqueue(make_warp_launch(p));
  } else {
    enqueue(Launch{"block tours", attention_tours_kernel, plan.block_count, kAttentionThreads,
                   plan.shared_bytes});
  }
}

template <class Enqueue>
void launch_lstm(const Plan& plan, Enqueue enqueue) {
  if (plan.is_resident) {
    return enqueue(Launch{"resident lstm", resident_tours_kernel, plan.block_count,
                          kResidentThreads, plan.shared_bytes});
  }
  const bool is_tiled = plan.row_count > 1;
  const auto kernel = is_tiled ? lstm_tours_kernel<kMaxRows> : lstm_tours_kernel<1>;
  if (plan.is_paired)
    enqueue(Launch{"lstm directions", kernel, plan.block_count, kLstmThreads, plan.shared_bytes});
  enqueue(Launch{is_tiled ? "lstm tiles" : "lstm tours", kernel, plan.block_count, kLstmThreads,
                 plan.shared_bytes, true});
}

// Calls enqueue(launch) for each kernel. The launch count has a bound that is independent of the
// number of cities.
template <class Enqueue>
void launch_chunk(const TourParams& p, Enqueue enqueue) {
  if (p.mode == Mode::kBranch) return enqueue(make_warp_launch(p));
  enqueue(Launch{"prepare", prepare_kernel, p.augmented_count + count_weight_parts(p),
                 choose_block_size(p.batch.city_count)});
  p.weights.has_attention_encoder() ? launch_attention(p, enqueue) : launch_lstm(p.plan, enqueue);
  if (p.is_best_of()) {
    const int64_t candidate_count = p.best_of.reflections * p.sampling.sample_count;
    enqueue(Launch{"select best", select_best_kernel, p.batch.instance_count,
                   choose_block_size(candidate_count * kWarpSize)});
  }
}

}  // namespace ptrnet::cuda
