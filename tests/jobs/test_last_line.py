"""What a job says when it finishes, and when it is interrupted."""

import re
import signal

import pytest

import jobs
from harness import BUILD, run, succeed
from jobs import interrupt

pytestmark = pytest.mark.tier("quick")
ALL = ["--plugin-path", BUILD / "tests/several", "--backend", "several", "--device", "all"]
LANES = {"plugin": BUILD / "tests/several/several.so", "lanes": 3}
SLOW = [*jobs.reads(90), "--batch", 1]


@pytest.mark.parametrize(
    ("count", "more", "words"),
    [
        (1, [], "1 read"),
        (7, ["--shard", "0/7"], "1 read"),
        (7, ALL, "7 reads"),
        (2, ALL, "2 reads"),
    ],
)
def test_a_finished_job_counts_what_it_did(count, more, words):
    done = succeed(*jobs.reads(count), *more, "-o", "a.fq")
    assert re.fullmatch(rf"rt: done: {words} in \d+\.\d s\n", done.summary)
    assert "done" not in done.stderr


def test_a_job_that_was_finished_already_counts_nothing():
    job = [*jobs.reads(), "-o", "a.fq", "--resume"]
    succeed(*job)
    assert succeed(*job).summary.startswith("rt: done in ")


def test_there_is_no_summary_when_quiet_or_after_a_failure():
    assert succeed(*jobs.reads(), "--quiet").summary == ""
    failed = run(*jobs.reads(), "-o", "/dev/full")
    assert (failed.returncode, "done" in failed.stderr + failed.summary) == (1, False)


@pytest.mark.parametrize(
    ("more", "step", "words"),
    [
        (["-o", "a.fq"], 100, r"--resume will go on after [1-9]\d* reads"),
        (["-o", "a.fq"], 3, "the same command with --resume"),
        (["-o", "a.fq", *ALL], 100, "--resume will go on from what a.fq.rt-lanes holds"),
        ([], 100, "only a job that writes to a file, with -o, can go on with --resume"),
    ],
)
def test_an_interrupted_job_tells_of_resume_once_even_when_quiet(more, step, words):
    told = interrupt([*SLOW, *more, "-q"], step, signal.SIGTERM, **(LANES if "all" in more else {}))
    assert re.fullmatch(f"rt: stopped; {words}.*\n", told)


def test_a_job_whose_step_outlasts_the_grace_tells_of_resume_too():
    with jobs.paused([*SLOW, "-o", "a.fq"], 100) as running:
        running.send_signal(signal.SIGALRM)
    assert "the same command with --resume" in running.told
