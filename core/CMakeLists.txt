pkg_check_modules(inih REQUIRED IMPORTED_TARGET inih)
pkg_check_modules(jansson REQUIRED IMPORTED_TARGET GLOBAL jansson)
pkg_check_modules(crypto REQUIRED IMPORTED_TARGET GLOBAL libcrypto)
pkg_check_modules(htslib REQUIRED IMPORTED_TARGET GLOBAL htslib)
# Only its header: the library is opened when a run first needs the network.
pkg_check_modules(curl REQUIRED libcurl)

include(CheckSymbolExists)
set(CMAKE_REQUIRED_LIBRARIES PkgConfig::inih)
check_symbol_exists(ini_max_line ini.h HAVE_INI_MAX_LINE)

add_library(rt-headers INTERFACE)
target_include_directories(rt-headers INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                                $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/shared>
                                                $<INSTALL_INTERFACE:include>)

# What a plugin builds with, in this tree or outside it.
add_library(rt-plugin INTERFACE)
target_link_libraries(rt-plugin INTERFACE rt-headers m)
target_compile_options(rt-plugin INTERFACE -fvisibility=hidden)
target_compile_features(rt-plugin INTERFACE c_std_11)

# The tests link these objects too, to reach what librt hides.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
add_library(rt-core OBJECT ${sources})
target_include_directories(rt-core PUBLIC src)
target_include_directories(rt-core SYSTEM PRIVATE ${curl_INCLUDE_DIRS})
target_compile_definitions(rt-core PRIVATE RT_BUILDING_LIBRARY RT_VERSION="${PROJECT_VERSION}"
                                           $<$<BOOL:${HAVE_INI_MAX_LINE}>:HAVE_INI_MAX_LINE>)
target_link_libraries(rt-core PUBLIC rt-headers PkgConfig::inih PkgConfig::jansson PkgConfig::crypto
                                     PkgConfig::htslib Threads::Threads ${CMAKE_DL_LIBS} m)

# The C library has a librt.so.1 of its own, and -lrt means that one. Hence the longer file name.
add_library(librt SHARED)
target_link_libraries(librt PRIVATE rt-core PUBLIC rt-headers)
set_target_properties(librt PROPERTIES OUTPUT_NAME rt-runtime VERSION ${PROJECT_VERSION} SOVERSION 1
                                       LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS cli/*.c)
# The commit is looked up at every build. A new one recompiles a line, and relinks only the program.
set(RT_COMMIT "" CACHE STRING "The commit that reports name, for a tree that is not from git")
set(commit ${CMAKE_CURRENT_BINARY_DIR}/commit.c)
add_custom_target(rt-commit BYPRODUCTS ${commit} VERBATIM
  COMMAND ${CMAKE_COMMAND} -DTREE=${PROJECT_SOURCE_DIR} -DCOMMIT=${RT_COMMIT} -DOUTPUT=${commit}
          -P ${PROJECT_SOURCE_DIR}/cmake/commit.cmake)
add_executable(rt-program ${sources} ${commit})
add_dependencies(rt-program rt-commit)
target_include_directories(rt-program PRIVATE cli)
target_link_libraries(rt-program PRIVATE librt PkgConfig::jansson m)
set_target_properties(rt-program PROPERTIES OUTPUT_NAME rt INSTALL_RPATH $ORIGIN/../lib
                                            RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
include(${PROJECT_SOURCE_DIR}/cmake/completion.cmake)

set_target_properties(rt-headers PROPERTIES EXPORT_NAME headers)
set_target_properties(rt-plugin PROPERTIES EXPORT_NAME plugin)
set_target_properties(librt PROPERTIES EXPORT_NAME rt)
set_target_properties(rt-program PROPERTIES EXPORT_NAME program)
install(TARGETS rt-headers rt-plugin librt rt-program EXPORT rt LIBRARY DESTINATION lib RUNTIME DESTINATION bin)
install(DIRECTORY include/rt DESTINATION include)

# The library finds the table of devices by the same path in the build as when it is installed.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/rt)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/conf ${PROJECT_BINARY_DIR}/share/rt/conf SYMBOLIC)
