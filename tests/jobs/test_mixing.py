"""Nothing of another job, shard or input gets into a result, and no loss goes untold."""

import json
import os
import signal
from pathlib import Path

import pytest

import jobs
import rna
from fragments import quick_model
from harness import refuse, run, succeed


def test_a_shard_needs_a_folder_with_nothing_else_in_it():
    shard = ["--shard", "0/2", "-o", "f0"]
    for _ in range(2):
        succeed(*jobs.rnas(), *shard)
    refuse(2, "f0: it has other files", *jobs.rnas(5), *shard)
    Path("f0.rt.json").unlink()
    refuse(2, "f0: it has other files", *jobs.rnas(), *shard, "--resume")


def test_a_file_that_two_pieces_have_is_not_joined():
    for i in range(2):
        succeed(*jobs.rnas(), "--shard", f"{i}/2", "-o", f"f{i}")
    next(Path("f1").glob("*.pdb")).rename("f1/r0.pdb")
    record = jobs.provenance("f1")
    record["output"]["crc32"] = 0
    Path("f1.rt.json").write_text(json.dumps(record))
    refuse(2, "f1: another piece has a file 'r0.pdb' too", "merge", "f0", "f1", "-o", "all")


def test_a_merge_does_not_replace_a_piece_of_the_job_s_other_output():
    for i in range(2):
        succeed(*jobs.reads(4), "--shard", f"{i}/2", "-o", f"{i}.fq", "--truth", f"{i}.txt")
    refuse(2, "0.txt: the output would replace a piece", "merge", "0.fq", "1.fq", "-o", "0.txt")


def test_a_shard_does_not_take_the_further_output_that_another_has_begun():
    job = ["generate", "--model", quick_model(), "-n", 100_000, "--length", 8, "--seed", 1]
    job += ["--batch", 8, "--truth", "truth.tsv"]
    jobs.interrupt([*job, "--shard", "0/2", "-o", "0.fq"], 40, signal.SIGTERM)
    refuse(2, "truth.tsv: another shard has begun it", *job, "--shard", "1/2", "-o", "1.fq")


@pytest.mark.parametrize("changes", [True, False])
def test_an_input_that_is_written_to_stops_the_job_if_it_then_differs(changes):
    with jobs.paused([*jobs.rnas(20), "-o", "a.csv", *jobs.EAGER], 5) as running:
        with Path("rna.fasta").open("a") as file:
            file.write("GG\n" * changes)
        os.utime("rna.fasta", (0, 0))
    assert ("it changed while it was being read" in running.told) == changes
    assert (running.returncode, Path("a.csv").exists()) == (changes, not changes)


def test_a_failed_read_is_not_blamed_on_the_input():
    """A process cannot read its own first page, and the error is EIO."""
    done = run("fold", "--model", rna.write_model(), "/proc/self/mem")
    assert (done.returncode, "Input/output error" in done.stderr) == (1, True)
