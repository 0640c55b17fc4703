# The shim, under the loader's name. It is never installed.
find_file(RT_VULKAN_LOADER libvulkan.so.1 REQUIRED PATHS /usr/lib /usr/lib64
          PATH_SUFFIXES ${CMAKE_LIBRARY_ARCHITECTURE})
add_library(rt-vulkan-shim SHARED shim.c)
target_include_directories(rt-vulkan-shim PRIVATE ${PROJECT_SOURCE_DIR}/plugins/vulkan)
target_include_directories(rt-vulkan-shim SYSTEM PRIVATE ${RT_VULKAN_INCLUDE})
target_compile_definitions(rt-vulkan-shim PRIVATE REAL_LOADER="${RT_VULKAN_LOADER}")
target_link_libraries(rt-vulkan-shim PRIVATE rt-headers ${CMAKE_DL_LIBS})
set_target_properties(rt-vulkan-shim PROPERTIES OUTPUT_NAME vulkan SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY shim)

add_executable(test-vulkan-memory_types memory_types.c ${PROJECT_SOURCE_DIR}/plugins/vulkan/memory_types.c)
target_include_directories(test-vulkan-memory_types PRIVATE ${PROJECT_SOURCE_DIR}/plugins/vulkan)
target_include_directories(test-vulkan-memory_types SYSTEM PRIVATE ${RT_VULKAN_INCLUDE})
target_link_libraries(test-vulkan-memory_types PRIVATE rt-backend-common PkgConfig::cmocka)
add_test(NAME vulkan.memory_types COMMAND test-vulkan-memory_types)
rt_set_tier(quick vulkan.memory_types)
