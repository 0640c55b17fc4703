pkg_search_module(hdf5 REQUIRED IMPORTED_TARGET GLOBAL hdf5-serial hdf5)
pkg_check_modules(minizip REQUIRED IMPORTED_TARGET GLOBAL minizip)
pkg_check_modules(sqlite REQUIRED IMPORTED_TARGET GLOBAL sqlite3)

# The tests link these objects beside the core's, in place of host.c.
file(GLOB sources CONFIGURE_DEPENDS */*.c)
add_library(rt-kit-objects OBJECT ${sources})
set_target_properties(rt-kit-objects PROPERTIES C_VISIBILITY_PRESET default)
target_compile_options(rt-kit-objects PRIVATE -fno-semantic-interposition)
target_include_directories(rt-kit-objects PUBLIC . include)
target_link_libraries(rt-kit-objects PUBLIC rt-headers PkgConfig::jansson PkgConfig::htslib PkgConfig::crypto
  PkgConfig::hdf5 PkgConfig::minizip PkgConfig::sqlite ZLIB::ZLIB Threads::Threads m)

add_library(rt-kit SHARED host.c)
target_include_directories(rt-kit PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>
                                         $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(rt-kit PRIVATE rt-kit-objects INTERFACE rt-plugin)
target_link_options(rt-kit PRIVATE LINKER:-Bsymbolic)
set_target_properties(rt-kit PROPERTIES EXPORT_NAME kit VERSION ${PROJECT_VERSION} SOVERSION 1
                                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
install(TARGETS rt-kit EXPORT rt LIBRARY DESTINATION lib)
install(DIRECTORY include/rt DESTINATION include)

# rt_add_family(NAME LIBRARIES...) builds a plugin from every source in the folder. All but plugin.c
# are also the static library rt-NAME-parts, for other families and for tests.
function(rt_add_family name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
  list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/plugin.c)
  add_library(rt-${name}-parts STATIC ${sources})
  target_include_directories(rt-${name}-parts PUBLIC .. ../kit ../kit/include)
  target_link_libraries(rt-${name}-parts PUBLIC rt-headers PkgConfig::jansson ${ARGN})
  rt_add_plugin(${name} SOURCES plugin.c)
  target_link_libraries(rt-${name} PRIVATE rt-${name}-parts rt-kit)
  set_target_properties(rt-${name} PROPERTIES INSTALL_RPATH $ORIGIN/../..)
endfunction()
