// A warp's working tour in shared memory. All 32 lanes make each call.
#pragma once

#include "tsp/cuda/reductions.cuh"

namespace ptrnet::tsp::cuda {

// The positions first, first + step, and so on, where step is 1 or -1.
struct Segment {
  int first;
  int step;
  int length;
};

// A node's entry in the tour, which one load fetches.
struct alignas(8) TourEntry {
  unsigned adjacent;  // predecessor | successor << 16
  int position;

  __device__ int get_adjacent(bool is_forward) const {
    return __byte_perm(adjacent, 0, is_forward ? 0x4432 : 0x4410);
  }
};

struct Tour {
  TourEntry* entries;  // by node
  uint16_t* order;     // by position
  uint16_t* buffer;
  int size;

  __device__ static int get_storage_bytes(int node_capacity) { return 12 * node_capacity + 8; }

  __device__ Tour(char* storage, int node_capacity, int size)
      : entries(reinterpret_cast<TourEntry*>(storage)),
        order(reinterpret_cast<uint16_t*>(entries + node_capacity)),
        buffer(order + node_capacity),
        size(size) {}

  // For a position from -size to 2 * size - 1.
  __device__ int wrap_position(int position) const {
    return min(min(unsigned(position), unsigned(position + size)), unsigned(position - size));
  }

  __device__ void load(const uint16_t* source) {
    __syncwarp();
#pragma unroll 1
    for (int i = get_lane_id(); i < size; i += kWarpSize) {
      const int node = source[i];
      const unsigned predecessor = source[i > 0 ? i - 1 : size - 1];
      const unsigned successor = source[i < size - 1 ? i + 1 : 0];
      order[i] = node;
      entries[node] = {predecessor | successor << 16, i};
    }
    __syncwarp();
  }

  __device__ void store(uint16_t* destination) const {
#pragma unroll 1
    for (int i = get_lane_id(); i < size; i += kWarpSize) destination[i] = order[i];
    __syncwarp();
  }

  __device__ Segment reverse_segment(Segment segment, bool is_reversed = true) const {
    if (!is_reversed) return segment;
    const int last = wrap_position(segment.first + segment.step * (segment.length - 1));
    return {last, -segment.step, segment.length};
  }

  // Writes the segments over the positions from `start` on. At least two positions must be left.
  __device__ void write_segments(int start, Segment a, Segment b, Segment c = {0, 1, 0}) {
    const int c_offset = a.length + b.length;
    const int count = c_offset + c.length;
#pragma unroll 1
    for (int i = get_lane_id() - 2; i < count + 2; i += kWarpSize) {
      int source = a.first + a.step * i;
      if (i >= a.length) source = b.first + b.step * (i - a.length);
      if (c.length > 0 && i >= c_offset) source = c.first + c.step * (i - c_offset);
      if (unsigned(i) >= unsigned(count)) source = start + i;
      buffer[i + 2] = order[wrap_position(source)];
    }
    __syncwarp();
#pragma unroll 1
    for (int i = get_lane_id() - 1; i <= count; i += kWarpSize) {
      const int node = buffer[i + 2];
      const int position = wrap_position(start + i);
      order[position] = node;
      entries[node] = {buffer[i + 1] | unsigned{buffer[i + 3]} << 16, position};
    }
    __syncwarp();
  }

  // Makes the tour the cycle of three segments that cover it. The longest keeps its positions.
  __device__ void reconnect(Segment kept, Segment second, Segment third) {
    const Segment first = kept;
    if (second.length > first.length && second.length >= third.length) {
      kept = second;
      second = third;
      third = first;
    } else if (third.length > first.length) {
      kept = third;
      third = second;
      second = first;
    }
    if (kept.step < 0) {
      const Segment old_second = second;
      kept = reverse_segment(kept);
      second = reverse_segment(third);
      third = reverse_segment(old_second);
    }
    write_segments(wrap_position(kept.first + kept.length), second, third);
  }
};

}  // namespace ptrnet::tsp::cuda
