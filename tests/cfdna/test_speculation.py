"""Guessing ahead changes how many passes a read takes, and nothing else."""

import pytest

from harness import LEVELS, ROOT, SANITIZED, TINY, at_level, refuse, succeed, usually
from models import write_constant_model
from reports import BRIEF, report_of

pytestmark = pytest.mark.tier(sanitized="full")

PRECISIONS = ["f32", "bf16", "int8", "int4"]
DEPTHS = [*range(16), "auto"]


def outputs(job, ways):
    return {
        succeed(*job, "--speculate", depth, "--batch", batch, "--threads", threads).stdout
        for depth, batch, threads in ways
    }


def report(*arguments):
    found = report_of("generate", *arguments)
    return found | found["measurements"]


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("level", usually(["neon", "avx2", "avx512", "amx"], LEVELS))
def test_bytes_are_the_same_at_every_depth(level, precision):
    is_slow = SANITIZED or level == "avx512_emulated"
    job = ["generate", "--model", TINY, "--seed", 7, "--precision", precision, *at_level(level)]
    job += (
        ["-n", 9, "--length", "normal:7,5"] if is_slow else ["-n", 23, "--length", "normal:40,25"]
    )
    ways = [(depth, (1, 5, 20)[i % 3], 1 + i % 2) for i, depth in enumerate(DEPTHS)]
    (output,) = outputs(job, ways)
    assert len(set(output.splitlines()[1::4])) > 5


@pytest.mark.tier(sanitized="never", reason="slow, and the same code as above")
@pytest.mark.parametrize("precision", usually(["bf16"], PRECISIONS))
def test_whole_plasma_reads_of_the_demo_model_are_the_same_too(precision):
    job = ["generate", "--seed", 3, "-n", 20, "--precision", precision]
    ways = [(0, 20, 2), (1, 1, 1), (3, 7, 2), (7, 20, 1), (15, 3, 2), ("auto", 1, 2)]
    assert len(outputs(job, ways)) == 1


@pytest.mark.parametrize(
    "options",
    [
        "--length 1",
        "--length 252 -n 1",
        "--gc none",
        "--gc none --ff none",
        "--temperature 0",
        "--top-p 0.5",
        "--allow-short --top-p 1 --temperature 3",
    ],
)
def test_no_option_lets_the_depth_show(options):
    job = ["generate", "--model", TINY, "--seed", 1, "-n", 7, "--length", "normal:12,8"]
    ways = [(depth, 3, 1) for depth in (0, 1, 2, 6, "auto")]
    assert len(outputs([*job, *options.split()], ways)) == 1


@pytest.mark.tier(sanitized="never", reason="about the model, not the code")
def test_the_demo_model_yields_three_bases_a_pass_at_depth_3():
    found = report("--model", ROOT / "models/cfdna/demo", "--speculate", 3)
    print(f"{found['tokens_per_pass']:.2f} bases a pass, acceptance {found['acceptance_rate']:.3f}")
    assert found["tokens_per_pass"] >= 3
    assert found["expansions"] == 0


def test_a_model_that_the_draft_can_learn_is_soon_guessed_right():
    """An even table would be wrong about half of the time, and so would other noise."""
    model = write_constant_model([2, -2, 1, -1] + [0] * 60)
    found = report("--model", model, "--speculate", 7, "--batch", 2, "-n", 40, "--length", 157)
    assert found["acceptance_rate"] > 0.99
    # The 160 positions of a read take at least 20 passes.
    assert 157 / 21 < found["tokens_per_pass"] <= 157 / 20


def test_a_benchmark_speculates_only_if_asked_and_counts_only_the_rows_that_it_kept():
    job = ["--model", TINY, "--length", 60, "--batch", 2]
    plain, deep = report(*job), report(*job, "--speculate", 3)
    assert (plain["acceptance_rate"], plain["tokens_per_pass"]) == (None, pytest.approx(60 / 63))
    assert deep["flops"] == plain["flops"]
    assert deep["weight_bytes"] < plain["weight_bytes"]
    assert deep["cache_bytes"] < plain["cache_bytes"]
    text = succeed("bench", "generate", *BRIEF, *job, "--speculate", 3).stdout
    assert f"{deep['acceptance_rate']:.1%} of guesses accepted" in text


def test_short_of_memory_auto_gives_up_depth_and_a_given_depth_is_an_error():
    job = ["generate", "--model", TINY, "--seed", 1, "-n", 8, "--batch", 8, "--length", 10]
    tight = [*job, "--memory-limit", "1950kB"]
    done = succeed(*tight)
    assert "memory limits speculation to depth" in done.stderr
    assert done.stdout == succeed(*job).stdout
    refuse(1, "a batch of 8 needs", *tight, "--speculate", 15)


@pytest.mark.parametrize("batch", [1, 32])
@pytest.mark.parametrize("rate", [0.8, 0.9])
def test_acceptance_is_held_to_the_rate_that_is_asked_for(rate, batch):
    """Left alone, this model has over 99% accepted."""
    job = ["--model", write_constant_model([2, -2, 1, -1] + [0] * 60), "--batch", batch]
    found = report(*job, "-n", 96, "--length", 165, "--speculate", 3, "--acceptance", rate)
    assert found["acceptance_rate"] == pytest.approx(rate, abs=0.01)
    # The bases that a pass gains at that rate, less the prompt's pass and half of the last
    gain = (1 - rate**4) / (1 - rate)
    assert found["tokens_per_pass"] == pytest.approx(165 / (164 / gain + 1.5), rel=0.04)


def test_holding_acceptance_changes_no_base_and_says_if_the_draft_falls_short():
    job = ["generate", "--seed", 2, "-n", 16, "--length", 60, "--speculate", 3]
    expected = succeed(*job).stdout
    low, high = (succeed(*job, "--acceptance", rate) for rate in (0.3, 0.99))
    assert low.stdout == high.stdout == expected
    assert "of the guesses were accepted" not in low.stderr
    assert "of the guesses were accepted" in high.stderr


@pytest.mark.tier(sanitized="never", reason="about the model, not the code")
def test_sharing_rows_by_confidence_gains_more_bases_from_as_many_rows():
    """Two reads at a time are too few to share."""
    job = ["--model", ROOT / "models/cfdna/demo", "-n", 64, "--speculate", 2]
    alone, shared = (report(*job, "--batch", batch)["tokens_per_pass"] for batch in (2, 32))
    assert shared > 1.025 * alone
