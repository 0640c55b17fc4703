"""Each trainable model on the stand-ins for GPUs: every composite has a kernel, the gradients are
the processor's, and memory is linear in a pass's tokens."""

import itertools
import re

import pytest

import rna
from backends import options_for
from harness import BOUNDS, run, succeed, usually
from training import (
    ONE_STEP,
    bytes_of,
    fragments,
    gradients,
    job_for,
    worst_error,
    write_reads,
    write_table,
)

pytestmark = [
    pytest.mark.tier(sanitized="never", reason="the backends have sanitized tests of their own"),
    pytest.mark.parametrize("backend", ["cuda", "vulkan"]),
]
FAMILIES = ["cfdna", "supercon", "betarho"]
# test_steps.py has the first two in f32.
STEPS = usually(
    [("cfdna", "bf16"), ("supercon", "bf16"), ("betarho", "f32")],
    list(itertools.product(FAMILIES, ["f32", "bf16"])),
)


def job(family, examples, length):
    """One step on examples of up to `length` tokens. The VAE's have their own lengths."""
    if family == "betarho":
        ((letters, coil),) = rna.chains_of(length).values()
        chains = {f"c{i}": (letters[i % 3 :], coil[i % 3 :]) for i in range(examples)}
        data = rna.write_labels(chains)
        words = ["train", "--model", rna.write_model(), "--seed", 1, "--validation", 0]
    elif family == "supercon":
        words = job_for(family, "--layers", 1, "--forcing", 0.5)
        data = write_table({f"Ba({i + 1}/101)K(2/5)Fe2As2": i for i in range(examples)}, "own.csv")
    else:
        words = job_for(family, "--layers", 1, "--width", 32)
        data = write_reads(fragments(examples, length), "own.fastq")
    return [*words, "--data", data, "--batch", examples, *ONE_STEP]


@pytest.mark.parametrize(("family", "precision"), STEPS)
def test_a_step_expands_nothing_and_has_the_processor_s_gradients(family, backend, precision):
    step = job(family, 3, 9)
    succeed(*step, "-o", "right", "--precision", "f32")
    done = succeed(*step, "-o", "found", "--precision", precision, **options_for(backend))
    assert "primitives" not in done.stderr
    bound = 1e-3 if precision == "f32" else BOUNDS["bf16"]
    if (family, precision) == ("betarho", "bf16"):
        # Rounding moves some sums across a ReLU's kink, on the processor too.
        succeed(*step, "-o", "rounded", "--precision", "bf16")
        bound = 1.5 * worst_error(gradients("rounded"), gradients("right"))
    assert worst_error(gradients("found"), gradients("right")) < bound


@pytest.mark.parametrize("family", FAMILIES)
def test_ten_times_the_tokens_take_about_ten_times_the_memory(family, backend):
    large = job(family, 640, 16)

    def needed(micro_batch):
        """A run that does not fit says what the dry run found."""
        passes = ["--micro-batch", micro_batch, "--recompute", "no", "--precision", "bf16"]
        done = run(*large, *passes, "-o", "out", "--memory-limit", "100kB", **options_for(backend))
        return bytes_of(re.search(r"training would take (\S+ .B)", done.stderr)[1])

    weights = needed(1)
    assert 7 < (needed(640) - weights) / (needed(64) - weights) < 13
