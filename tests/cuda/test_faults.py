"""Faults planted in the real kernels and in a small program, which the harness must catch."""

import signal

import pytest

from gpu import FAULT, launches, machine, plant, run_built
from harness import ROOT, SANITIZED, run

pytestmark = pytest.mark.tier(sanitized="full")


@pytest.mark.parametrize(
    ("header", "right", "wrong", "words"),
    [
        ("tiles.cuh", "sync_block();", "", "a read of shared memory"),
        ("matmul.cuh", "sync_block();\n    }", "}", "a race"),
        ("tiles.cuh", "wait_copies<0>();", "", "before the wait for its copy"),
        ("tiles.cuh", "wait_copies<0>();", "wait_copies<1>();", "before the wait for its copy"),
        ("flash.cuh", "store(relative + i,", "store(relative + i + 4,", "out of bounds"),
    ],
    ids=["no_barrier", "no_second_barrier", "no_wait", "early_wait", "out_of_bounds"],
)
def test_a_fault_in_a_kernel_stops_the_harness(header, right, wrong, words):
    ops = "matmul" if header == "matmul.cuh" else "attention"
    faulty = machine(kernels=plant(header, right, wrong))
    done = run("check-backend", "cuda", "--ops", ops, env=faulty, self_test=False)
    assert done.returncode == FAULT
    assert words in done.stderr


def test_a_wrong_fragment_index_fails_the_op_tests_and_the_self_test_falls_back():
    planted = plant(
        "tiles.cuh",
        "(tiles[t].scores[2 * n], left[t], right[0], right[1])",
        "(tiles[t].scores[2 * n], left[t], right[0], right[2])",
    )
    tests = run("check-backend", "cuda", "--ops", "attention", env=machine(kernels=planted))
    assert tests.returncode == 1
    assert "the kernel flash failed its self-test" in tests.stdout
    assert launches("flash 1 32 20 0", kernels=planted)[-1]["kernel"] == "attend_packed"


@pytest.mark.parametrize(
    ("fault", "ops", "name"),
    [
        (
            ("flash_gradient.cuh", "weights[0], {1, 1});", "weights[0], {1, 2});"),
            "attention_gradient",
            "flash.gradient",
        ),
        (
            ("training.cuh", "? update<4>(own, block)", "? update<2>(own, block)"),
            "training",
            "adamw",
        ),
    ],
    ids=["last_output", "state"],
)
def test_a_trial_compares_every_output_and_every_state(fault, ops, name):
    tests = run("check-backend", "cuda", "--ops", ops, env=machine(kernels=plant(*fault)))
    assert f"the kernel {name} failed its self-test" in tests.stdout


def test_without_its_swizzle_flash_attention_has_bank_conflicts():
    planted = plant("tiles.cuh", "(column ^ swizzle)", "column")
    assert launches("flash 1 32 70 0", kernels=planted)[-1]["bank_conflicts"] > 0


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("read_past_the_end", "a read out of bounds"),
        ("read_before_the_start", "a read out of bounds"),
        ("read_unwritten", "never written"),
        ("read_misaligned", "a misaligned access of 16 bytes"),
        ("write_past_shared_memory", "shared memory out of bounds"),
        ("race_between_blocks", "a race: a write to global memory"),
        ("shuffle_in_half_a_warp", "the warp diverges"),
        ("barrier_in_half_a_block", "the block diverges"),
        ("sync_in_capture", "a synchronous call during capture: cuStreamSynchronize"),
        ("reuse_before_copy", "host memory changed before its copy ran"),
        ("unpinned_copy", "not pinned"),
        ("free_before_use", "is in no allocation"),
        ("too_many_threads", "launched past its limits"),
    ],
)
def test_a_misuse_of_the_device_stops_the_harness(fault, words):
    done = run_built("cuda/probe", fault)
    assert done.returncode == FAULT
    assert words in done.stderr


def test_a_host_read_of_device_memory_is_a_segmentation_fault():
    done = run_built("cuda/probe", "host_read")
    assert "SEGV" in done.stderr if SANITIZED else done.returncode == -signal.SIGSEGV


def test_the_wrappers_twins_give_what_gpu_check_expects_of_a_real_card():
    done = run_built("cuda/probe", "wrappers")
    assert done.stdout == (ROOT / "tests/cuda/wrappers.txt").read_text()
