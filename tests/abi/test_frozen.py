"""Each folder here is a released ABI: its headers, and sources that were written against them.
Nothing in such a folder is ever edited."""

import functools
import shutil
from pathlib import Path

import interface
import numpy as np
import pytest
from safetensors.numpy import save_file

from harness import (
    BOUNDS,
    BUILD,
    GOLDENS,
    ROOT,
    SANITIZED,
    conform,
    golden_error,
    output_of,
    succeed,
)

CURRENT = ROOT / "core/include"
LIBRARY = BUILD / "lib/librt-runtime.so.1"
RELEASES = sorted(Path(__file__).parent.glob("[0-9]*.[0-9]*"))

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
of_headers_alone = pytest.mark.skipif(SANITIZED, reason="it runs none of rt's code")
declared = functools.cache(interface.read)


def build(release, *arguments):
    sanitizers = ["-fsanitize=address,undefined"] if SANITIZED else []
    output_of("cc", "-std=c11", "-O1", *sanitizers, f"-I{release}/include", *arguments, "-lm")


def build_plugin(release, *sources):
    build(release, "-shared", "-fPIC", "-fvisibility=hidden", *sources, "-o", "old.so")
    return ["--plugin", "old.so"]


@of_headers_alone
@each_release
def test_the_headers_have_only_grown(release):
    assert interface.breaks(declared(release / "include"), declared(CURRENT)) == []


@of_headers_alone
def test_the_library_exports_what_the_headers_declare_and_nothing_else():
    symbols = output_of("nm", "--dynamic", "--defined-only", "--just-symbols", LIBRARY)
    assert set(symbols.split()) == declared(CURRENT).linked


@of_headers_alone
def test_each_header_stands_alone_in_c_and_those_for_programs_in_cxx():
    strict = ["-Wall", "-Wextra", "-Werror", "-fsyntax-only", f"-I{CURRENT}"]
    headers = sorted(CURRENT.glob("rt/*.h"))
    output_of("cc", "-std=c11", "-Wpedantic", *strict, "-xc", *headers)
    for_programs = [path for path in headers if '"rt/rt.h"' in path.read_text()]
    output_of("c++", *strict, "-xc++", CURRENT / "rt/rt.h", *for_programs)


@of_headers_alone
@pytest.mark.parametrize(
    ("header", "right", "wrong", "words"),
    [
        ("op.h", "RT_OP_GLU = 35", "RT_OP_GLU = 47", "RT_OP_GLU: it was 35, and is 47"),
        ("status.h", "RT_MESSAGE_SIZE 2048", "RT_MESSAGE_SIZE 4096", "rt_error: its members"),
        ("rt.h", "rt_version(void)", "rt_version(int style)", "rt_version: it was"),
        ("ops.h", "rt_softmax(", "rt_soft_max(", "rt_softmax: it was"),
        ("observer.h", "void *context;", "void *context, *more;", "rt_observer: its members"),
        ("config.h", "} rt_setting;", "double more; } rt_setting;", "cannot grow"),
        ("config.h", "} rt_option;", "bool more; } rt_option;", "more lies in the old padding"),
        ("op.h", "} rt_attributes;", "char more[97]; } rt_attributes;", "its size changed"),
        ("config.h", "} rt_option;", "double more; } rt_option;", "RT_ABI_MINOR did not"),
    ],
)
def test_a_planted_change_is_found(header, right, wrong, words):
    shutil.copytree(RELEASES[0] / "include", "include")
    path = Path("include/rt", header)
    path.write_text(path.read_text().replace(right, wrong, 1))
    found = interface.breaks(declared(RELEASES[0] / "include"), interface.read("include"))
    assert words in "\n".join(found)


@each_release
def test_its_backend_conforms_and_gives_the_golden_logits(release):
    plugin = build_plugin(release, *release.glob("backend/*.c"))
    assert "linear" in conform("old.so", "--ops", "transfers,copy,matmul,gather,linear,sample")
    assert golden_error(GOLDENS[0], *plugin, backend="example") < BOUNDS["f32"]


@each_release
def test_its_model_runs(release):
    plugin = build_plugin(release, release / "model.c")
    chances = np.arange(1, 17, dtype=np.float32).reshape(4, 4)
    save_file({"bigram.weight": np.log(chances)}, "model.safetensors")
    text = succeed(*plugin, "--model", ".", "next", "--after", 2).stdout
    assert np.allclose(np.loadtxt([text]), chances[2] / chances[2].sum())
    assert succeed(*plugin, "models").stdout == succeed("models").stdout
    assert "From other plugins:\n  next " in succeed(*plugin, "--help").stdout


@each_release
def test_its_program_writes_the_reads_that_rt_does(release):
    build(release, release / "program.c", LIBRARY, f"-Wl,-rpath,{LIBRARY.parent}", "-o", "old")
    assert output_of("./old") == succeed("generate", "-n", 10, "--seed", 1).stdout
