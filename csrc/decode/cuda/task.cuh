// A block's view of its task: a tile of augmented instances, and the block's arrays.
#pragma once

#include "decode/cuda/augmented_instance.cuh"

namespace ptrnet::cuda {

struct Task {
  const TourParams& p;
  unsigned index;

  // Returns an array of this block or, with `block_offset` = 1, of the next block.
  template <class T>
  __device__ T* get_array(Buffer<T> buffer, int block_offset = 0) const {
    char* base = buffer.is_shared
                     ? get_dynamic_shared()
                     : p.workspaces + (blockIdx.x + block_offset) * p.plan.workspace_bytes;
    return reinterpret_cast<T*>(base + buffer.offset);
  }

  __device__ const Layout& get_layout() const { return p.plan.layout; }
  __device__ AugmentedInstance get_instance(int row) const {
    return {p, index / p.plan.part_count * p.plan.row_count + row};
  }
  __device__ bool has_row(int row) const { return get_instance(row).index < p.augmented_count; }

  // Returns 0 for rows beyond the end of the chunk.
  __device__ int get_length(int row) const { return get_shared_lengths()[row]; }
  __device__ Point2* get_points(int row) const {
    return get_array(get_layout().points) + row * p.batch.city_count;
  }
  __device__ uint8_t* get_visited(int row) const {
    return get_array(get_layout().visited) + row * p.batch.city_count;
  }

  int max_length = 0;

  // Loads the rows' node counts and points. Begins and ends with a barrier.
  __device__ void load_tile() {
    __syncthreads();
    for (int row = 0; row < p.plan.row_count; ++row) {
      const int node_count = has_row(row) ? get_instance(row).get_node_count() : 0;
      if (threadIdx.x == 0) get_shared_lengths()[row] = node_count;
      max_length = node_count > max_length ? node_count : max_length;
      block_for_each(node_count, [&](int city) {
        get_points(row)[city] = get_instance(row).get_points()[city];
      });
    }
    __syncthreads();
  }

 private:
  static __device__ int* get_shared_lengths() {
    __shared__ int row_lengths[kMaxRows];
    return row_lengths;
  }
};

}  // namespace ptrnet::cuda
