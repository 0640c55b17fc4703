# Makes `output` from `source`, with ptxas's report in NAME.log. The other arguments are nvcc's.
function(rt_run_nvcc output name source depfile)
  if(RT_WERROR)
    list(APPEND ARGN -Werror all-warnings)
  endif()
  cmake_path(GET output FILENAME file)
  add_custom_command(
    OUTPUT ${output} BYPRODUCTS ${name}.log DEPENDS ${source} DEPFILE ${depfile} VERBATIM
    COMMAND sh -c [["$@" 2>"$0" || { grep -v '^ptxas info\|stack frame' "$0" >&2; exit 1; }]] ${name}.log
            ${RT_NVCC} ${ARGN} ${source} -o ${output}
    COMMENT "Building CUDA kernels ${file}")
endfunction()

# rt_add_cuda_image(NAME SOURCE) compiles kernels to NAME.fatbin, with ptxas's report in NAME.log,
# and makes the object library NAME that embeds them.
function(rt_add_cuda_image name source)
  set(image ${CMAKE_CURRENT_BINARY_DIR}/${name}.fatbin)
  set(here ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  # One PTX serves every architecture from Ampere on. The older ones get another, which lacks the
  # largest kernels.
  set(oldest ${RT_CUDA_OLDEST})
  set(code -gencode arch=compute_80,code=[sm_80,sm_86,sm_89,sm_90,compute_80]
           -gencode arch=compute_${oldest},code=sm_${oldest})
  if(RT_SANITIZE)
    # It is for the harness, which runs no machine code.
    set(code -gencode arch=compute_${oldest},code=compute_${oldest})
  endif()
  set(flags -std=c++17 -fatbin --threads 0 -Xptxas -v -Xfatbin -compress-all ${code} -Wno-deprecated-gpu-targets
            -I${PROJECT_SOURCE_DIR}/core/include -I${here}/.. -I${here}/kernels -MD -MF ${image}.d)
  rt_run_nvcc(${image} ${name} ${source} ${image}.d ${flags})
  add_library(${name} OBJECT ${here}/image.c ${image})
  target_compile_definitions(${name} PRIVATE KERNEL_IMAGE="${image}")
  set_source_files_properties(${here}/image.c PROPERTIES OBJECT_DEPENDS ${image})
endfunction()

rt_add_cuda_image(rt-cuda-kernels ${CMAKE_CURRENT_SOURCE_DIR}/kernels/kernels.cu)

# Only NVIDIA's headers are needed here; the libraries are opened at run time.
add_library(rt-cuda-settings INTERFACE)
target_include_directories(rt-cuda-settings INTERFACE .)
target_include_directories(rt-cuda-settings SYSTEM INTERFACE ${RT_CUDA_INCLUDE})
target_compile_definitions(rt-cuda-settings INTERFACE OLDEST_ARCHITECTURE=${RT_CUDA_OLDEST})
target_link_libraries(rt-cuda-settings INTERFACE rt-backend-common ${CMAKE_DL_LIBS})

file(GLOB sources CONFIGURE_DEPENDS *.c cudnn/*.c ops/*.c tuning/*.c)
list(FILTER sources EXCLUDE REGEX "/image\\.c$")
rt_add_plugin(cuda SOURCES ${sources})
target_link_libraries(rt-cuda PRIVATE rt-cuda-settings rt-cuda-kernels ZLIB::ZLIB)
# The plugin opens librt-cutlass.so by its name, from the folder above its own.
set_target_properties(rt-cuda PROPERTIES INSTALL_RPATH "$ORIGIN/.." BUILD_WITH_INSTALL_RPATH ON
                                         INSTALL_RPATH_USE_LINK_PATH ON)
target_link_options(rt-cuda PRIVATE LINKER:--enable-new-dtags)

# The sanitized build is for the harness, which has a stand-in for it.
if(RT_CUTLASS_INCLUDE AND NOT RT_SANITIZE)
  add_subdirectory(fused)
endif()
