#include "common/memory_pool.h"

#include <algorithm>
#include <new>
#include <utility>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, byte_count)
#define ASAN_UNPOISON_MEMORY_REGION(address, byte_count)
#endif

namespace ptrnet {
namespace {

constexpr size_t kMinBlockBytes = 64;

thread_local MemoryPool* installed_pool = nullptr;

// Returns the smallest k such that a block of 2^k bytes holds `byte_count`.
int get_size_class(size_t byte_count) {
  return 64 - __builtin_clzll(std::max(byte_count, kMinBlockBytes) - 1);
}

}  // namespace

MemoryPool::Scope::Scope(MemoryPool& pool) : previous_pool_(std::exchange(installed_pool, &pool)) {}

MemoryPool::Scope::~Scope() { installed_pool = previous_pool_; }

MemoryPool::~MemoryPool() {
  for (FreeBlock* block : free_lists_) {
    while (block != nullptr) ::operator delete(std::exchange(block, block->next));
  }
}

// Sizes are rounded up with or without a pool, so that any block can enter any free list.
void* MemoryPool::allocate_block(size_t byte_count) {
  const int size_class = get_size_class(byte_count);
  if (size_class >= kSizeClassCount) return ::operator new(byte_count);
  MemoryPool* pool = installed_pool;
  void* block;
  if (pool != nullptr && pool->free_lists_[size_class] != nullptr) {
    FreeBlock*& head = pool->free_lists_[size_class];
    block = std::exchange(head, head->next);
  } else {
    block = ::operator new(size_t{1} << size_class);
  }
  // The padding stays out of bounds for AddressSanitizer.
  ASAN_POISON_MEMORY_REGION(block, size_t{1} << size_class);
  ASAN_UNPOISON_MEMORY_REGION(block, byte_count);
  return block;
}

void MemoryPool::release_block(void* block, size_t byte_count) {
  const int size_class = get_size_class(byte_count);
  MemoryPool* pool = installed_pool;
  if (pool == nullptr || size_class >= kSizeClassCount) return ::operator delete(block);
  ASAN_POISON_MEMORY_REGION(block, byte_count);
  ASAN_UNPOISON_MEMORY_REGION(block, sizeof(FreeBlock));
  FreeBlock*& head = pool->free_lists_[size_class];
  head = new (block) FreeBlock{head};
}

}  // namespace ptrnet
