"""The installed tree works wherever it is moved, for people and for programs."""

import os
import re
from pathlib import Path

import pytest

from harness import BUILD, ROOT, output_of, succeed


def test_the_moved_program_finds_its_own_plugins_and_demo_model(prefix):
    job = ["generate", "-n", "2", "--seed", "1"]
    assert output_of(prefix / "bin/rt", *job) == succeed(*job).stdout
    assert str(BUILD / "lib") not in output_of(prefix / "bin/rt", "plugins")


def test_the_program_in_the_docs_builds_and_gives_the_command_line_s_reads(prefix):
    source = re.search(r"```c\n(.*?)```", (ROOT / "docs/api.md").read_text(), re.DOTALL)[1]
    Path("reads.c").write_text(source)
    output_of(
        *("cc", "-std=c11", "-Wall", "-Wextra", "-Werror", "reads.c", "-o", "reads"),
        *output_of("pkg-config", "--cflags", "--libs", prefix / "lib/pkgconfig/rt.pc").split(),
        f"-Wl,-rpath,{prefix}/lib",
    )
    assert output_of("./reads") == succeed("generate", "-n", 10, "--seed", 1).stdout

    lines = [
        "cmake_minimum_required(VERSION 3.21)",
        "project(reads C)",
        "find_package(rt 0.1 REQUIRED)",
    ]
    lines += ["add_executable(reads reads.c)", "target_link_libraries(reads rt::rt)"]
    Path("CMakeLists.txt").write_text("\n".join(lines))
    output_of("cmake", "-B", "out", f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", "out")
    assert output_of("out/reads") == output_of("./reads")


def test_the_manual_is_installed(prefix):
    assert (prefix / "share/man/man1/rt.1").read_text() == (ROOT / "docs/rt.1").read_text()
    assert (prefix / "share/doc/rt/docs/cli.md").exists()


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
        # It carries the C++ run-time library, for whose streams and terminate() these are.
        carried = {"abort", "stdout", "stderr"} if library.name == "librt-cutlass.so" else set()
        assert not (forbidden - carried) & set(re.findall(r"^\w+", used, re.MULTILINE))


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
