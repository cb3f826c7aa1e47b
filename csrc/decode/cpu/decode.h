// Batch entry points on the CPU. They distribute instances and tours over threads.
#pragma once

#include <cstdint>

#include "decode/common/batch.h"
#include "decode/cpu/kernels.h"

namespace ptrnet::cpu {

// Returns the index of the first instance with a NaN or infinity outside its padding, or -1.
int64_t find_first_non_finite(const Batch& batch);

void decode(const Kernels& kernels, const Weights& weights, const Batch& batch,
            const SamplingParams& sampling, int thread_count);

void run_pointer_step(const Kernels& kernels, const PointerParams& params, int thread_count);

// The functions below are for training. `batch` has no padding, and `batch.tours` is an input that
// holds permutations.

// `steps`, `cities` and `extra_lengths` are [instance_count, count], with rows as in `Branches`.
void evaluate_branches(const Kernels& kernels, const Weights& weights, const Batch& batch,
                       const int64_t* steps, const int64_t* cities, float* extra_lengths, int count,
                       int thread_count);

// Writes `neighbours` [B, N, kNeighbourCount] and `candidates` [B, sample_count, N,
// kNeighbourCount]. With sectors they hold location indices, and rows beyond the last location are
// not written.
void list_nearest(const Kernels& kernels, EncoderType encoder, const Batch& batch, int sample_count,
                  int64_t* neighbours, int64_t* candidates, int thread_count);

}  // namespace ptrnet::cpu
