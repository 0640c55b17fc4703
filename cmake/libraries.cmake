# Names every system library that is missing at once, with Debian's package for each.

function(rt_check_libraries)
  find_package(PkgConfig QUIET)
  if(NOT PKG_CONFIG_FOUND)
    set(names pkg-config)
    set(packages pkgconf)
  endif()
  foreach(library ${ARGN})
    string(REGEX MATCH "(.*)=(.*)" library ${library})
    set(package ${CMAKE_MATCH_2})
    string(REPLACE "|" ";" modules ${CMAKE_MATCH_1})
    if(PKG_CONFIG_FOUND)
      pkg_search_module(has_${package} QUIET ${modules})
    endif()
    if(NOT has_${package}_FOUND)
      list(GET modules -1 name)
      list(APPEND names ${name})
      list(APPEND packages ${package})
    endif()
  endforeach()
  if(names)
    list(JOIN names ", " names)
    list(JOIN packages " " packages)
    message(FATAL_ERROR "rt needs the development files of: ${names}. If they are in a place of "
                        "their own, set PKG_CONFIG_PATH. On Debian or Ubuntu:\n"
                        "  sudo apt-get install ${packages}\n")
  endif()
endfunction()

# conda-forge's HDF5 1.14 has no file for pkg-config, so this writes one.
function(rt_describe_hdf5)
  find_path(RT_HDF5_INCLUDE H5public.h NO_CMAKE_SYSTEM_PATH)
  find_library(RT_HDF5_LIBRARY hdf5 NO_CMAKE_SYSTEM_PATH)
  if(RT_HDF5_INCLUDE AND RT_HDF5_LIBRARY)
    file(STRINGS ${RT_HDF5_INCLUDE}/H5public.h line REGEX "define H5_VERS_INFO")
    string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${line}")
    cmake_path(GET RT_HDF5_LIBRARY PARENT_PATH folder)
    file(WRITE ${PROJECT_BINARY_DIR}/pkgconfig/hdf5.pc "Name: hdf5\nDescription: hdf5\nVersion: ${version}\n"
                                                       "Cflags: -I${RT_HDF5_INCLUDE}\nLibs: -L${folder} -lhdf5\n")
    set(ENV{PKG_CONFIG_PATH} "$ENV{PKG_CONFIG_PATH}:${PROJECT_BINARY_DIR}/pkgconfig")
  endif()
endfunction()

rt_describe_hdf5()
rt_check_libraries(hdf5-serial|hdf5=libhdf5-dev htslib=libhts-dev inih=libinih-dev
                   jansson=libjansson-dev libcrypto=libssl-dev libcurl=libcurl4-gnutls-dev
                   minizip=libminizip-dev openblas=libopenblas-dev sqlite3=libsqlite3-dev
                   yaml-0.1=libyaml-dev zlib=zlib1g-dev)

# H5Pset_file_locking came with 1.10.7 and 1.12.1.
if(has_libhdf5-dev_VERSION VERSION_LESS 1.10.7 OR has_libhdf5-dev_VERSION VERSION_EQUAL 1.12.0)
  message(FATAL_ERROR "rt needs HDF5 1.10.7 or later, but not 1.12.0, and this is "
                      "${has_libhdf5-dev_VERSION}. If a newer one is in a place of its own, set "
                      "PKG_CONFIG_PATH, and configure in an empty folder.\n")
endif()

if(has_libcurl4-gnutls-dev_VERSION VERSION_LESS 7.83)
  message(FATAL_ERROR "rt needs libcurl 7.83 or later, and this is ${has_libcurl4-gnutls-dev_VERSION}. "
                      "If a newer one is in a place of its own, set PKG_CONFIG_PATH, and configure in "
                      "an empty folder.\n")
endif()
