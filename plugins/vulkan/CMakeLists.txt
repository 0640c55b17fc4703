# Each shader becomes SPIR-V at build time, as an array in the generated shaders.c.
file(GLOB shaders CONFIGURE_DEPENDS shaders/*.comp)

# Only a recent glslc knows cooperative matrices.
execute_process(COMMAND ${RT_GLSLC} --target-env=vulkan1.3 -o /dev/null
                        ${CMAKE_CURRENT_SOURCE_DIR}/shaders/linear_matrix.comp
                RESULT_VARIABLE refused OUTPUT_QUIET ERROR_QUIET)
if(refused)
  message(STATUS "${RT_GLSLC} is too old for cooperative matrices; building Vulkan without them")
  list(FILTER shaders EXCLUDE REGEX "_matrix\\.comp$")
endif()

foreach(shader ${shaders})
  cmake_path(GET shader STEM name)
  set(words ${CMAKE_CURRENT_BINARY_DIR}/${name}.inc)
  set(version 1.1)
  if(name MATCHES "_matrix$")
    set(version 1.3)
  endif()
  add_custom_command(
    OUTPUT ${words} DEPENDS ${shader} DEPFILE ${words}.d VERBATIM
    COMMAND ${RT_GLSLC} --target-env=vulkan${version} -O $<$<BOOL:${RT_WERROR}>:-Werror> -mfmt=c
            -MD -MF ${words}.d ${shader} -o ${words}
    COMMAND_EXPAND_LISTS COMMENT "Building shader ${name}")
  list(APPEND generated ${words})
  string(APPEND arrays "static const uint32_t ${name}_words[] =\n#include \"${name}.inc\"\n;\n")
  string(APPEND rows "    {\"${name}\", ${name}_words, sizeof ${name}_words},\n")
endforeach()
file(CONFIGURE OUTPUT shaders.c CONTENT
     "#include \"backend.h\"\n${arrays}const shader shaders[] = {\n${rows}    {NULL, NULL, 0}};\n")

file(GLOB sources CONFIGURE_DEPENDS *.c ops/*.c)
rt_add_plugin(vulkan SOURCES ${sources} ${CMAKE_CURRENT_BINARY_DIR}/shaders.c ${generated})
# Only the headers are needed here; the loader is opened at run time.
target_include_directories(rt-vulkan PRIVATE .)
target_include_directories(rt-vulkan SYSTEM PRIVATE ${RT_VULKAN_INCLUDE})
target_link_libraries(rt-vulkan PRIVATE rt-backend-common ZLIB::ZLIB ${CMAKE_DL_LIBS})
