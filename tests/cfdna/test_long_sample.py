"""A sample with all four files, across shards and interruptions."""

import os
import signal
from pathlib import Path

import pytest

import jobs
from fragments import expected_counts, expected_summary, numbers_in, quick_model, truth_rows
from harness import refuse, run, small_disk, succeed, usually
from jobs import EAGER, contents_of, interrupt, outputs_in, placed, provenance, run_in

FILES = ["-o", "@s.fq.gz", "--truth", "@t.tsv", "--report", "@qc.html"]


def sample(count):
    """Some fragments are shorter than a mate, some repeat, and one row is skipped."""
    rows = [f"{3 + i % 17},{'' if i % 3 else 0.5}" for i in range(count)]
    rows[count // 2] = "999,"
    Path("in.csv").write_text("\n".join(["length,gc", *rows]))
    Path("real.fq").write_text("@a\nAAAA\n+\nII5+\n@b\nAAAA\n+\n5I#+\n")
    return [
        *["generate", "--model", quick_model(), "--conditions", "in.csv", "--gc", "normal:0.4,0.1"],
        *["--paired", 12, "--quality-profile", "binned", "--quality-profile2", "real.fq", *FILES],
    ]


def shard_and_merge(job, count):
    jobs.shard_and_merge(job, count, lambda shard: ["--batch", 7 + 30 * shard])


@pytest.mark.parametrize(("count", "shards"), [(200, 3), (2, 3), (9, 1)])
def test_merged_shards_are_one_run_in_every_file(count, shards):
    job = [*sample(count), "--seed", 3]
    run_in("whole", job)
    shard_and_merge(job, shards)
    assert outputs_in("merged") == ["qc.html", "s_R1.fq.gz", "s_R2.fq.gz", "t.tsv"]
    assert contents_of("merged") == contents_of("whole")
    assert numbers_in("merged/qc.html")["summary"] == expected_summary(truth_rows("whole/t.tsv"))
    assert provenance("merged/s_R2.fq.gz")["counts"] == provenance("whole/s_R2.fq.gz")["counts"]


def test_a_shards_page_is_of_its_own_fragments_and_files_are_not_mixed_up():
    shard_and_merge([*sample(40), "--seed", 3], 2)
    assert "This is only shard 1/2." in Path("s1/qc.html").read_text()
    assert numbers_in("s1/qc.html")["counts"] == expected_counts(truth_rows("s1/t.tsv"), 19)
    refuse(2, "R2", "merge", "s0/s_R1.fq.gz", "s1/s_R2.fq.gz", "-o", "a.fq.gz")
    refuse(2, "missing", "merge", "s0/qc.html", "-o", "a.html")


@pytest.mark.tier("full")
def test_the_estimate_of_duplicates_is_the_same_from_shards():
    job = ["generate", "--model", quick_model(), "--seed", 1, "-n", 330000, "--length", 11]
    job += ["-o", "@s.fa", "--report", "@qc.html.gz"]
    run_in("whole", job)
    shard_and_merge(job, 3)
    assert not numbers_in("s0/qc.html.gz")["summary"]["duplicates_exact"]
    assert contents_of("merged") == contents_of("whole")


@pytest.mark.parametrize("count", usually([1500], [1500, 20000]))
def test_kills_and_a_full_disk_lose_and_repeat_nothing(count):
    job = sample(count)
    words = [*placed("cut", job), "--threads", 1, "--resume", "--batch", 16, "--speculate", 2]

    for number in signal.SIGKILL, signal.SIGTERM, signal.SIGKILL:
        interrupt([*words, *EAGER], count // 20, number)
    assert run(*words, *EAGER, **small_disk(90000)).returncode == 1
    assert not any(Path("cut", name).exists() for name in ("s_R1.fq.gz", "s_R2.fq.gz", "qc.html"))
    assert "resuming after" in succeed(*words).stderr
    run_in("whole", job, "--seed", provenance("cut/qc.html")["job"]["seed"])
    assert contents_of("cut") == contents_of("whole")
    assert sorted(os.listdir("cut")) == sorted(os.listdir("whole"))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (["--paired", 13], "its paired is 12, not 13"),
        (["--adapter2", "ACGT"], "adapter2"),
        (["--interleaved"], "interleaved"),
        ("in.csv", "its 'conditions' has other contents"),
        ("real.fq", "its 'quality_profile2' has other contents"),
    ],
)
def test_resuming_refuses_what_would_change_the_reads(change, words):
    job = [
        *placed("cut", sample(3000)),
        "--threads",
        1,
        "-o",
        "cut/s_R1.fq.gz",
        "--resume",
        "--save-seconds",
        0,
    ]
    failed = run(*job, **small_disk(90000))
    assert failed.returncode == 1
    if isinstance(change, str):
        Path(change).write_text(Path(change).read_text().replace("5", "6"))
        change = []
    refuse(2, words, *job, *change)
