# The tools and libraries of scripts/package. They run on glibc 2.28, and so does what they build.
channels: [conda-forge]
dependencies:
  - sysroot_linux-64 2.28.*
  - gcc_impl_linux-64 12.*
  - gxx_impl_linux-64 12.*
  # Machine code from any CUDA 12 runs on drivers from 525. Newer cards compile the PTX, and that
  # of 12.8 is the latest that their first drivers can read.
  - cuda-version 12.8.*
  - cuda-nvcc-impl
  - cuda-cudart-static
  - libcublas-dev
  - shaderc
  - libvulkan-headers
  - ccache
  - cmake
  - make
  - ninja
  - patch
  - patchelf
  - pkg-config
  - rattler-build >=0.63
  - python 3.12.*
  - pip
  # Bundled
  - bzip2
  - hdf5 1.14.* nompi*
  - jansson
  - libdeflate
  - liblzma-devel
  - libsqlite 3.54.1 h0737f62* # the build that does not link to ICU
  - openblas * pthreads*
  - openssl 3.*
  - yaml
  - zlib
