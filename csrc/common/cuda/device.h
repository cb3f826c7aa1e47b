// Device properties that launch plans depend on. This header needs no CUDA toolkit.
#pragma once

#include <cstdint>

namespace ptrnet::cuda {

constexpr int kWarpSize = 32;
constexpr int kMaxWarps = 32;  // per block

// Shared memory per block that is reserved for a kernel's static arrays and for CUDA itself.
constexpr int kReservedSharedBytes = 3 << 10;

struct DeviceLimits {
  int multiprocessor_count;
  int shared_bytes_per_block;  // the maximum after opting in, static arrays included
  int shared_bytes_per_multiprocessor;
  // Soft limit of a scratch allocation: a single instance may exceed it.
  int64_t scratch_bytes = 1 << 29;

  int get_max_dynamic_shared_bytes() const { return shared_bytes_per_block - kReservedSharedBytes; }
};

}  // namespace ptrnet::cuda
