# The two libraries that rt needs and conda-forge lacks, so that the channel which scripts/package
# makes is complete. On Bioconda, rt would use that channel's htslib, and only inih would be new.
recipe:
  name: rt-libraries

outputs:
  - package: { name: inih, version: "55" }
    source:
      path: ${{ env.get("RT_SOURCES") }}/inih
      use_gitignore: false
    build:
      script: $RECIPE_DIR/../../build-library inih $PREFIX
    requirements:
      build:
        - ${{ compiler("c") }}
        - ${{ stdlib("c") }}
      run_exports:
        - ${{ pin_subpackage("inih", upper_bound="x") }}
    about:
      homepage: https://github.com/benhoyt/inih
      summary: A parser of INI files
      license: BSD-3-Clause
      license_file: LICENSE.txt

  - package: { name: htslib, version: "1.16" }
    source:
      path: ${{ env.get("RT_SOURCES") }}/htslib
      use_gitignore: false
    build:
      script: $RECIPE_DIR/../../build-library htslib $PREFIX
    requirements:
      build:
        - ${{ compiler("c") }}
        - ${{ stdlib("c") }}
        - make
      host: [bzip2, libdeflate, liblzma-devel, zlib]
      run_exports:
        - ${{ pin_subpackage("htslib", upper_bound="x") }}
    about:
      homepage: https://www.htslib.org
      summary: A library for sequencing data's formats, built for local files only
      license: MIT AND BSD-3-Clause
      license_file: [LICENSE, htscodecs/LICENSE.md]
