// A program that runs the CUDA kernels' source and launch plans on the CPU.
//
// Its arguments are a command, the device limits and the call's scalars. Standard input holds the
// arrays, each preceded by its size in bytes. Each array gets its own allocation, so that
// AddressSanitizer checks its bounds.
#include <cinttypes>
#include <cstdio>
#include <string>

#include "cuda_on_cpu.h"
#include "tensor_cores_on_cpu.h"
// The emulation headers must come first.
#include "decode/cuda/launch_sequence.cuh"

using namespace ptrnet;
using namespace ptrnet::cuda;

namespace {

char** next_argument;
int read_int() { return std::stoi(*next_argument++); }
float read_float() { return std::stod(*next_argument++); }

template <class T>
T* read_array() {
  static std::vector<std::vector<char>> arrays;
  int64_t bytes;
  if (!std::fread(&bytes, sizeof bytes, 1, stdin))
    throw std::runtime_error("standard input ends before array " + std::to_string(arrays.size()));
  if (bytes == 0) return nullptr;
  char* data = arrays.emplace_back(bytes).data();
  return std::fread(data, bytes, 1, stdin) ? reinterpret_cast<T*>(data) : nullptr;
}

template <class T>
void write_array(const std::vector<T>& array) {
  std::fwrite(array.data(), sizeof(T), array.size(), stdout);
}

void run_pointer_step(const DeviceLimits& limits) {
  PointerParams p{
      read_array<float>(), read_array<float>(), read_array<float>(), read_array<uint8_t>(), nullptr,
      read_int(),          read_int(),          read_int()};
  std::vector<int64_t> chosen(p.instance_count, -2);
  p.chosen = chosen.data();
  emulation::launch_kernel(p.instance_count,
                           choose_pointer_step_block_size(p, limits.multiprocessor_count), 0,
                           [&] { pointer_step_kernel(p); });
  write_array(chosen);
}

// A scratch allocator with one allocation per array, filled with NaN or -1. After `rewind`, the
// same requests return the same arrays.
class CheckedAllocator {
 public:
  void* allocate(int64_t bytes) {
    arena_.allocate(bytes);
    if (next_ == arrays_.size()) arrays_.emplace_back(bytes, -1);
    std::vector<char>& array = arrays_[next_++];
    if (static_cast<int64_t>(array.size()) != bytes) {
      throw std::runtime_error("array " + std::to_string(next_ - 1) + " changed its size");
    }
    return array.data();
  }

  void rewind() {
    arena_ = {};
    next_ = 0;
  }

  int64_t get_used_bytes() const { return arena_.used; }

 private:
  std::vector<std::vector<char>> arrays_;
  size_t next_ = 0;
  Arena arena_;
};

void run_chunk(const ChunkPlanner& planner, int64_t chunk, const DeviceLimits& limits,
               CheckedAllocator& allocator) {
  const TourParams p = planner.make_params(chunk, allocator);
  if (allocator.get_used_bytes() > planner.compute_scratch_bytes()) {
    throw std::runtime_error("the arrays need " + std::to_string(allocator.get_used_bytes()) +
                             " bytes, more than compute_scratch_bytes()");
  }
  launch_chunk(p, [&](const Launch& launch) {
    if (launch.shared_bytes > limits.get_max_dynamic_shared_bytes()) {
      throw std::runtime_error("shared_bytes=" + std::to_string(launch.shared_bytes) +
                               " exceeds the device limit");
    }
    std::fprintf(stderr, "launch: %s, %d\n", launch.name, static_cast<int>(launch.block_count));
    emulation::launch_kernel(launch.block_count, launch.thread_count, launch.shared_bytes,
                             [&] { launch.kernel(p, launch.argument); });
  });
}

Weights read_weights() {
  return {read_array<float>(), read_array<char>(), read_int() != 0, EncoderType(read_int()),
          read_int(),          read_int(),         read_int()};
}

Batch read_batch() {
  return {read_array<char>(), read_int() != 0, read_array<int64_t>(), nullptr,
          read_int(),         read_int()};
}

DecodeJob read_job(bool is_best_of) {
  if (is_best_of) {
    return {
        read_weights(), read_batch(),
        BestOfParams{read_int(), read_int(), read_int(), read_float(), std::stoll(*next_argument)}};
  }
  return {read_weights(), read_batch(),
          SamplingParams{read_array<int64_t>(), read_array<int64_t>(), read_int(), read_float()}};
}

void run_decode(bool is_best_of, const DeviceLimits& limits) {
  DecodeJob job = read_job(is_best_of);
  const int64_t tour_count =
      job.batch.instance_count * (is_best_of ? 1 : job.sampling.sample_count);
  std::vector<int64_t> tours(tour_count * job.batch.city_count, -2);
  job.batch.tours = tours.data();
  int non_finite = 0;
  job.non_finite = &non_finite;

  const ChunkPlanner planner(job, limits);
  for (int64_t chunk = 0; chunk < planner.get_chunk_count(); ++chunk) {
    CheckedAllocator allocator;
    run_chunk(planner, chunk, limits, allocator);
  }
  std::fprintf(stderr, "non-finite: %d\n", non_finite);
  write_array(tours);
}

// Traces the greedy tours. Writes them and their lists, or else the lengths of their branches.
void run_training(bool has_branches, const DeviceLimits& limits) {
  const Weights weights = read_weights();
  Batch batch = read_batch();
  std::vector<int64_t> tours(batch.instance_count * batch.city_count, -2);
  std::vector<int64_t> neighbours(tours.size() * kNeighbourCount, 0);
  std::vector<int64_t> candidates(tours.size() * kNeighbourCount, -1);
  batch.tours = tours.data();
  CheckedAllocator allocator;
  const TraceParams trace{neighbours.data(), candidates.data()};
  run_chunk(ChunkPlanner({weights, batch, trace}, limits), 0, limits, allocator);
  if (!has_branches) {
    write_array(tours);
    write_array(neighbours);
    write_array(candidates);
    return;
  }

  BranchParams branches{read_array<int64_t>(), read_array<int64_t>(), nullptr, read_int()};
  std::vector<float> extra_lengths(batch.instance_count * branches.count, NAN);
  branches.extra_lengths = extra_lengths.data();
  allocator.rewind();
  run_chunk(ChunkPlanner({weights, batch, branches}, limits), 0, limits, allocator);
  write_array(extra_lengths);
}

}  // namespace

int main(int, char** arguments) {
  const std::string command = arguments[1];
  emulation::removed_barrier = arguments[2];
  next_argument = arguments + 3;
  emulation::is_reverse_order = read_int();
  const DeviceLimits limits{read_int(), read_int(), read_int(), read_int()};
  if (command == "step") {
    run_pointer_step(limits);
  } else if (command == "trace" || command == "branch") {
    run_training(command == "branch", limits);
  } else {
    run_decode(command == "best", limits);
  }
  std::fprintf(stderr, "barriers skipped: %" PRId64 "\nexchanges: %" PRId64 "\n",
               emulation::skipped_barrier_count, emulation::exchange_count);
}
