# The shells' completion scripts: as text in the program, and installed where each shell looks.

set(scripts ${PROJECT_SOURCE_DIR}/cli/completion)
set(header "")
foreach(shell bash zsh fish)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${scripts}/rt.${shell})
  file(READ ${scripts}/rt.${shell} digits HEX)
  string(REGEX REPLACE ".." "\\\\x\\0" text ${digits})
  string(APPEND header "static const char ${shell}_script[] = \"${text}\";\n")
endforeach()
file(CONFIGURE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/completion/completion_scripts.h CONTENT "${header}")
target_include_directories(rt-program PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/completion)

install(FILES ${scripts}/rt.bash DESTINATION share/bash-completion/completions RENAME rt)
install(FILES ${scripts}/rt.fish DESTINATION share/fish/vendor_completions.d)
# Debian's zsh looks in the first under /usr, and in the second under /usr/local.
foreach(folder vendor-completions site-functions)
  install(FILES ${scripts}/rt.zsh DESTINATION share/zsh/${folder} RENAME _rt)
endforeach()
