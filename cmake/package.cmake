# What makes the installed tree a kit, and its .deb and tarball. Nothing in it names its own place.

include(CMakePackageConfigHelpers)
install(EXPORT rt NAMESPACE rt:: FILE rtConfig.cmake DESTINATION lib/cmake/rt)
write_basic_package_version_file(rtConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/rtConfigVersion.cmake DESTINATION lib/cmake/rt)

foreach(name rt rt-plugin rt-kit)
  configure_file(cmake/${name}.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION lib/pkgconfig)
endforeach()

install(DIRECTORY conf plugins/example workflows DESTINATION share/rt PATTERN build EXCLUDE)
install(DIRECTORY models/example/ DESTINATION share/rt/example-model PATTERN build EXCLUDE)
install(PROGRAMS scripts/rt-slurm DESTINATION bin)
install(FILES CHANGELOG.md LICENSE NOTICE README.md DESTINATION share/doc/rt)
install(DIRECTORY docs DESTINATION share/doc/rt PATTERN rt.1 EXCLUDE)
install(FILES docs/rt.1 DESTINATION share/man/man1)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_NAME rt-runtime)
set(CPACK_PACKAGE_CONTACT "The rt authors")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Runtime for scientific sequence models")
set(CPACK_PACKAGE_DESCRIPTION "rt runs published checkpoints on CPUs and GPUs.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${PROJECT_BINARY_DIR}/lib)
# These are opened at run time, so the tools cannot see them.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libopenblas0, libcurl4 (>= 7.83) | libcurl3-gnutls (>= 7.83)")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libvulkan1, ca-certificates")
include(CPack)
