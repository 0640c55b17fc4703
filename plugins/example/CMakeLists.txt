# Builds on its own, against an installed rt:
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=/where/rt/is && cmake --build build
#   rt check-backend build/example.so
cmake_minimum_required(VERSION 3.21)
project(example LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
find_package(rt REQUIRED)

add_library(example MODULE backend.c primitives.c)
target_link_libraries(example PRIVATE rt::plugin)
set_target_properties(example PROPERTIES PREFIX "")
