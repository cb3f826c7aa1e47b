# Clears CMAKE_CUDA_ARCHITECTURES, with a warning, if nvcc cannot compile a C++17 source file, as
# when it rejects the host compiler's version. enable_language(CUDA) would fail the whole build.
# CheckLanguage does not serve here: it skips its test when CMAKE_CUDA_COMPILER is set.
set(source "${CMAKE_BINARY_DIR}/cuda_compiler_check.cu")
file(WRITE "${source}" "#include <string>\n__global__ void empty_kernel() {}\n")
# The same variables from which enable_language(CUDA) takes its host compiler and flags.
separate_arguments(flags UNIX_COMMAND "$ENV{CUDAFLAGS}")
if(DEFINED ENV{CUDAHOSTCXX})
  list(APPEND flags "-ccbin=$ENV{CUDAHOSTCXX}")
endif()
execute_process(
  COMMAND ${CMAKE_CUDA_COMPILER} -std=c++17 ${flags} -c "${source}" -o "${source}.o"
  RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE output)

if(NOT status EQUAL 0)
  message(WARNING "${CMAKE_CUDA_COMPILER} cannot compile with the host compiler, so the CUDA "
                  "kernels are omitted. Set CUDAHOSTCXX to a compiler that it supports.\n${output}")
  set(CMAKE_CUDA_ARCHITECTURES "")
endif()
