// Per-thread storage reuse, so that solving many small instances does not call the heap allocator.
#pragma once

#include <cstddef>
#include <vector>

namespace ptrnet {

// While a pool is installed, the blocks that `Vector`s release on its thread go to the pool's free
// lists, and later allocations reuse them. Otherwise `Vector` uses the heap directly. A block may
// be released on any thread, with or without a pool.
class MemoryPool {
 public:
  // Installs `pool` on the calling thread for the lifetime of the scope.
  class Scope {
   public:
    explicit Scope(MemoryPool& pool);
    Scope(const Scope&) = delete;
    ~Scope();

   private:
    MemoryPool* previous_pool_;
  };

  MemoryPool() = default;
  MemoryPool(const MemoryPool&) = delete;
  ~MemoryPool();

  static void* allocate_block(size_t byte_count);
  static void release_block(void* block, size_t byte_count);

 private:
  struct FreeBlock {
    FreeBlock* next;
  };

  // Size class k holds blocks of 2^k bytes. Larger blocks than 4 MiB are not pooled.
  static constexpr int kSizeClassCount = 23;

  FreeBlock* free_lists_[kSizeClassCount] = {};
};

template <class T>
struct PoolAllocator {
  using value_type = T;

  PoolAllocator() = default;
  template <class Other>
  PoolAllocator(const PoolAllocator<Other>&) {}

  T* allocate(size_t count) {
    return static_cast<T*>(MemoryPool::allocate_block(count * sizeof(T)));
  }
  void deallocate(T* block, size_t count) { MemoryPool::release_block(block, count * sizeof(T)); }

  bool operator==(const PoolAllocator&) const { return true; }
  bool operator!=(const PoolAllocator&) const { return false; }
};

template <class T>
using Vector = std::vector<T, PoolAllocator<T>>;

}  // namespace ptrnet
