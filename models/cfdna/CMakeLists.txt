file(GLOB sources CONFIGURE_DEPENDS *.c)
rt_add_plugin(cfdna SOURCES ${sources})
target_link_libraries(rt-cfdna PRIVATE rt-training)

foreach(name config.json model.safetensors)
  configure_file(demo/${name} ${PROJECT_BINARY_DIR}/share/rt/cfdna-demo/${name} COPYONLY)
endforeach()
install(DIRECTORY demo/ DESTINATION share/rt/cfdna-demo)
