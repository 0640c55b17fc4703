context:
  version: "0.2.0"

package:
  name: rt-runtime
  version: ${{ version }}

# A feedstock gives a release's url and sha256 here.
source:
  path: ../../..

build:
  number: 0
  skip: not linux
  # The runtime does not link to Python.
  python:
    version_independent: true
  script:
    file: build.sh
    env:
      RT_CUDA: ${{ "OFF" if cuda_compiler_version == "None" else "ON" }}

requirements:
  build:
    - ${{ compiler("c") }}
    - ${{ stdlib("c") }}
    - cmake
    - ninja
    - pkg-config
    - shaderc
    - if: cuda_compiler_version != "None"
      then:
        - ${{ compiler("cxx") }}
        - ${{ compiler("cuda") }}
  host:
    - python ${{ python_min }}.*
    - pip
    - scikit-build-core >=1.1,<2
    - hdf5
    - htslib >=1.16
    - inih
    - jansson
    - libcurl >=7.83
    - libsqlite
    - libvulkan-headers
    - minizip
    - openblas
    - openssl
    - yaml
    - zlib
    - if: cuda_compiler_version != "None"
      then:
        - cuda-version ${{ cuda_compiler_version }}.*
        - libcublas-dev
  run:
    - python >=${{ python_min }}
    - numpy >=1.24
    - libopenblas # opened at run time, as libcurl is
  # rt opens NVIDIA's libraries only if they are there, so a machine with no GPU is spared them.
  ignore_run_exports:
    from_package:
      - if: cuda_compiler_version != "None"
        then:
          - ${{ compiler("cxx") }}
          - ${{ compiler("cuda") }}
          - libcublas-dev
    by_name: [cuda-version, python_abi]

tests:
  - script:
      - test "$(rt --version)" = "rt ${{ version }}"
      - rt generate -n 2
      - python -c "import rt_runtime; assert len(rt_runtime.generate(2).sequences) == 2"

about:
  summary: A runtime for scientific sequence models
  license: Apache-2.0
  license_file: [LICENSE, NOTICE]
