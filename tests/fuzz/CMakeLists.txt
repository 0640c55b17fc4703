# fuzz-NAME is targets/NAME.c. With RT_FUZZ it is a fuzzer, and otherwise it replays files.

add_library(rt-fuzz STATIC fuzz.c weights.c $<$<NOT:$<BOOL:${RT_FUZZ}>>:replay.c> $<TARGET_OBJECTS:rt-core>)
target_include_directories(rt-fuzz PUBLIC . ${PROJECT_SOURCE_DIR}/models)
target_link_libraries(rt-fuzz PUBLIC rt-core rt-common)

# The other arguments are sources in models/.
function(rt_add_fuzzer name)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/models/)
  add_executable(fuzz-${name} targets/${name}.c ${ARGN})
  target_link_libraries(fuzz-${name} PRIVATE rt-structures rt-variants rt-common rt-fuzz $<$<BOOL:${RT_FUZZ}>:-fsanitize=fuzzer>)
endfunction()

foreach(name fasta histogram ini json labels npz pdb resume vcf)
  rt_add_fuzzer(${name})
endforeach()
rt_add_fuzzer(choices)
target_link_libraries(fuzz-choices PRIVATE rt-backend-common)
rt_add_fuzzer(formulas supercon/formula.c supercon/elements.c)
rt_add_fuzzer(heatmap protein/heatmap.c protein/alphabet.c protein/layouts.c protein/sizes.c)
rt_add_fuzzer(reads cfdna/condition_table.c cfdna/conditions.c cfdna/draws.c cfdna/qualities.c)
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/models ${PROJECT_SOURCE_DIR}/models/cfdna/report/*.c)
rt_add_fuzzer(report ${sources})
rt_add_fuzzer(rna betarho/sequences.c)
rt_add_fuzzer(tables protein/notation.c)
foreach(name pickle safetensors)
  rt_add_fuzzer(${name})
  target_link_options(fuzz-${name} PRIVATE LINKER:--wrap=mmap,--wrap=munmap,--wrap=madvise)
endforeach()
