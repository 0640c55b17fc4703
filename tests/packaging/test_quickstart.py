"""What scripts/quickstart tells a user who has no root."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import ROOT

pytestmark = pytest.mark.tier(sanitized="never", reason="it runs no part of rt")


def quickstart(*programs):
    """On a Debian that has none of the packages, and only these programs."""
    shutil.copytree(ROOT / "scripts", "scripts")
    Path("bin").mkdir()
    for name in ("bash", "cat", "dirname", "id"):
        Path("bin", name).symlink_to(shutil.which(name))
    for name in ("apt-get", "dpkg-query", *programs):
        Path("bin", name).write_text(f'#!/bin/sh\necho "{name} $*" >&2\nexit 1\n')
        Path("bin", name).chmod(0o755)
    # The user may be unable to reach this folder by its path.
    Path().chmod(0o755)
    done = subprocess.run(
        ["/bin/bash", "-c", 'cd() { :; }; source "$0"', "scripts/quickstart"],
        env={"PATH": "bin"},
        user=65534 if os.geteuid() == 0 else None,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert "apt-get update" not in done.stderr
    return done.stderr


def test_missing_programs_are_named_with_ways_to_get_them():
    told = quickstart("cc", "pkg-config", "sudo")
    assert "  apt-get install gcc make " in told
    assert "PATH lacks cmake ninja." in told
    assert "scripts/package tarball" in told


def test_tools_from_elsewhere_are_tried():
    told = quickstart("cc", "cmake", "ninja", "pkg-config")
    assert "cmake --preset release" in told
    assert "CMake says why above" in told
