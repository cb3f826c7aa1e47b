// Runs the runtime wrappers against `mock_runtime`, and prints one "case: outcome" line per case.
#include <cstdio>
#include <optional>

#include "common/cuda/runtime.cu"

using namespace ptrnet::cuda;

namespace {

void empty_kernel(int) {}

void run_call(const char* name, cudaStreamCaptureStatus capture_status, bool check) {
  mock::capture_status = capture_status;
  mock::launch_count = 0;
  try {
    std::optional<HostFlag> flag;
    if (check) flag.emplace(nullptr);
    launch_kernel(empty_kernel, {1, kWarpSize, 48 << 10}, nullptr, 0);
    if (check) {
      flag->record_writer();
      flag->wait_for_value();
    }
    std::printf("%s: %d launched\n", name, mock::launch_count);
  } catch (const std::runtime_error& error) {
    std::printf("%s: %d launched; %s\n", name, mock::launch_count, error.what());
  }
}

}  // namespace

int main() {
  run_call("checked capture", cudaStreamCaptureStatusActive, true);
  run_call("after checked capture", cudaStreamCaptureStatusNone, true);
  run_call("unchecked capture", cudaStreamCaptureStatusActive, false);
  run_call("invalidated capture", cudaStreamCaptureStatusInvalidated, false);
  run_call("after invalidated capture", cudaStreamCaptureStatusNone, true);
  std::printf("dynamic shared KiB: %d\n", mock::max_dynamic_shared_bytes >> 10);
  for (mock::device = 0; mock::device < 3; ++mock::device) {
    std::printf("scratch MiB %d: %d\n", mock::device,
                static_cast<int>(get_device_limits().scratch_bytes >> 20));
  }
}
