# Looks for a CUDA toolkit that will do, and sets RT_HAS_CUDA, RT_NVCC, RT_CUDA_INCLUDE and
# RT_CUDA_OLDEST, the oldest architecture to build for; and RT_CUTLASS_INCLUDE if CUTLASS is there too.
# CMake's own module wants the run-time libraries too, which rt does not link.

function(rt_find_cuda)
  find_program(RT_NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)
  if(NOT RT_NVCC)
    set(cuda_lacks "nvcc was not found" PARENT_SCOPE)
    return()
  endif()
  execute_process(COMMAND ${RT_NVCC} --version OUTPUT_VARIABLE about)
  if(NOT about MATCHES "release ([0-9]+)" OR CMAKE_MATCH_1 LESS 12)
    set(cuda_lacks "${RT_NVCC} is not from CUDA 12.0 or later" PARENT_SCOPE)
    return()
  endif()
  # CUDA 13 dropped Volta. Volta's machine code also runs on Turing.
  if(CMAKE_MATCH_1 EQUAL 12)
    set(RT_CUDA_OLDEST 70 PARENT_SCOPE)
  else()
    set(RT_CUDA_OLDEST 75 PARENT_SCOPE)
  endif()
  file(REAL_PATH ${RT_NVCC} real)
  cmake_path(GET real PARENT_PATH bin)
  find_path(RT_CUDA_INCLUDE cublasLt.h
            HINTS ${bin}/../include ${bin}/../targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include)
  if(NOT RT_CUDA_INCLUDE)
    set(cuda_lacks "the toolkit has no cublasLt.h" PARENT_SCOPE)
  endif()
endfunction()

set(RT_HAS_CUDA OFF)
if(RT_CUDA AND NOT CMAKE_CROSSCOMPILING)
  rt_find_cuda()
  if(cuda_lacks)
    message(NOTICE "Building without the CUDA backend: ${cuda_lacks}")
  else()
    set(RT_HAS_CUDA ON)
  endif()
endif()

if(NOT RT_CUTLASS)
  set(RT_CUTLASS_INCLUDE "")
elseif(RT_HAS_CUDA)
  # The last hint is where the scripts put NVIDIA's wheel.
  find_path(RT_CUTLASS_INCLUDE cutlass/gemm/kernel/sm100_tile_scheduler.hpp PATH_SUFFIXES include
            HINTS ENV CUTLASS_PATH ${PROJECT_SOURCE_DIR}/build/cutlass/cutlass_library/source
            DOC "The headers of CUTLASS 4")
  if(NOT RT_CUTLASS_INCLUDE)
    message(NOTICE "Building without CUTLASS, so products on Hopper take a second kernel")
  endif()
endif()
