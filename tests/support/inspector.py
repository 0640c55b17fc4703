"""Reads a checkpoint through rt/checkpoint.h, by way of tests/core/inspect.c."""

import functools
import subprocess
import tempfile

import numpy as np

from harness import BUILD, ROOT, SANITIZED, output_of

FOLDER = tempfile.TemporaryDirectory()


@functools.cache
def compiled(source):
    """A program that uses the library, from its C file."""
    program = f"{FOLDER.name}/{source.stem}"
    output_of(
        *("cc", "-std=c11", "-Wall", "-Wextra", "-Werror", f"-I{ROOT}/core/include", source),
        *("-o", program, f"-L{BUILD}/lib", "-lrt-runtime", f"-Wl,-rpath,{BUILD}/lib"),
        *(["-fsanitize=address,undefined"] if SANITIZED else []),
    )
    return program


def attempt(path, *keys):
    words = [compiled(ROOT / "tests/core/inspect.c"), path, *keys]
    return subprocess.run(words, capture_output=True, errors="replace", timeout=60, check=False)


def rows(path, *keys):
    done = attempt(path, *keys)
    assert done.returncode == 0, done.stderr
    return [line.split("\t") for line in done.stdout.splitlines()]


def tensors(path):
    """By name, each as an array, or as the reason why it cannot be read."""
    return {
        name: values[1:]
        if values.startswith("!")
        else np.array(values.split(), "f4").reshape([int(extent) for extent in shape.split()])
        for _, name, shape, values in rows(path)
    }


def settings(path, *keys):
    """Those of the keys that have a value."""
    kinds = {"text": str, "integer": int, "number": float}
    return {row[1]: kinds[row[0]](row[2]) for row in rows(path, *keys) if row[0] in kinds}


def check_tensors(path, expected):
    found = tensors(path)
    assert sorted(found) == sorted(expected)
    for name, tensor in expected.items():
        np.testing.assert_array_equal(found[name], np.asarray(tensor, "f4"), name, strict=True)
