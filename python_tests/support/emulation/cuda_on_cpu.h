// The subset of CUDA that is needed to run a kernel's source on the CPU.
//
// Each thread of a block is a fiber that runs until it reaches a barrier or a warp exchange (a
// shuffle, ballot or tensor-core instruction). Warps run one at a time, each up to its next block
// barrier, in ascending or descending order, so a missing barrier gives a wrong result in one of
// the two orders. It is an error for threads to wait at different source lines.
#pragma once

#include <math.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#define __global__
#define __device__
#define __shared__ static
#define __grid_constant__
#define __launch_bounds__(...)

inline struct {
  unsigned x;
} threadIdx, blockIdx, blockDim, gridDim;

struct alignas(8) uint2 {
  unsigned x;
  unsigned y;
};
struct alignas(8) float2 {
  float x;
  float y;
};
struct alignas(16) uint4 {
  unsigned x;
  unsigned y;
  unsigned z;
  unsigned w;
};
struct alignas(16) float4 {
  float x;
  float y;
  float z;
  float w;
};

namespace emulation {

enum class State { kNew, kAtExchange, kAtBarrier, kDone };

struct Fiber {
  static constexpr size_t kStackBytes = 128 << 10;
  std::unique_ptr<char[]> stack{new char[kStackBytes]};
  void* context[5];
  std::vector<std::function<void()>> pending_copies;
  State state;
  int line;  // the source line at which it waits
};

// Double-buffered, so that a lane can send its next value while other lanes read the previous one.
inline uint64_t exchange_buffers[2][32];
inline int buffer_index;

inline std::vector<Fiber> fibers;
inline void* scheduler_context[5];
inline std::function<void()> kernel_body;
inline std::vector<char> shared_memory;

inline bool is_reverse_order;             // of blocks, warps and lanes
inline std::string_view removed_barrier;  // "file:line" of a barrier to skip
inline int64_t skipped_barrier_count;
inline int64_t exchange_count;  // of all warps: a deterministic measure of work

// swapcontext makes a system call per switch, so ucontext only starts a fiber and these functions
// resume it.
[[gnu::noinline, gnu::no_sanitize("address")]] inline void jump_to_context(void** to) {
  __builtin_longjmp(to, 1);
}
[[gnu::noipa, gnu::no_sanitize("address")]] inline void switch_context(void** from, void** to,
                                                                       ucontext_t* start) {
  if (__builtin_setjmp(from)) return;
  if (start) setcontext(start);
  jump_to_context(to);
}

inline void suspend_fiber(State state, int line) {
  Fiber& fiber = fibers[threadIdx.x];
  fiber.state = state;
  fiber.line = line;
  switch_context(fiber.context, scheduler_context, nullptr);
}

inline void resume_fiber(Fiber& fiber) {
  if (fiber.state != State::kNew) return switch_context(scheduler_context, fiber.context, nullptr);
  static ucontext_t start;
  getcontext(&start);
  start.uc_stack = {fiber.stack.get(), 0, Fiber::kStackBytes};
  makecontext(
      &start,
      [] {
        kernel_body();
        suspend_fiber(State::kDone, 0);
      },
      0);
  switch_context(scheduler_context, nullptr, &start);
}

inline void check_convergence(unsigned first, unsigned count) {
  for (unsigned i = first; i < first + count; ++i) {
    if (fibers[i].state != fibers[first].state || fibers[i].line != fibers[first].line) {
      throw std::runtime_error("threads diverged: thread " + std::to_string(first) +
                               " waits at line " + std::to_string(fibers[first].line) +
                               " and thread " + std::to_string(i) + " at line " +
                               std::to_string(fibers[i].line));
    }
  }
}

// Runs a warp up to a barrier or its end.
inline void run_warp(unsigned first) {
  for (;;) {
    for (unsigned i = 0; i < 32; ++i) {
      threadIdx.x = first + (is_reverse_order ? 31 - i : i);
      resume_fiber(fibers[threadIdx.x]);
    }
    check_convergence(first, 32);
    if (fibers[first].state != State::kAtExchange) return;
    buffer_index ^= 1;
    ++exchange_count;
  }
}

inline void launch_kernel(unsigned block_count, unsigned thread_count, int shared_bytes,
                          std::function<void()> body) {
  if (block_count == 0 || thread_count == 0 || thread_count > 1024 || thread_count % 32) {
    throw std::runtime_error("invalid launch: block_count=" + std::to_string(block_count) +
                             ", thread_count=" + std::to_string(thread_count));
  }
  kernel_body = body;
  gridDim.x = block_count;
  blockDim.x = thread_count;
  fibers.resize(thread_count);
  for (unsigned block = 0; block < block_count; ++block) {
    blockIdx.x = is_reverse_order ? block_count - 1 - block : block;
    shared_memory = std::vector<char>(shared_bytes, -1);  // NaN until it is written
    for (Fiber& fiber : fibers) fiber.state = State::kNew;
    while (fibers[0].state != State::kDone) {
      for (unsigned i = 0; i < thread_count; i += 32)
        run_warp(is_reverse_order ? thread_count - 32 - i : i);
      check_convergence(0, thread_count);
    }
  }
}

inline void wait_at_barrier(State state, std::string_view source_location, int line) {
  if (source_location != removed_barrier) return suspend_fiber(state, line);
  ++skipped_barrier_count;
}

inline int get_lane_id() { return threadIdx.x % 32; }
inline uint64_t& get_send_slot() { return exchange_buffers[buffer_index][get_lane_id()]; }

// Returns the value that each lane wrote to its send slot.
inline const uint64_t* exchange_values(int line) {
  suspend_fiber(State::kAtExchange, line);
  return exchange_buffers[buffer_index ^ 1];
}

template <class T>
T shuffle_value(T value, int source, int line) {
  std::memcpy(&get_send_slot(), &value, sizeof value);
  std::memcpy(&value, &exchange_values(line)[source & 31], sizeof value);
  return value;
}

// Returns the source lane of a shuffle up, which is the lane itself below lane `distance`.
inline int get_lower_lane(int distance) {
  return get_lane_id() < distance ? get_lane_id() : get_lane_id() - distance;
}

inline unsigned collect_votes(bool vote, int line) {
  get_send_slot() = vote;
  const uint64_t* votes = exchange_values(line);
  unsigned lanes = 0;
  for (int i = 0; i < 32; ++i) lanes |= votes[i] << i;
  return lanes;
}

}  // namespace emulation

#define EMULATION_STRINGIFY(line) #line
#define EMULATION_BARRIER(state, line) \
  emulation::wait_at_barrier(emulation::State::state, __FILE__ ":" EMULATION_STRINGIFY(line), line)
#define __syncthreads() EMULATION_BARRIER(kAtBarrier, __LINE__)
#define __syncwarp() EMULATION_BARRIER(kAtExchange, __LINE__)
#define __ballot_sync(all_lanes, vote) emulation::collect_votes(vote, __LINE__)
#define __shfl_sync(all_lanes, value, source) emulation::shuffle_value(value, source, __LINE__)
#define __shfl_xor_sync(all_lanes, value, mask) \
  emulation::shuffle_value(value, emulation::get_lane_id() ^ (mask), __LINE__)
#define __shfl_up_sync(all_lanes, value, distance) \
  emulation::shuffle_value(value, emulation::get_lower_lane(distance), __LINE__)

// An asynchronous copy overwrites its destination with NaN when it starts, and completes as late as
// possible.
inline void __pipeline_memcpy_async(void* destination, const void* source, size_t bytes) {
  std::memset(destination, -1, bytes);
  emulation::fibers[threadIdx.x].pending_copies.push_back(
      [=] { std::memcpy(destination, source, bytes); });
}
inline void __pipeline_commit() {}
inline void __pipeline_wait_prior(int /* always 0 */) {
  auto& copies = emulation::fibers[threadIdx.x].pending_copies;
  for (const auto& copy : copies) copy();
  copies.clear();
}

#define __ldg(address) (*(address))
#define __expf expf
#define __fdividef(a, b) ((a) / (b))
#define __float_as_uint(x) __builtin_bit_cast(unsigned, x)
#define __uint_as_float(x) __builtin_bit_cast(float, x)
#define __popc __builtin_popcount
#define __ffs __builtin_ffs
#define __clz __builtin_clz

// Each hexadecimal digit of `selector` selects one of the eight bytes of the two words.
inline unsigned __byte_perm(unsigned first, unsigned second, unsigned selector) {
  const uint64_t bytes = uint64_t{second} << 32 | first;
  unsigned word = 0;
  for (int i = 0; i < 4; ++i) word |= (bytes >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
  return word;
}

using std::max, std::min;

inline char* get_dynamic_shared() { return emulation::shared_memory.data(); }
