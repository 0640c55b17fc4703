# Only its header is needed here; the library is opened at run time.
pkg_check_modules(openblas REQUIRED openblas)

add_library(rt-cpu-settings INTERFACE)
target_include_directories(rt-cpu-settings INTERFACE .)
target_include_directories(rt-cpu-settings SYSTEM INTERFACE ${openblas_INCLUDE_DIRS})
target_link_libraries(rt-cpu-settings INTERFACE rt-headers Threads::Threads ${CMAKE_DL_LIBS})

# rt_add_cpu_level(TARGET MACRO FLAGS...) compiles the kernels for one instruction-set level.
function(rt_add_cpu_level target macro)
  file(GLOB sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/kernels/*.c)
  if(macro STREQUAL CPU_AMX)
    # It takes the other kernels from AVX-512.
    list(FILTER sources INCLUDE REGEX
         "/(attention(_tiles|_matrices)?|level|linear|matrix_tile|(re)?pack|pair_update|peak)\\.c$")
  else()
    list(FILTER sources EXCLUDE REGEX "/(attention_matrices|matrix_tile)\\.c$")
  endif()
  add_library(${target} OBJECT ${sources})
  target_compile_definitions(${target} PRIVATE ${macro})
  target_compile_options(${target} PRIVATE ${ARGN})
  target_link_libraries(${target} PRIVATE rt-cpu-settings)
endfunction()

file(GLOB sources CONFIGURE_DEPENDS *.c primitives/*.c)
list(FILTER sources EXCLUDE REGEX "/isa\\.c$")
add_library(rt-cpu-common OBJECT ${sources})
target_link_libraries(rt-cpu-common PUBLIC rt-cpu-settings)

rt_add_plugin(cpu SOURCES isa.c)
rt_add_cpu_level(rt-cpu-portable CPU_PORTABLE)
target_link_libraries(rt-cpu PRIVATE rt-cpu-common rt-cpu-portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  rt_add_cpu_level(rt-cpu-avx2 CPU_AVX2 -mavx2 -mfma -mprfchw)
  set(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512bf16 -mavx512vnni -mfma -mprfchw)
  if(RT_SANITIZE)
    # The checks treble the time to compile, for nothing where the processor cannot run the level.
    file(READ /proc/cpuinfo processor)
    if(NOT processor MATCHES avx512_bf16)
      list(APPEND avx512 -fno-sanitize=all)
    endif()
  endif()
  rt_add_cpu_level(rt-cpu-avx512 CPU_AVX512 ${avx512})
  target_link_libraries(rt-cpu PRIVATE rt-cpu-avx2 rt-cpu-avx512)
  # It takes GCC 11 and binutils 2.36.
  include(CheckCSourceCompiles)
  set(CMAKE_REQUIRED_FLAGS -mamx-tile)
  check_c_source_compiles("#include <immintrin.h>\nint main(void) { _tile_release(); }" RT_HAS_AMX)
  if(RT_HAS_AMX)
    rt_add_cpu_level(rt-cpu-amx CPU_AMX ${avx512} -mamx-tile -mamx-bf16 -mamx-int8)
    target_link_libraries(rt-cpu PRIVATE rt-cpu-amx)
    target_compile_definitions(rt-cpu PRIVATE CPU_BUILDS_AMX)
  endif()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # GCC's first scheduling pass hoists a tile's loads until its sums spill.
  rt_add_cpu_level(rt-cpu-neon CPU_NEON -march=armv8.2-a+dotprod
                   $<$<C_COMPILER_ID:GNU>:-fno-schedule-insns>)
  target_link_libraries(rt-cpu PRIVATE rt-cpu-neon)
endif()
