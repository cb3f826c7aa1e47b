#include "common/cuda/runtime.h"
#include "tsp/cuda/launch.h"
#include "tsp/cuda/search.cuh"

namespace ptrnet::tsp::cuda {
namespace {

SearchParams make_device_params(const BatchParams& batch, void* scratch) {
  return make_search_params(batch, get_device_limits(), scratch);
}

}  // namespace

int64_t get_scratch_bytes(const BatchParams& batch) {
  return make_device_params(batch, nullptr).get_scratch_bytes();
}

void solve_batch(const BatchParams& batch, void* scratch, void* stream) {
  const SearchParams params = make_device_params(batch, scratch);
  launch_kernels(params, [&](Kernel kernel, int64_t blocks, int threads, int shared_bytes) {
    launch_kernel(kernel, {blocks, threads, shared_bytes}, stream, params);
  });
}

}  // namespace ptrnet::tsp::cuda
