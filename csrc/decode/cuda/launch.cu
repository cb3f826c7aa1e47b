#include <optional>
#include <stdexcept>

#include "common/cuda/runtime.h"
#include "decode/cuda/launch.h"
#include "decode/cuda/launch_sequence.cuh"

namespace ptrnet::cuda {

std::string get_build_description() {
  std::string text = "CUDA " + std::to_string(CUDART_VERSION / 1000) + "." +
                     std::to_string(CUDART_VERSION % 1000 / 10) + " for";
  for (const int architecture : {__CUDA_ARCH_LIST__}) {
    text += " sm_" + std::to_string(architecture / 10);
  }
  return text;
}

std::string get_unavailable_reason() {
  try {
    cudaFuncAttributes attributes;
    check_status(cudaFuncGetAttributes(&attributes, pointer_step_kernel), "loading the kernel");
    return "";
  } catch (const std::runtime_error& error) {
    return error.what();
  }
}

void launch_pointer_step(const PointerParams& params, void* stream) {
  if (params.instance_count == 0) return;
  const int thread_count =
      choose_pointer_step_block_size(params, get_device_limits().multiprocessor_count);
  launch_kernel(pointer_step_kernel, {params.instance_count, thread_count}, stream, params);
}

int64_t compute_scratch_bytes(const DecodeJob& job) {
  return ChunkPlanner(job, get_device_limits()).compute_scratch_bytes();
}

bool decode(DecodeJob job, bool check, char* scratch, void* stream) {
  std::optional<HostFlag> non_finite;
  if (check) job.non_finite = non_finite.emplace(stream).get_address();
  const ChunkPlanner planner(job, get_device_limits());
  for (int64_t chunk = 0; chunk < planner.get_chunk_count(); ++chunk) {
    Arena arena{reinterpret_cast<uintptr_t>(scratch)};
    const TourParams params = planner.make_params(chunk, arena);
    launch_chunk(params, [&](const Launch& launch) {
      launch_kernel(launch.kernel, {launch.block_count, launch.thread_count, launch.shared_bytes},
                    stream, params, launch.argument);
      if (check && launch.kernel == prepare_kernel) non_finite->record_writer();
    });
  }
  return !check || !non_finite->wait_for_value();
}

}  // namespace ptrnet::cuda
