rt_add_family(cfdna)

foreach(name config.json model.safetensors)
  configure_file(demo/${name} ${PROJECT_BINARY_DIR}/share/rt/cfdna-demo/${name} COPYONLY)
endforeach()
install(DIRECTORY demo/ DESTINATION share/rt/cfdna-demo)

# For bench/host.py and the tests. It is never installed.
rt_add_plugin(idle FOLDER ${PROJECT_BINARY_DIR}/bench SOURCES ${PROJECT_SOURCE_DIR}/tests/plugins/idle.c)
