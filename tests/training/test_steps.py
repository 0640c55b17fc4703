"""A step is the same however it is computed."""

import numpy as np
import pytest

from backends import on_each_backend, options_for
from harness import LEVELS, at_level
from training import ONE_STEP, SIZES, gradients, metrics, saved, train, worst_error

pytestmark = pytest.mark.tier(sanitized="full")

for_each_family = pytest.mark.parametrize("family", SIZES)
NOISY = {"cfdna": [], "supercon": ["--forcing", 0.5]}


@for_each_family
def test_recomputation_and_threads_leave_the_bytes_alone(family):
    job = ["--steps", 3, "--precision", "bf16", *NOISY[family]]
    train(family, "a", *job, "--threads", 1, "--recompute", "no")
    done = train(family, "b", *job, "--threads", 3, "--recompute", "yes")
    assert "with recomputation" in done.stderr
    assert "primitives" not in done.stderr
    assert saved("a", "state.safetensors") == saved("b", "state.safetensors")


@for_each_family
def test_passes_add_up_to_the_batch_with_the_same_noise(family):
    job = [*ONE_STEP, *NOISY[family], *(["--policy-weight", 0.1] if family == "supercon" else [])]
    train(family, "a", *job)
    train(family, "b", *job, "--micro-batch", 3)
    assert worst_error(gradients("b"), gradients("a")) < 1e-4
    assert metrics("b")["loss"] == pytest.approx(metrics("a")["loss"], rel=1e-5)
    train(family, "c", *job, "--dropout", 0)
    assert worst_error(gradients("c"), gradients("a")) > 0.1


@on_each_backend
@for_each_family
def test_a_step_matches_the_processor_s(family, backend):
    """On the processor itself, it is a step in primitives."""
    job = ["--steps", 1, "--layers", 1, "--micro-batch", 4, "--epsilon", 1e-3]
    train(family, "right", *job)
    done = train(
        family,
        "found",
        *job,
        *(["--expand", "all"] if backend == "cpu" else []),
        **options_for(backend),
    )
    assert ("primitives" in done.stderr) == (backend == "cpu")
    assert worst_error(gradients("found"), gradients("right")) < 1e-3
    weights = [np.frombuffer(saved(each)[-4096:], "f4") for each in ("found", "right")]
    assert weights[0] == pytest.approx(weights[1], abs=1e-5)
    assert metrics("found")["loss"] == pytest.approx(metrics("right")["loss"], rel=1e-5)


@pytest.mark.parametrize("level", LEVELS)
def test_bf16_gradients_are_close_at_each_level(level):
    train("supercon", "right", *ONE_STEP)
    train("supercon", "found", *ONE_STEP, "--precision", "bf16", *at_level(level))
    assert 1e-4 < worst_error(gradients("found"), gradients("right")) < 3e-2


@pytest.mark.parametrize(
    ("options", "rates"),
    [
        ("--schedule constant --warm-up 4", [1, 2, 3, 4, 4, 4, 4]),
        ("--warm-up 1 --final-rate 2e-3", [4, 4, 3.866, 3.5, 3, 2.5, 2.134]),
        ("--schedule restarts --period 2", [4, 2, 4, 3.414, 2, 0.586, 4]),
    ],
)
def test_the_rate_follows_its_schedule(options, rates):
    train("cfdna", "a", "--epochs", 7, "--rate", 4e-3, *options.split())
    assert 1000 * np.array(metrics("a")["rate"]) == pytest.approx(rates, abs=1e-3)
