// Tour lengths. C++ port of `compute_closed_length` in `ptrnet_fast/model/geometry.py`.
#pragma once

#include "decode/common/batch.h"

namespace ptrnet::cpu {

// Writes the lengths of `batch.tours` [B, sample_count, N], which may hold invalid indices, to
// `lengths` [B, sample_count], in the coordinates' type. Returns whether every tour is valid and
// every length is finite.
bool compute_tour_lengths(const Batch& batch, int sample_count, void* lengths, int thread_count);

}  // namespace ptrnet::cpu
