# It runs before any sanitizer has started, so it is built with none.
add_library(injector MODULE injector/allocations.c injector/trial.c injector/writes.c)
set_target_properties(injector PROPERTIES PREFIX "")
target_compile_options(injector PRIVATE -fno-sanitize=all -fno-builtin)
target_link_options(injector PRIVATE -fno-sanitize=all)
target_include_directories(injector SYSTEM PRIVATE ${jansson_INCLUDE_DIRS})
target_link_libraries(injector PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
