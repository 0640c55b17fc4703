# Builds on its own, against an installed rt:
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=/where/rt/is && cmake --build build
#   rt --plugin build/bert.so --model FOLDER embed proteins.fasta
cmake_minimum_required(VERSION 3.21)
project(bert LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
find_package(rt REQUIRED)

add_library(bert MODULE bert.c)
target_link_libraries(bert PRIVATE rt::kit)
set_target_properties(bert PROPERTIES PREFIX "")
