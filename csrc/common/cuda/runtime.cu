#include <algorithm>
#include <map>
#include <mutex>
#include <stdexcept>
#include <string>
#include <vector>

#include "common/cuda/runtime.h"

namespace ptrnet::cuda {
namespace {

// Shared memory that a block may use without opting in to more.
constexpr int kDefaultSharedBytes = 48 << 10;

// Flags are pooled, because pinning and freeing memory each take longer than a decode.
std::mutex flag_pool_mutex;
std::vector<int*> flag_pool;

int* acquire_flag() {
  const std::lock_guard lock(flag_pool_mutex);
  void* flag;
  if (flag_pool.empty()) {
    check_status(cudaHostAlloc(&flag, sizeof(int), cudaHostAllocPortable), "cudaHostAlloc");
  } else {
    flag = flag_pool.back();
    flag_pool.pop_back();
  }
  return static_cast<int*>(flag);
}

void release_flag(int* flag) {
  const std::lock_guard lock(flag_pool_mutex);
  flag_pool.push_back(flag);
}

DeviceLimits query_device_limits(int device) {
  cudaDeviceProp properties;
  check_status(cudaGetDeviceProperties(&properties, device), "cudaGetDeviceProperties");
  DeviceLimits limits{properties.multiProcessorCount,
                      static_cast<int>(properties.sharedMemPerBlockOptin),
                      static_cast<int>(properties.sharedMemPerMultiprocessor)};
  // A large device needs more instances in progress to keep all its multiprocessors busy.
  limits.scratch_bytes =
      std::clamp<int64_t>(properties.totalGlobalMem / 32, limits.scratch_bytes, int64_t{4} << 30);
  return limits;
}

}  // namespace

void check_status(cudaError_t status, const char* operation) {
  if (status == cudaSuccess) return;
  throw std::runtime_error(std::string(operation) + " failed: " + cudaGetErrorString(status));
}

DeviceLimits get_device_limits() {
  // Cached, because cudaGetDeviceProperties takes longer than a decode.
  static std::mutex mutex;
  static std::map<int, DeviceLimits> cache;
  int device;
  check_status(cudaGetDevice(&device), "cudaGetDevice");
  const std::lock_guard lock(mutex);
  if (cache.count(device) == 0) cache[device] = query_device_limits(device);
  return cache[device];
}

void launch_untyped_kernel(const void* kernel, const LaunchShape& shape, void* stream,
                           void** arguments) {
  if (shape.shared_bytes + kReservedSharedBytes > kDefaultSharedBytes) {
    // Always the maximum, because another thread may be about to launch the same kernel.
    check_status(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                      get_device_limits().get_max_dynamic_shared_bytes()),
                 "cudaFuncSetAttribute");
  }
  check_status(cudaLaunchKernel(kernel, dim3(static_cast<unsigned>(shape.block_count)),
                                dim3(shape.thread_count), arguments, shape.shared_bytes,
                                static_cast<cudaStream_t>(stream)),
               "cudaLaunchKernel");
}

HostFlag::HostFlag(void* stream) : stream_(static_cast<cudaStream_t>(stream)) {
  cudaStreamCaptureStatus capture_status;
  check_status(cudaStreamIsCapturing(stream_, &capture_status), "cudaStreamIsCapturing");
  if (capture_status != cudaStreamCaptureStatusNone) {
    throw std::runtime_error(
        "check=True waits for the device, so it cannot be captured in a CUDA graph; "
        "pass check=False");
  }
  flag_ = acquire_flag();
  *flag_ = 0;
  const cudaError_t status = cudaEventCreateWithFlags(&written_, cudaEventDisableTiming);
  if (status != cudaSuccess) release_flag(flag_);
  check_status(status, "cudaEventCreateWithFlags");
}

HostFlag::~HostFlag() {
  cudaEventSynchronize(written_);  // after a failed launch, an earlier kernel may still write
  cudaEventDestroy(written_);
  release_flag(flag_);
}

void HostFlag::record_writer() {
  check_status(cudaEventRecord(written_, stream_), "cudaEventRecord");
}

int HostFlag::wait_for_value() const {
  check_status(cudaEventSynchronize(written_), "cudaEventSynchronize");
  return *flag_;
}

}  // namespace ptrnet::cuda
