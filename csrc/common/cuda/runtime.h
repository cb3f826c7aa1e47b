// Host-side wrappers of the CUDA runtime, for the current device. Each throws std::runtime_error if
// a runtime call fails.
//
// The runtime is linked statically, so torch cannot clear its per-thread last error. These wrappers
// therefore use only the status that each call returns, and never read cudaGetLastError().
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "common/cuda/device.h"

namespace ptrnet::cuda {

// Throws "<operation> failed: <reason>" unless `status` is cudaSuccess.
void check_status(cudaError_t status, const char* operation);

DeviceLimits get_device_limits();

struct LaunchShape {
  int64_t block_count;
  int thread_count;      // per block
  int shared_bytes = 0;  // dynamic shared memory per block
};

// `arguments` points to each of the kernel's arguments. Opts in to more than the default shared
// memory if `shape` needs it.
void launch_untyped_kernel(const void* kernel, const LaunchShape& shape, void* stream,
                           void** arguments);

// Queues `kernel(arguments...)` on `stream`, a cudaStream_t. The types must match exactly.
template <class... Arguments>
void launch_kernel(void (*kernel)(Arguments...), const LaunchShape& shape, void* stream,
                   Arguments... arguments) {
  void* addresses[] = {&arguments...};
  launch_untyped_kernel(reinterpret_cast<const void*>(kernel), shape, stream, addresses);
}

// A flag in pinned memory that a kernel sets, and that the host reads while later kernels still
// run. It implements `check=True`.
class HostFlag {
 public:
  // The flag starts at 0. Throws if `stream` is capturing a graph, which forbids waiting for it.
  explicit HostFlag(void* stream);
  ~HostFlag();
  HostFlag(const HostFlag&) = delete;
  HostFlag& operator=(const HostFlag&) = delete;

  // The address for a kernel to write to.
  int* get_address() const { return flag_; }

  // Call this after queueing each kernel that may set the flag.
  void record_writer();

  // Waits for the last recorded kernel, and returns the flag.
  int wait_for_value() const;

 private:
  cudaStream_t stream_;
  cudaEvent_t written_;
  int* flag_;
};

}  // namespace ptrnet::cuda
