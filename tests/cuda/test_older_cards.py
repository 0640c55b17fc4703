"""Cards before Ampere, such as the T4."""

from pathlib import Path

import numpy as np
import pytest

from gpu import DEMO, FAULT, decoding_kernels, machine, plant, run_built, traced, values
from harness import BOUNDS, ROOT, conform, relative_error, run, succeed
from proteins import changed_model, numbers_of, random_protein, write

T4 = {"architecture": 75}
JOB = ["generate", "--model", DEMO, "-n", 2, "--length", 7, "--seed", 1, "--speculate", 0]


@pytest.mark.parametrize(
    ("arguments", "kernel"),
    [
        ([], "decode_bf16_32_1"),
        (["--conf", ROOT / "conf/mixed.ini"], "decode_bf16_32_1"),
        (["--conf", ROOT / "conf/t4.ini"], "decode_bf16_32_1"),
        (["--precision", "f32"], "decode_f32_32_1"),
        (["--precision", "int8"], "decode_int8_32_1"),
    ],
    ids=["default", "mixed", "t4", "f32", "int8"],
)
def test_generation_gives_ampere_s_reads_in_each_precision_with_no_plain_product(arguments, kernel):
    done, events = traced(*JOB, *arguments, self_test=True, **T4)
    newer, _ = traced(*JOB, *arguments, "--set", "cuda.without=decode.mma", architecture=80)
    assert done.stdout == newer.stdout
    assert "warning" not in done.stderr
    assert kernel in decoding_kernels(events)
    assert "matmul" not in decoding_kernels(events)


def test_an_encoder_whose_products_take_several_panels_gives_the_cpu_s_embeddings():
    """With one multiprocessor, a panel holds 43 rows of 6,000 numbers, or 5,376 of 48."""

    def widened(tensors):
        random = np.random.default_rng(1)
        for name, each in tensors.items():
            if 40 in each.shape:
                shape = [6000 if extent == 40 else extent for extent in each.shape]
                tensors[name] = np.float32(random.normal(0, 0.1, shape))
        return tensors

    job = ["embed", "--model", changed_model(widened, intermediate_size=6000)]
    job += [write({"a": random_protein(46)}), "--include", "per_tok"]
    done, events = traced(*job, multiprocessors=1, **T4)
    expected = numbers_of(succeed(*job, "--precision", "f32").stdout, skip=2)
    assert relative_error(numbers_of(done.stdout, skip=2), expected) < BOUNDS["bf16"]
    launched = values(events, "graph")[-1]
    # There are 64 rows. Each layer has two products of one panel, one of three and one of four.
    assert launched.count("cublasLtMatmul.0") == 2 * (2 + 3 + 4)
    assert launched.count("flash_f32_32") >= 2


def flash(size, **settings):
    done = run_built("cuda/workloads", "flash", 1, size, 20, 0, **settings)
    return done, Path("trace").read_text()


def test_a_candidate_that_needs_more_shared_memory_than_the_card_has_gives_way():
    """Heads of 64 take 48 kB, and heads of 128 take 80."""
    for size, fits in (64, True), (128, False):
        done, trace = flash(size, shared_bytes=64 << 10)
        assert (done.returncode, f"flash_{size}" in trace) == (0, fits)


def test_a_kernel_that_needs_ampere_and_does_not_say_so_stops_the_harness():
    right = "AMPERE_KERNEL(decode_mma_bf16_"
    planted = plant("decode_mma.cuh", right, right.removeprefix("AMPERE_"))
    done = run(*JOB, backend="cuda", env=machine(kernels=planted, **T4))
    assert done.returncode == FAULT
    assert "needs Ampere, and this is sm_75" in done.stderr


def test_the_probe_of_ampere_s_instructions_says_that_it_is_skipped():
    assert run_built("cuda/probe", "wrappers", **T4).returncode == 77


@pytest.mark.tier("full")
def test_every_op_passes():
    assert conform("cuda", env=machine(**T4)) == []
