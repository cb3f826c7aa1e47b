// A program that runs the source and the launch plan of the `solve_batch` kernels on the CPU.
//
// Its arguments are the thread order, the device limits and the scalar fields of `BatchParams`.
// Standard input has the arrays, each after its size in bytes. Standard output gets the tours, the
// costs and the number of blocks that searched.
#include <cstdio>
#include <string>

#include "cuda_on_cpu.h"
#include "search_intrinsics_on_cpu.h"
// The emulation headers must come first.
#include "tsp/cuda/search.cuh"

using namespace ptrnet;
using namespace ptrnet::tsp::cuda;

namespace {

char** next_argument;

int read_int() { return std::stoi(*next_argument++); }

// Each array has its own allocation, so that AddressSanitizer checks its bounds.
template <class T>
const T* read_array() {
  static std::vector<std::vector<char>> arrays;
  int64_t bytes = 0;
  if (!std::fread(&bytes, sizeof bytes, 1, stdin) || bytes == 0) return nullptr;
  char* data = arrays.emplace_back(bytes).data();
  return std::fread(data, bytes, 1, stdin) ? reinterpret_cast<T*>(data) : nullptr;
}

template <class T>
void write_array(const std::vector<T>& values) {
  if (!values.empty()) std::fwrite(values.data(), sizeof(T), values.size(), stdout);
}

}  // namespace

int main(int, char** arguments) {
  next_argument = arguments + 1;
  emulation::is_reverse_order = read_int();
  const DeviceLimits limits{read_int(), read_int(), read_int()};

  tsp::BatchParams batch;
  batch.is_float64 = read_int();
  batch.metric = MetricType(read_int());
  batch.batch_size = read_int();
  batch.city_count = read_int();
  batch.closed = read_int();
  batch.min_initial_length = read_int();
  batch.effort = std::stod(*next_argument++);
  batch.seed = std::stoull(*next_argument++);
  batch.data = read_array<char>();
  batch.lengths = read_array<int64_t>();
  batch.starts = read_array<int64_t>();
  batch.ends = read_array<int64_t>();
  batch.initial = read_array<int64_t>();

  std::vector<int64_t> tours(batch.batch_size * batch.city_count, -2);
  std::vector<double> costs(batch.batch_size, -2);
  batch.tours = tours.data();
  batch.costs = costs.data();
  std::vector<char> scratch(make_search_params(batch, limits, nullptr).get_scratch_bytes(), -1);
  const SearchParams params = make_search_params(batch, limits, scratch.data());
  launch_kernels(params, [&](Kernel kernel, int64_t blocks, int threads, int shared_bytes) {
    if (shared_bytes > limits.get_max_dynamic_shared_bytes()) {
      throw std::runtime_error("shared_bytes is too large: " + std::to_string(shared_bytes));
    }
    emulation::launch_kernel(blocks, threads, shared_bytes, [&] { kernel(params); });
  });
  write_array(tours);
  write_array(costs);
  write_array(std::vector{params.get_block_count()});
}
