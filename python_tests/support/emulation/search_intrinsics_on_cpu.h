// The further CUDA functions that the `solve_batch` kernels use. Include after cuda_on_cpu.h.
#pragma once

#include <numeric>

#define __CUDA_ARCH__ 900  // selects the one-instruction reductions

namespace emulation {

template <class Combine>
unsigned reduce_values(unsigned value, Combine combine, int line) {
  get_send_slot() = value;
  const uint64_t* values = exchange_values(line);
  return std::accumulate(values + 1, values + 32, static_cast<unsigned>(values[0]), combine);
}

inline unsigned select_minimum(unsigned a, unsigned b) { return std::min(a, b); }

}  // namespace emulation

#define __reduce_add_sync(all_lanes, value) \
  emulation::reduce_values(value, std::plus<unsigned>(), __LINE__)
#define __reduce_min_sync(all_lanes, value) \
  emulation::reduce_values(value, emulation::select_minimum, __LINE__)
#define __reduce_or_sync(all_lanes, value) \
  emulation::reduce_values(value, std::bit_or<unsigned>(), __LINE__)
#define sinpi(x) sin(M_PI*(x))
#define cospi(x) cos(M_PI*(x))
