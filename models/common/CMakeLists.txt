pkg_check_modules(htslib REQUIRED IMPORTED_TARGET GLOBAL htslib)

# A static library, so that each family takes only the parts that it uses.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(rt-common STATIC ${sources})
target_include_directories(rt-common PUBLIC .)
target_link_libraries(rt-common PUBLIC rt-headers PRIVATE PkgConfig::htslib m)
