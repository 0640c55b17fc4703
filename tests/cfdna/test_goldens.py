"""rt gives the original program's numbers."""

import numpy as np
import pytest

from harness import (
    BOUNDS,
    BUILD,
    GOLDENS,
    LEVELS,
    TINY,
    at_level,
    conditions,
    golden_error,
    logits,
    reads,
    succeed,
)

pytestmark = pytest.mark.tier("quick")

COMPOSITES = ["linear", "norm", "cached_attention", "sample"]


def greedy_read(case, *arguments):
    return reads(
        *("--model", TINY, "-n", 1, "--temperature", 0, "--precision", "f32"),
        *conditions(**case),
        *arguments,
    )


@pytest.mark.parametrize("precision", BOUNDS)
@pytest.mark.parametrize("level", LEVELS)
def test_logits_are_within_the_bound_at_every_level(level, precision):
    for case in GOLDENS:
        assert golden_error(case, *at_level(level), "--precision", precision) < BOUNDS[precision]


@pytest.mark.parametrize("level", LEVELS)
def test_greedy_reads_are_the_original_ones_at_every_level(level):
    for case in GOLDENS:
        assert greedy_read(case, *at_level(level)) == [case["greedy"]]


@pytest.mark.parametrize("precision", BOUNDS)
@pytest.mark.parametrize("expand", ["all", *COMPOSITES[:3]])
def test_decompositions_give_the_same_logits(expand, precision):
    for case in GOLDENS:
        assert golden_error(case, "--expand", expand, "--precision", precision) < BOUNDS[precision]


def test_a_backend_of_primitives_alone_gives_the_same_reads():
    plain = ["--plugin-path", BUILD / "tests/odd", "--backend", "plain"]
    start = GOLDENS[0] | {key: GOLDENS[0][key][:16] for key in ("tokens", "logits")}
    assert golden_error(start, *plain) < BOUNDS["f32"]
    assert greedy_read(GOLDENS[1], *plain) == [GOLDENS[1]["greedy"]]


def test_sampled_reads_are_the_same_when_expanded_and_only_then_is_that_reported():
    job = ["generate", "--model", TINY, "-n", 21, "--batch", 20, "--length", "normal:12,3"]
    job += ["--seed", 5, "--precision", "f32", "--allow-short"]
    tuned, expanded = succeed(*job), succeed(*job, "--expand", "all")
    assert expanded.stdout == tuned.stdout
    assert tuned.stderr == ""
    assert all(f"runs '{name}' as primitives" in expanded.stderr for name in COMPOSITES)


def test_logits_default_to_f32_with_all_its_digits():
    text = succeed("logits", "--model", TINY).stdout
    assert text == succeed("logits", "--model", TINY, "--precision", "f32").stdout
    assert text != succeed("logits", "--model", TINY, "--precision", "bf16").stdout
    assert all(word == f"{np.float32(word):.9g}" for word in text.split())


@pytest.mark.parametrize(
    ("length", "gc", "ff", "prompt"),
    [
        (165, 0.42, 0.10, [18, 35, 52, 4]),
        (10, 0.29, 0.019, [7, 28, 47, 4]),
        (59, 0.31, 0.02, [7, 30, 48, 4]),
        (60, 0.41, 0.40, [8, 34, 63, 4]),
        (252, 0.43, None, [26, 36, 4]),
        (240, 0.59, 1, [26, 43, 63, 4]),
        (239, 0, 0.25, [25, 27, 59, 4]),
        (165, 1, 0, [18, 46, 47, 4]),
        (165, None, 0.10, [18, 52, 4]),
    ],
)
def test_conditions_fall_in_the_bins_that_the_weights_were_trained_on(length, gc, ff, prompt):
    given = ["--model", TINY, *conditions(length, gc, ff)]
    own = np.loadtxt(succeed("logits", *given).stdout.splitlines())
    assert np.array_equal(own, logits(prompt, *given))
