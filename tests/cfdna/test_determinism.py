"""A read depends on the seed and its index, and on nothing about how it was computed."""

import re

import pytest

from harness import BOUNDS, LEVELS, SANITIZED, TINY, at_level, reads, succeed

pytestmark = pytest.mark.tier(sanitized="full")


@pytest.mark.parametrize("precision", BOUNDS)
@pytest.mark.parametrize("level", LEVELS)
def test_bytes_are_the_same_at_any_batch_and_thread_count(level, precision):
    is_slow = SANITIZED or level == "avx512_emulated"
    job = ["generate", "--model", TINY, "--seed", 7, "--precision", precision, *at_level(level)]
    job += ["-n", 131, "--length", "normal:2,1" if is_slow else "normal:40,15"]
    outputs = {
        succeed(*job, "--batch", batch, "--threads", threads).stdout
        for batch in (1, 7, 128)
        for threads in (1, 2)
    }
    assert len(outputs) == 1
    assert len(set(outputs.pop().splitlines()[1::4])) > 5


@pytest.mark.tier("full")
@pytest.mark.parametrize("precision", BOUNDS)
@pytest.mark.parametrize("extra", [[], ["--allow-short"]])
def test_whole_plasma_reads_of_the_demo_model_are_the_same_too(precision, extra):
    job = ["generate", "--seed", 3, "-n", 135, "--precision", precision, *extra]
    ways = [(1, 1), (7, 2), (128, 1), (128, 2), ("auto", 5)]
    outputs = {
        succeed(*job, "--batch", batch, "--threads", threads).stdout for batch, threads in ways
    }
    assert len(outputs) == 1


def test_a_longer_run_starts_with_the_shorter_one_and_another_seed_does_not():
    job = ["--model", TINY, "--length", "normal:20,5"]
    few = reads(*job, "-n", 5, "--seed", 1)
    assert reads(*job, "-n", 12, "--seed", 1)[:5] == few
    assert reads(*job, "-n", 5, "--seed", 2) != few
    assert reads(*job, "-n", 5, "--seed", 1 + 2**32) != few


def test_a_picked_seed_is_printed_even_when_quiet_and_repeats_the_run():
    job = ["generate", "--model", TINY, "-n", 3, "--length", 20, "--quiet"]
    first, second = succeed(*job), succeed(*job)
    seeds = [re.fullmatch(r"rt: seed (\d+);.*\n", done.stderr)[1] for done in (first, second)]
    assert seeds[0] != seeds[1]
    again = succeed(*job, "--seed", seeds[0])
    assert (again.stdout, again.stderr) == (first.stdout, "")
