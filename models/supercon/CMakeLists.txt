file(GLOB sources CONFIGURE_DEPENDS *.c)
rt_add_plugin(supercon SOURCES ${sources})
target_link_libraries(rt-supercon PRIVATE rt-training rt-embeddings)
