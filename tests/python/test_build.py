"""What pip's build says on a machine that lacks the libraries."""

import os
import subprocess
from pathlib import Path

from harness import ROOT

SOME = ["hdf5", "inih", "jansson", "libcrypto", "libcurl", "minizip", "sqlite3", "zlib"]


def refusal(*libraries):
    """Of a machine that has only these, each at version 1.10.6."""
    for name in libraries:
        Path(f"{name}.pc").write_text(f"Name: {name}\nDescription: none\nVersion: 1.10.6\n")
    environment = os.environ | {"PKG_CONFIG_LIBDIR": os.getcwd(), "PKG_CONFIG_PATH": ""}
    words = ["cmake", "-G", "Ninja", "-S", ROOT, "-B", "out"]
    done = subprocess.run(words, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode != 0
    return done.stderr


def test_every_missing_library_is_named_with_its_package():
    assert "apt-get install libhts-dev libopenblas-dev libyaml-dev\n" in refusal(*SOME)


def test_an_hdf5_that_is_too_old_is_named():
    assert "needs HDF5 1.10.7 or later" in refusal(*SOME, "htslib", "openblas", "yaml-0.1")
