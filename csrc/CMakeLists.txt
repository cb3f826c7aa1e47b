# Driven by setup.py, which passes CMAKE_CUDA_COMPILER when it finds nvcc.
cmake_minimum_required(VERSION 3.24)
project(ptrnet_fast LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
include_directories(.)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-ffp-contract=off;-fno-math-errno>")

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 REQUIRED CONFIG)
find_package(OpenMP REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "decode/cpu/kernels.cpp$")
pybind11_add_module(_C ${sources})
target_link_libraries(_C PRIVATE OpenMP::OpenMP_CXX)
# Keeps the static CUDA runtime's symbols apart from those of torch's own copy.
target_link_options(_C PRIVATE LINKER:--exclude-libs,ALL)

function(add_cpu_kernels isa lanes)
  add_library(${isa} OBJECT decode/cpu/kernels.cpp)
  target_compile_definitions(${isa} PRIVATE PTRNET_ISA=${isa} PTRNET_LANES=${lanes})
  target_compile_options(${isa} PRIVATE ${ARGN})
  target_link_libraries(_C PRIVATE ${isa})
endfunction()

add_cpu_kernels(portable 4)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_cpu_kernels(avx2 8 -mavx2 -mfma)
  # GCC 12 warns about the deliberately undefined vectors in its own AVX-512 headers.
  add_cpu_kernels(avx512 16 -mavx512f -mfma
                  "$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized$<SEMICOLON>-Wno-uninitialized>")
endif()

if(CMAKE_CUDA_COMPILER)
  include(cuda_architectures.cmake)
endif()
if(CMAKE_CUDA_ARCHITECTURES)
  include(cuda_compiler_check.cmake)
endif()
if(CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_FLAGS "${CMAKE_CUDA_FLAGS} --threads 0")
  enable_language(CUDA)
  file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS *.cu)
  target_sources(_C PRIVATE ${cuda_sources})
  target_compile_definitions(_C PRIVATE PTRNET_CUDA)
  # Two ulps are well within the logit tolerance, and no distance tie depends on these:
  # normalised points are too far apart for a squared distance to be subnormal.
  target_compile_options(_C PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:--use_fast_math>")
  # A tour must not depend on which instantiation of a kernel decodes it, so only explicit
  # multiply-adds are fused.
  set_source_files_properties(decode/cuda/launch.cu PROPERTIES COMPILE_OPTIONS --fmad=false)
  set_target_properties(_C PROPERTIES CUDA_ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES}"
                                      CUDA_RUNTIME_LIBRARY Static)
endif()
