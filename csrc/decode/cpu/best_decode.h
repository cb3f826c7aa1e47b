#pragma once

#include "decode/common/best_of.h"
#include "decode/cpu/kernels.h"

namespace ptrnet::cpu {

// Writes the shortest of each instance's tours to `batch.tours` [instance_count, city_count].
void decode(const Kernels& kernels, const Weights& weights, const Batch& batch,
            const BestOfParams& best_of, int thread_count);

}  // namespace ptrnet::cpu
