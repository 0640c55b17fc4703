"""The installed tree works wherever it is moved, for people and for programs."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, ROOT, SANITIZED, succeed

pytestmark = pytest.mark.skipif(SANITIZED, reason="the sanitized build is not for installing")


def output_of(*command):
    return subprocess.run(command, text=True, stdout=subprocess.PIPE, check=True).stdout


@pytest.fixture
def prefix():
    output_of("cmake", "--install", BUILD, "--prefix", Path("first").resolve())
    return Path("first").rename("moved").resolve()


def test_the_moved_program_finds_its_own_plugins_and_demo_model(prefix):
    job = ["generate", "-n", "2", "--seed", "1"]
    assert output_of(prefix / "bin/rt", *job) == succeed(*job).stdout
    assert str(BUILD / "lib") not in output_of(prefix / "bin/rt", "plugins")


def test_the_program_in_the_docs_builds_and_gives_the_command_line_s_reads(prefix):
    source = re.search(r"```c\n(.*?)```", (ROOT / "docs/api.md").read_text(), re.DOTALL)[1]
    Path("reads.c").write_text(source)
    output_of(
        *("cc", "-std=c11", "-Wall", "-Wextra", "-Werror", "reads.c", "-o", "reads"),
        *(f"-I{prefix}/include", f"-L{prefix}/lib", "-lrt-runtime", f"-Wl,-rpath,{prefix}/lib"),
    )
    assert output_of("./reads") == succeed("generate", "-n", 10, "--seed", 1).stdout


def test_each_header_stands_alone(prefix):
    headers = sorted((prefix / "include/rt").iterdir())
    assert prefix / "include/rt/rt.h" in headers
    output_of("cc", "-std=c11", "-Werror", "-fsyntax-only", f"-I{prefix}/include", *headers)


def test_a_plugin_exports_one_symbol_and_does_not_link_to_librt(prefix):
    plugins = list((prefix / "lib/rt/plugins").glob("*.so"))
    assert len(plugins) >= 2
    for plugin in plugins:
        assert output_of("nm", "-Dj", "--defined-only", plugin).split() == ["rt_plugin_query"]
        assert not re.search(r"\brt_", output_of("nm", "-Dj", "--undefined-only", plugin))


def test_the_library_calls_nothing_that_prints_or_exits(prefix):
    forbidden = {"exit", "_exit", "abort", "printf", "puts", "perror", "stdout", "stderr"}
    for library in (prefix / "lib").rglob("*.so"):
        used = output_of("nm", "-Dj", "--undefined-only", library)
        assert not forbidden & set(re.findall(r"^\w+", used, re.MULTILINE))


def test_without_nvcc_only_the_cuda_backend_is_left_out():
    folders = [*os.get_exec_path(), "/usr/local/cuda/bin"]
    with_nvcc = {folder for folder in folders if Path(folder, "nvcc").exists()}
    if with_nvcc & {"/usr/bin", "/bin"}:
        pytest.skip("nvcc cannot be hidden, since it lies beside the C compiler")
    words = ["cmake", "-GNinja", "-S", ROOT, "-B", ".", "-DRT_TESTS=ON"]
    output_of(*words, "-DCMAKE_IGNORE_PATH=" + ";".join(with_nvcc))
    targets = output_of("ninja", "-t", "targets", "all")
    assert "plugins/cpu.so" in targets
    assert "plugins/cuda.so" not in targets
