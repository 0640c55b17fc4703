file(GLOB sources CONFIGURE_DEPENDS *.c)
rt_add_plugin(carbon SOURCES ${sources})
target_link_libraries(rt-carbon PRIVATE rt-variants rt-common PkgConfig::jansson)
