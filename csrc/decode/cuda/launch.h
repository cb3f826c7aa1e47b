// Entry points of the CUDA decoder, on the current device. This header needs no CUDA toolkit.
#pragma once

#include <string>

#include "decode/common/batch.h"
#include "decode/common/best_of.h"
#include "decode/common/pointer_params.h"
#include "decode/common/weights.h"

namespace ptrnet::cuda {

// The last two modes are for training. They need an attention model with float32 matrices, width 32
// and hidden size 32, and a batch without padding that has fewer than 2^24 cities in total.
enum class Mode {
  kDecode,  // writes all sampled tours of each instance, or the shortest of several
  kTrace,   // writes the greedy tours and their lists, and records them in the scratch memory
  kBranch,  // evaluates branches of the tours that kTrace recorded in the same scratch memory
};

// Outputs [instance_count, city_count, kNeighbourCount], as `cpu::list_nearest` writes them.
struct TraceParams {
  int64_t* neighbours;
  int64_t* candidates;
};

// Arrays [instance_count, count], as in `cpu::evaluate_branches`, with the steps in any order.
struct BranchParams {
  const int64_t* steps;
  const int64_t* cities;
  float* extra_lengths;
  int count;
};

struct DecodeJob {
  DecodeJob(const Weights& weights, const Batch& batch, const SamplingParams& sampling)
      : weights(weights), batch(batch), sampling(sampling), best_of{1, 0, 0, 0, 0} {}
  DecodeJob(const Weights& weights, const Batch& batch, const BestOfParams& best_of)
      : weights(weights),
        batch(batch),
        sampling(best_of.make_sampling_params(nullptr, nullptr)),
        best_of(best_of) {}
  DecodeJob(const Weights& weights, const Batch& batch, const TraceParams& trace_params)
      : DecodeJob(weights, batch, SamplingParams{nullptr, nullptr, 1, 0}) {
    mode = Mode::kTrace;
    trace = trace_params;
  }
  DecodeJob(const Weights& weights, const Batch& batch, const BranchParams& branch_params)
      : DecodeJob(weights, batch, SamplingParams{nullptr, nullptr, branch_params.count, 0}) {
    mode = Mode::kBranch;
    branches = branch_params;
  }

  Mode mode = Mode::kDecode;
  Weights weights;
  Batch batch;
  SamplingParams sampling;
  BestOfParams best_of;
  TraceParams trace{};
  BranchParams branches{};
  int* non_finite = nullptr;  // see `TourParams`
};

// Returns the toolkit version and the compiled architectures.
std::string get_build_description();

// Returns why the kernels cannot run on the current device, or "" if they can.
std::string get_unavailable_reason();

// Returns the size of the `scratch` argument of `decode`. It depends only on the sizes in `job`.
int64_t compute_scratch_bytes(const DecodeJob& job);

// These queue work on `stream`, a cudaStream_t, and throw std::runtime_error if a launch fails.
// With `check`, `decode` waits until the coordinates have been read and returns whether all are
// finite.
bool decode(DecodeJob job, bool check, char* scratch, void* stream);
void launch_pointer_step(const PointerParams& params, void* stream);

}  // namespace ptrnet::cuda
