"""CPack's .deb and tarball."""

import re
from pathlib import Path

import pytest

from harness import BUILD, output_of, succeed

pytestmark = pytest.mark.tier(sanitized="never", reason="the sanitized build is not for packing")
JOB = ["generate", "-n", 2, "--seed", 1]


def pack(generator):
    output_of("cpack", "--config", BUILD / "CPackConfig.cmake", "-G", generator, "-B", Path.cwd())


def test_the_deb_names_what_it_needs_and_its_program_generates_reads():
    pack("DEB")
    (package,) = Path().glob("rt-runtime_*.deb")
    needs = set(re.findall(r"lib[\w.-]+", output_of("dpkg-deb", "-f", package, "Depends")))
    assert {"libhts3", "libinih1", "libjansson4", "libopenblas0"} <= needs
    output_of("dpkg-deb", "-x", package, "root")
    assert output_of(Path("root/usr/bin/rt").resolve(), *JOB, cwd="/") == succeed(*JOB).stdout


def test_the_tarball_s_program_generates_reads():
    pack("TGZ")
    output_of("tar", "-xf", *Path().glob("*.tar.gz"))
    assert output_of(*Path().glob("rt-runtime-*/bin/rt"), *JOB) == succeed(*JOB).stdout
