# The harness, under the names of NVIDIA's libraries. It is never installed.

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)

file(GLOB sources CONFIGURE_DEPENDS harness/*.cpp)
list(FILTER sources EXCLUDE REGEX "/(blas|cudnn|cutlass)\\.cpp$")
add_library(rt-harness-driver SHARED ${sources})
target_include_directories(rt-harness-driver PRIVATE . ${PROJECT_SOURCE_DIR}/plugins/cuda/kernels)
target_link_libraries(rt-harness-driver PUBLIC rt-cuda-settings)
target_link_options(rt-harness-driver PRIVATE -Wl,-Bsymbolic-functions)
set_source_files_properties(harness/fiber.cpp PROPERTIES COMPILE_OPTIONS "-fno-sanitize=all;-fcf-protection=none")
# Kernels index with ints that they know to be in range.
set_source_files_properties(harness/kernels.cpp harness/cutlass.cpp PROPERTIES COMPILE_OPTIONS -Wno-sign-conversion)

add_library(rt-harness-blas SHARED harness/blas.cpp)
target_link_libraries(rt-harness-blas PRIVATE rt-harness-driver)

add_library(rt-harness-cutlass SHARED harness/cutlass.cpp)
target_include_directories(rt-harness-cutlass PRIVATE . ${PROJECT_SOURCE_DIR}/plugins/cuda/kernels)
target_link_libraries(rt-harness-cutlass PRIVATE rt-harness-driver)
set_target_properties(rt-harness-cutlass PROPERTIES OUTPUT_NAME rt-cutlass LIBRARY_OUTPUT_DIRECTORY harness)

# Built against NVIDIA's own header, it also checks the plugin's declarations.
find_path(RT_CUDNN_INCLUDE cudnn_graph.h HINTS ${RT_CUDA_INCLUDE} DOC "The headers of cuDNN 9.15 or later")
if(RT_CUDNN_INCLUDE)
  file(STRINGS ${RT_CUDNN_INCLUDE}/cudnn_graph.h takes_lengths REGEX SDPA_FWD_SEQ_LEN_QDESC)
endif()
if(takes_lengths)
  add_library(rt-harness-cudnn SHARED harness/cudnn.cpp)
  target_include_directories(rt-harness-cudnn SYSTEM PRIVATE ${RT_CUDNN_INCLUDE})
  target_link_libraries(rt-harness-cudnn PRIVATE rt-harness-driver)
  set_target_properties(rt-harness-cudnn PROPERTIES OUTPUT_NAME cudnn_graph SOVERSION 9 LIBRARY_OUTPUT_DIRECTORY harness)
endif()

file(STRINGS ${RT_CUDA_INCLUDE}/cublas_api.h version REGEX "define CUBLAS_VER_MAJOR")
string(REGEX MATCH "[0-9]+" version "${version}")
set_target_properties(rt-harness-driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY harness)
set_target_properties(rt-harness-blas PROPERTIES OUTPUT_NAME cublasLt SOVERSION ${version} LIBRARY_OUTPUT_DIRECTORY harness)

rt_add_cuda_image(rt-probe-kernels ${CMAKE_CURRENT_SOURCE_DIR}/probes.cu)
add_executable(probe probe.c ${PROJECT_SOURCE_DIR}/plugins/cuda/libraries.c)
target_link_libraries(probe PRIVATE rt-cuda-settings rt-probe-kernels ZLIB::ZLIB)

add_executable(workloads workloads.c)
target_link_libraries(workloads PRIVATE rt-rig)

add_executable(packed-attention packed_attention.c)
target_link_libraries(packed-attention PRIVATE rt-rig)

rt_add_c_test(cuda.goldens cfdna/goldens runtime.backend=cuda)
rt_add_c_test(cuda.protein_goldens protein/goldens runtime.backend=cuda)
rt_add_c_test(cuda.gradients core/gradients runtime.backend=cuda)
rt_set_tier(quick cuda.goldens)
rt_set_tier(usual SANITIZED full cuda.protein_goldens)
rt_set_tier(full cuda.gradients)
