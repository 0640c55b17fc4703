"""What the kernels cost, by the harness's counters. None of it is a time."""

import pytest

import training
from gpu import DEMO, launches, machine, traced, values
from harness import succeed

pytestmark = pytest.mark.tier(sanitized="never", reason="slow, and the counts are the same")
HEAD_BYTES = 2 * 64 * 2  # a key and a value in bf16


def decoding(numbers, **settings):
    """The launches after those that make bf16 of the inputs."""
    return launches(f"decode {numbers}", **settings)[3:]


@pytest.mark.parametrize("architecture", [80, 86, 89, 90, 100, 120])
def test_the_embedded_image_has_machine_code_for_each_card_and_ptx_for_newer_ones(architecture):
    no_jit = {"CUDA_DISABLE_PTX_JIT": "1"} if architecture <= 90 else {}
    succeed("logits", backend="cuda", env=machine(architecture=architecture) | no_jit)


@pytest.mark.parametrize(
    ("sequences", "cached", "new", "multiprocessors"),
    [
        (2, 167, 1, 2),
        (1, 85, 1, 132),
        (1, 101, 8, 2),
        (1, 33, 5, 132),
        (3, 40, 3, 2),
        (2, 64, 4, 2),
    ],
)
def test_decode_reads_each_cached_byte_once_in_16_byte_loads(
    sequences, cached, new, multiprocessors
):
    kernel, *rest = decoding(f"{sequences} {cached} {new} 16", multiprocessors=multiprocessors)
    assert [each["kernel"] for each in rest] == ["merge_splits"] * (multiprocessors > 2)
    rows = sequences * 12 * HEAD_BYTES
    (cache,) = [each for each in kernel["allocations"] if each["bytes"] == rows * 168]
    assert cache["read"] == cache["read_in_16"] == rows * cached
    assert (cache["read_again"], cache["written"]) == (0, rows * new)


@pytest.mark.parametrize("new", [1, 4, 8])
def test_an_int8_cache_is_read_once_with_a_step_for_each_head(new):
    (kernel,) = decoding(f"2 101 {new} 8", multiprocessors=2)
    heads = 2 * 12 * 2
    (cache,) = [each for each in kernel["allocations"] if each["bytes"] == heads * 168 * 68]
    assert (cache["read"], cache["read_again"]) == (heads * 101 * 68, 0)
    assert cache["written"] == heads * new * 68


def test_speculation_cuts_the_cache_bytes_read_for_each_base():
    """Two reads of the demo model, whose position takes 512 bytes in each of 4 layers. The
    caches share an allocation with a little other state, and any draft's megabyte."""
    job = ["generate", "--backend", "cuda", "--model", DEMO, "--seed", 1]
    job += ["-n", 2, "--length", 165]

    def bytes_a_base(depth):
        _, events = traced(*job, "--speculate", depth)
        kernels = [each for each in events if each.get("kernel", "").startswith("decode")]
        caches = [
            each
            for kernel in kernels
            for each in kernel["allocations"]
            if 0 <= each["bytes"] - 2 * 168 * 4 * 512 - (depth > 0) * (2**20 + 2**12) < 4096
        ]
        assert sum(each["read_again"] for each in caches) == 0
        return sum(each["read"] for each in caches) / (2 * 165)

    plain, at_3, at_7 = map(bytes_a_base, (0, 3, 7))
    print(f"cache bytes a base: {plain:.0f}, {at_3:.0f} at depth 3, {at_7:.0f} at depth 7")
    assert plain == 4 * 512 * sum(range(168)) / 165
    assert at_7 < at_3 < plain / 2.5


@pytest.mark.parametrize(
    "shape",
    [
        "12 64 168 0",
        *(f"1 {size} 150 {reach}" for size in (16, 24, 32, 64, 96, 128) for reach in (0, 128)),
    ],
)
def test_flash_attention_has_no_bank_conflict(shape):
    flash = launches(f"flash {shape}")[-1]
    assert flash["kernel"].startswith("flash_")
    assert flash["shared_instructions"] > 100
    assert flash["bank_conflicts"] == 0


def test_a_step_of_training_updates_many_weights_in_each_launch():
    job = [*training.job_for("supercon", "--layers", 1), *training.ONE_STEP, "--batch", 2]
    job += ["--data", training.write_table({"MgB2": 39, "Nb3Sn": 18}, "two.csv"), "-o", "out"]
    _, events = traced(*job, "--backend", "cuda")
    kernels = values(events, "kernel")
    weights = len(training.gradients("out"))
    assert 0 < kernels.count("adamw") <= -(-weights // 32)
    # A launch of these ends where the planner puts one's result over another's input.
    assert 0 < kernels.count("accumulate") < weights / 3


def test_flash_attention_s_memory_is_linear_in_the_length():
    short, long = (launches(f"flash 1 16 {length} 0")[-1]["allocations"] for length in (128, 512))
    assert sum(each["bytes"] for each in long) <= 4 * sum(each["bytes"] for each in short)
