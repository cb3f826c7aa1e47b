#pragma once

// For functions shared by several CPU instruction sets and CUDA. They are always inlined, so that
// the linker cannot pick a copy that was compiled for another processor.
#ifdef __CUDACC__
#define PTRNET_INLINE __host__ __device__ __forceinline__
#else
#define PTRNET_INLINE inline __attribute__((always_inline))
#endif
