"""pip builds the package, which then works with no trace of the sources."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from harness import PLUGINS, ROOT, output_of, succeed

pytestmark = pytest.mark.tier("full")

JOB = ["generate", "-n", 20, "--seed", 1]
SCRIPT = """
import sys
import rt_runtime as rt
from rt_runtime.cfdna_gen import CfDNAGenerator
assert rt.__file__.startswith(sys.prefix), rt.__file__
print(*rt.generate(20, seed=1).sequences)
print(*CfDNAGenerator.from_pretrained(None).generate(20, 165, seed=1))
print(*rt.embed(["MKT"], model=sys.argv[1]).mean.shape)
"""
TYPED = """
import rt_runtime as rt
reveal_type(rt.embed(["MKT"], model="m").mean)
"""
WITHOUT_GPUS = [f"--config-settings=cmake.define.{name}=OFF" for name in ("RT_CUDA", "RT_VULKAN")]


@pytest.mark.parametrize("source", ["git", "folder"])
def test_a_fresh_environment_generates_the_command_line_s_reads(source):
    clone, programs = Path("clone").resolve(), Path("venv/bin").resolve()
    shutil.copytree(ROOT, clone, ignore=shutil.ignore_patterns("build", ".git"))
    author = ["-c", "user.name=rt", "-c", "user.email=rt@example.invalid"]
    for words in (
        ["init", "-q"],
        ["add", "."],
        [*author, "commit", "-qm", "All"],
        ["clean", "-qfdX"],
    ):
        output_of("git", *words, cwd=clone)
    clean = {"env": {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}}
    output_of(sys.executable, "-m", "venv", "venv")
    wanted = [f"git+file://{clone}"] if source == "git" else [".", *WITHOUT_GPUS]
    output_of(programs / "pip", "install", *wanted, cwd=clone, **clean)
    assert output_of("git", "status", "--porcelain", "--ignored", cwd=clone) == ""
    shutil.rmtree(clone)

    model = ROOT / "tests/data/protein-tiny/esm2-hub"
    usual, original, shape = output_of(
        programs / "python", "-c", SCRIPT, model, **clean
    ).splitlines()
    assert usual.split() == succeed(*JOB).stdout.splitlines()[1::4]
    assert (
        original.split(" ")
        == succeed(*JOB, "--length=165", "--allow-short").stdout.splitlines()[1::4]
    )
    assert shape == "1 48"
    assert output_of(programs / "rt", *JOB, **clean) == succeed(*JOB).stdout
    plugins = {
        path.name for path in Path("venv").glob("lib/*/*/rt_runtime/_native/lib/rt/plugins/*")
    }
    built = {path.name for path in (PLUGINS).iterdir()}
    assert plugins >= (built if source == "git" else built - {"cuda.so", "vulkan.so"})
    mypy = [sys.executable, "-m", "mypy", "--strict", "--python-executable", programs / "python"]
    assert "numpy.dtype[numpy.floating[numpy._typing._nbit_base._32Bit]]" in output_of(
        *mypy, "-c", TYPED
    )
