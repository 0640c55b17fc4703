cmake_minimum_required(VERSION 3.21)
project(rt VERSION 0.1.0 LANGUAGES C)

option(RT_WERROR "Treat warnings as errors" OFF)
option(RT_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(RT_TESTS "Build the tests" OFF)
option(RT_CUDA "Build the CUDA backend, if its toolkit is there" ON)

include(cmake/settings.cmake)
include(cmake/plugin.cmake)
include(cmake/cuda.cmake)

add_subdirectory(core)
add_subdirectory(plugins/cpu)
if(RT_HAS_CUDA)
  add_subdirectory(plugins/cuda)
endif()
add_subdirectory(models/common)
add_subdirectory(models/cfdna)

install(DIRECTORY conf DESTINATION share/rt)
install(FILES LICENSE README.md DESTINATION share/doc/rt)
install(DIRECTORY docs DESTINATION share/doc/rt)

if(RT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
