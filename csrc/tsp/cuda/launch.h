// `solve_batch` on the current CUDA device. No CUDA header is needed to include this.
#pragma once

#include <cstdint>

#include "tsp/batch_params.h"

namespace ptrnet::tsp::cuda {

// Returns the bytes of device memory that `solve_batch` needs as `scratch`.
int64_t get_scratch_bytes(const BatchParams& batch);

// Queues the kernels on `stream`, a cudaStream_t. Throws std::runtime_error if a launch fails.
void solve_batch(const BatchParams& batch, void* scratch, void* stream);

}  // namespace ptrnet::tsp::cuda
