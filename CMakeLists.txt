cmake_minimum_required(VERSION 3.21)
project(rt VERSION 0.1.0 LANGUAGES C)

option(RT_WERROR "Treat warnings as errors" OFF)
option(RT_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(RT_TESTS "Build the tests" OFF)

include(cmake/settings.cmake)
include(cmake/plugin.cmake)

add_subdirectory(core)
add_subdirectory(plugins/cpu)
add_subdirectory(models/common)
add_subdirectory(models/cfdna)

install(DIRECTORY conf DESTINATION share/rt)
install(FILES LICENSE README.md DESTINATION share/doc/rt)
install(DIRECTORY docs DESTINATION share/doc/rt)

if(RT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
