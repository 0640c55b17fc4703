file(GLOB sources CONFIGURE_DEPENDS *.c)
rt_add_plugin(protein SOURCES ${sources})
target_link_libraries(rt-protein PRIVATE rt-embeddings rt-common)
