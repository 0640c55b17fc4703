import shutil
from pathlib import Path

import pytest

from harness import BUILD, SANITIZED, output_of


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """An installed tree that has since been moved."""
    if SANITIZED:
        pytest.skip("the sanitized build is not for installing")
    folder = tmp_path_factory.mktemp("installed")
    output_of("cmake", "--install", BUILD, "--prefix", folder / "first")
    return Path(shutil.move(folder / "first", folder / "moved"))
