pkg_check_modules(yaml REQUIRED IMPORTED_TARGET yaml-0.1)
rt_add_family(genolewm rt-carbon-parts PkgConfig::yaml)
install(PROGRAMS ${PROJECT_SOURCE_DIR}/scripts/convert_calibration.py DESTINATION share/rt)
