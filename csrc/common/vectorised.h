#pragma once

// Marks a function for auto-vectorisation: it is compiled once per vector width, and the loader
// selects a clone. All clones round identically, so results do not depend on the processor.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#define PTRNET_VECTORISED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define PTRNET_VECTORISED
#endif
