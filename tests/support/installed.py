"""Building a plugin against an installed tree."""

import os

from harness import output_of


def compile_plugin(prefix, package, *sources):
    environment = os.environ | {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    flags = output_of("pkg-config", "--cflags", "--libs", package, env=environment).split()
    output_of("cc", "-O2", "-Wall", "-Wextra", "-Werror", "-shared", *sources, *flags, "-o", "a.so")
