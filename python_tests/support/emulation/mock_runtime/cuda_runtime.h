// A mock of the CUDA runtime functions that `csrc/common/cuda/runtime.cu` may call. Like the real
// runtime, it keeps the last error until cudaGetLastError() reads it.
#pragma once

#include <cstddef>
#include <utility>

enum cudaError_t { cudaSuccess, cudaErrorCapturedEvent, cudaErrorStreamCaptureInvalidated };
enum cudaStreamCaptureStatus {
  cudaStreamCaptureStatusNone,
  cudaStreamCaptureStatusActive,
  cudaStreamCaptureStatusInvalidated
};
enum { cudaHostAllocPortable, cudaEventDisableTiming, cudaFuncAttributeMaxDynamicSharedMemorySize };
using cudaStream_t = void*;
using cudaEvent_t = void*;
using dim3 = unsigned;

struct cudaDeviceProp {
  int multiProcessorCount;
  size_t sharedMemPerBlockOptin;
  size_t sharedMemPerMultiprocessor;
  size_t totalGlobalMem;
};

namespace mock {

inline cudaStreamCaptureStatus capture_status;
inline cudaError_t last_error;
inline int launch_count;
inline int max_dynamic_shared_bytes;
inline int device;  // has 8 GiB of memory times 10 to the power of this index

inline cudaError_t record_error(cudaError_t error) { return last_error = error; }

}  // namespace mock

inline cudaError_t cudaGetLastError() { return std::exchange(mock::last_error, cudaSuccess); }
inline const char* cudaGetErrorString(cudaError_t) { return "capture error"; }
inline cudaError_t cudaEventCreateWithFlags(cudaEvent_t*, int) { return cudaSuccess; }
inline cudaError_t cudaEventRecord(cudaEvent_t, cudaStream_t) { return cudaSuccess; }
inline cudaError_t cudaEventDestroy(cudaEvent_t) { return cudaSuccess; }

inline cudaError_t cudaGetDevice(int* device) {
  *device = mock::device;
  return cudaSuccess;
}

inline cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  *properties = {132, 227 << 10, 228 << 10, size_t{8} << 30};
  for (int i = 0; i < device; ++i) properties->totalGlobalMem *= 10;
  return cudaSuccess;
}

inline cudaError_t cudaHostAlloc(void** address, size_t bytes, int) {
  *address = operator new(bytes);
  return cudaSuccess;
}

inline cudaError_t cudaFuncSetAttribute(const void*, int, int bytes) {
  mock::max_dynamic_shared_bytes = bytes;
  return cudaSuccess;
}

inline cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* status) {
  *status = mock::capture_status;
  return cudaSuccess;
}

inline cudaError_t cudaEventSynchronize(cudaEvent_t) {
  if (mock::capture_status == cudaStreamCaptureStatusNone) return cudaSuccess;
  mock::capture_status = cudaStreamCaptureStatusInvalidated;
  return mock::record_error(cudaErrorCapturedEvent);
}

inline cudaError_t cudaLaunchKernel(const void*, dim3, dim3, void**, size_t, cudaStream_t) {
  if (mock::capture_status == cudaStreamCaptureStatusInvalidated) {
    return mock::record_error(cudaErrorStreamCaptureInvalidated);
  }
  ++mock::launch_count;
  return cudaSuccess;
}
