"""Machines that cannot run the backend, too little memory, and a driver that fails."""

import json
import os
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from gpu import H100, machine, read_trace, run_built, values
from harness import BUILD, PROGRAM, ROOT, TINY, command, refuse, run, succeed, untested
from reports import ONCE

pytestmark = pytest.mark.tier(sanitized="full")

JOB = ["generate", "-n", 2, "--length", 2, "--seed", 1]
WORKSPACE = 32 << 20


def library(name, source):
    Path("lib").mkdir()
    words = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", f"lib/{name}"]
    subprocess.run(words, input=source, text=True, check=True)
    return Path("lib").resolve()


def without_harness(folder=""):
    return os.environ | {"LD_LIBRARY_PATH": str(folder)}


@pytest.mark.parametrize("card", ["h100", "a100", "rtx4090", "t4"])
@pytest.mark.skipif(
    "libcuda.so.1" in subprocess.getoutput("/sbin/ldconfig -p"), reason="there is a real driver"
)
def test_with_no_driver_each_file_gives_the_reason_and_points_to_the_cpu(card):
    job = ["--conf", ROOT / f"conf/{card}.ini", *JOB, "-o", "a.fastq"]
    for words in "this machine has no NVIDIA driver", "--backend cpu":
        refuse(1, words, *job, backend=None, env=without_harness())
    succeed(*job, "--model", TINY, "--backend", "cpu", env=without_harness())


@pytest.mark.parametrize(
    ("environment", "words"),
    [
        (machine(driver=11080), "the NVIDIA driver is too old: it runs CUDA 11.8"),
        (machine(driver=0), "libcuda.so.1 is only a stub"),
        (machine(devices=0), "the NVIDIA driver finds no GPU"),
        (machine(devices=0) | {"CUDA_VISIBLE_DEVICES": ""}, "those in CUDA_VISIBLE_DEVICES"),
        (machine(architecture=61), "sm_61, and this build's kernels need sm_7"),
        (machine(architecture=150) | {"CUDA_DISABLE_PTX_JIT": "1"}, "this build does not know"),
    ],
    ids=range(6),
)
def test_a_machine_that_will_not_do_gets_plain_words(environment, words):
    refuse(1, words, *H100, *JOB, backend=None, env=environment)
    done = succeed(*JOB, backend="cuda,cpu", env=environment)
    assert "chose backend cpu" in done.stderr
    assert words in done.stderr


def test_a_driver_that_lacks_a_function_is_too_old():
    folder = library("libcuda.so.1", "int cuDriverGetVersion(int *v) { *v = 99000; return 0; }")
    refuse(1, "too old: it has no cuInit", *JOB, backend="cuda", env=without_harness(folder))


def test_cublas_may_be_named_and_plain_kernels_need_none():
    wrong = library("wrong.so", "int nothing;") / "wrong.so"
    refuse(1, "has no cublasLtCreate", *JOB, "--set", f"cuda.cublas={wrong}", backend="cuda")
    gone = [*JOB, "--set", "cuda.cublas=/gone.so"]
    refuse(1, "/gone.so: cannot open", *gone, backend="cuda")
    succeed(*gone, "--set", "cuda.kernels=plain", "--model", TINY, backend="cuda")


def test_cublas_is_found_under_cuda_home():
    Path("driver").mkdir()
    Path("driver/libcuda.so.1").symlink_to(BUILD / "tests/cuda/harness/libcuda.so.1")
    Path("lib").symlink_to(BUILD / "tests/cuda/harness")
    loader = re.search(r"/\S*/ld-linux\S*", subprocess.getoutput(f"ldd '{PROGRAM}'"))[0]
    words = [loader, "--inhibit-cache", *command(*H100, *JOB, backend=None)]
    environment = without_harness(Path("driver").resolve()) | {"CUDA_HOME": str(Path.cwd())}
    subprocess.run(words, env=environment, check=True)


def test_a_grid_past_cuda_s_limits_is_an_error():
    done = run_built("cuda/workloads", "flash", 65536, 8, 1, 0)
    assert "too large for the kernel 'flash_16'" in done.stderr


def test_devices_are_listed_and_chosen_by_number():
    listing = json.loads(succeed("plugins", "--json", env=machine(devices=2)).stdout)
    (cuda,) = [plugin for plugin in listing["plugins"] if plugin["name"] == "cuda"]
    assert [device["detail"][:5] for device in cuda["devices"]] == ["sm_90"] * 2
    succeed(*H100, *JOB, "--device", 1, backend=None, env=machine(devices=2))
    refuse(1, "there is no GPU 1; the driver finds 1", *H100, *JOB, "--device", 1, backend=None)


def test_a_product_that_cublas_refuses_runs_on_the_plain_kernel_with_one_warning():
    job = [*H100, *JOB, "--precision", "f32"]
    done = succeed(*job, backend=None, env=machine(refused_depth=160))
    assert done.stderr.count("cuBLASLt has no algorithm") == 1
    assert done.stdout == succeed(*job, "--backend", "cpu").stdout


# A read of 250 bases takes 0.5 MB of cache in f32, and the weights take 1.1 MB.
HUNGRY = [*H100, *JOB, "-n", 16, "--length", 250, "--precision", "f32", "--allow-short"]
HUNGRY += ["--temperature", 9, "--top-p", 1]


@pytest.mark.parametrize(
    "memory", [{"memory": WORKSPACE + 6_000_000}, {"taken": 2_000_000_000 - WORKSPACE - 6_000_000}]
)
def test_too_little_memory_lowers_an_automatic_batch_and_is_otherwise_an_error(memory):
    done = succeed(*HUNGRY, "--batch", "auto", backend=None, env=machine(**memory))
    assert done.stdout == succeed(*HUNGRY, "--backend", "cpu").stdout
    assert ("trying a batch smaller than 16" in done.stderr) == ("taken" in memory)
    failed = run(*HUNGRY, "--batch", 16, backend=None, env=machine(**memory))
    assert failed.returncode == 1
    assert re.search(r"\b8\.\d+ MB", failed.stderr), failed.stderr


def test_weights_that_do_not_fit_are_an_error_with_their_size():
    job = [*H100, *JOB, "--model", "random:cfdna"]
    refuse(1, "MB", *job, backend=None, env=machine(memory=100_000_000))


def test_a_failure_of_any_call_is_one_message_and_leaks_nothing():
    """The harness itself stops the process if the context ends with something not freed."""
    job = [*H100, *untested("cuda"), "bench", *JOB, *ONCE, "--json", "--quiet"]
    succeed(*job, backend=None, env=machine(trace="trace"))
    calls = Counter(values(read_trace(), "call"))
    assert len(calls) > 30
    # These two only precede a free, or ask how much is free.
    del calls["cuStreamSynchronize"], calls["cuMemGetInfo_v2"]
    for name, count in calls.items():
        for place in {1, (count + 1) // 2, count} if name != "cuCtxPushCurrent_v2" else {1, 9}:
            done = run(*job, backend=None, env=machine(fail=name, fail_at=place))
            assert (done.returncode, done.stderr.count("\n")) == (1, 1), (name, place, done.stderr)


def test_a_failure_of_any_call_in_a_trial_ends_the_run_or_costs_only_that_kernel():
    job = [*H100, *JOB, "--speculate", 0]
    expected = succeed(*job, backend=None, env=machine(trace="trace")).stdout
    calls = Counter(values(read_trace(), "call"))
    assert {"cuEventQuery", "cuMemsetD8Async", "rt_fused_library"} <= set(calls)
    del calls["cuMemGetInfo_v2"], calls["cuCtxPushCurrent_v2"]
    outcomes = set()
    for name, count in calls.items():
        done = run(*job, backend=None, env=machine(fail=name, fail_at=(count + 2) // 3))
        assert done.returncode in (0, 1), (name, done.stderr)
        assert done.stdout == ("" if done.returncode else expected)
        outcomes.add((done.returncode, done.stderr.count("\n")))
    assert {(0, 1), (1, 1)} <= outcomes <= {(0, 0), (0, 1), (1, 1)}
