# Sets `launcher`, the words that start one of the build's programs. A bundle brings the libraries
# that rt links to, and a C library for nodes whose own is older.

launcher=(env "RT_PLUGIN_PATH=$PWD/build/lib/rt/plugins")
if [[ -d libraries ]]; then
    search=$PWD/libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    if printf '%s\n' "$(<glibc/VERSION)" "$(getconf GNU_LIBC_VERSION)" | sort -CV; then
        launcher+=("LD_LIBRARY_PATH=$search")
    else
        launcher+=("$PWD"/glibc/ld-*.so.* --library-path "$PWD/glibc:$search")
    fi
fi
