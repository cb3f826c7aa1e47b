# Sets CMAKE_CUDA_ARCHITECTURES: machine code for the supported architectures that this nvcc has,
# and PTX of the newest for later devices. Ada (sm_89) runs the code for sm_86.
# It is empty if nvcc is too old for the kernels.
execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --version OUTPUT_VARIABLE banner)
string(REGEX MATCH "release ([0-9.]+)" release "${banner}")
set(CMAKE_CUDA_ARCHITECTURES "")

if(CMAKE_MATCH_1 VERSION_LESS 11.7)  # which introduced __grid_constant__
  message(WARNING "${CMAKE_CUDA_COMPILER} is older than 11.7, so the CUDA kernels are omitted")
elseif(DEFINED ENV{CUDAARCHS})  # CMake's standard override
  set(CMAKE_CUDA_ARCHITECTURES "$ENV{CUDAARCHS}")
else()
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-code OUTPUT_VARIABLE available)
  foreach(architecture 75 80 86 90)
    if(available MATCHES "sm_${architecture}\n")
      list(APPEND CMAKE_CUDA_ARCHITECTURES ${architecture}-real)
      set(newest ${architecture})
    else()
      message(WARNING "${CMAKE_CUDA_COMPILER} cannot build for sm_${architecture}")
    endif()
  endforeach()
  if(newest)
    list(TRANSFORM CMAKE_CUDA_ARCHITECTURES REPLACE "${newest}-real" "${newest}")
  else()
    set(CMAKE_CUDA_ARCHITECTURES all-major)  # this nvcc supports only later architectures
  endif()
endif()
message(STATUS "CUDA architectures: [${CMAKE_CUDA_ARCHITECTURES}]")
