"""The report tells how much of a cfDNA model's data comes back in its samples."""

import random
from pathlib import Path

import pytest

from backends import on_gpus_in_the_full_tier, options_for
from harness import succeed, truth
from training import job_for, write_reads


def distinct(count, length=48):
    letters = random.Random(3)
    return ["".join(letters.choices("ACGT", k=length)) for _ in range(count)]


def trained(reads, *options, **how):
    """The report's figures, and whether there was a warning"""
    job = job_for("cfdna", "--data", write_reads(reads, "in.fastq"), "--fragments", "-o", "out")
    done = succeed(*job, "--keep", "last", "--dropout", 0, "--batch", 8, *options, **how)
    assert done.stdout == Path("out/report.tsv").read_text()
    figures = {key: float(value) for key, value in map(str.split, done.stdout.splitlines())}
    assert ("warning: the model has memorised" in done.stderr) == figures.get("memorised", 0)
    return figures


def kmers(reads):
    return [read[at : at + 32] for read in reads for at in range(len(read) - 31)]


@pytest.mark.tier("usual", sanitized="full")
def test_an_overfitted_model_is_flagged_with_the_share_that_generate_gives_back():
    reads = distinct(10)
    found = trained(reads, "--steps", 1500, "--rate", 1e-2, "--validation", 0.3)
    assert found["memorised"] == 1
    assert (
        found["in_training"] >= found["in_training_matched"] > found["in_validation_matched"] == 0
    )
    known = set(kmers(reads))
    drawn = kmers(row["sequence"] for row in truth("--model", "out", "-n", 600, "--seed", 5))
    share = sum(each in known for each in drawn) / len(drawn)
    # Four standard errors of the difference between two samples of 600 reads
    assert found["in_training"] == pytest.approx(share, abs=4 * (2 * 0.25 / 600) ** 0.5)


@pytest.mark.tier("quick")
@on_gpus_in_the_full_tier
def test_a_barely_trained_model_is_not_flagged(backend):
    options = ["--steps", 1, "--validation", 0.3, "--layers", 1, "--width", 32, "--batch", 2]
    found = trained(distinct(10, 40), *options, **options_for(backend))
    assert found["sampled_32mers"] > 100
    assert (found["in_training"], found["in_validation_matched"], found["memorised"]) == (0, 0, 0)


@pytest.mark.tier("usual", sanitized="full")
def test_a_panel_is_flagged_although_its_held_out_fragments_come_back_too():
    """The two sets overlap, so each has the donor's alleles."""
    (target,) = distinct(1, 70)
    reads = [target[:length] for length in range(50, 71)]
    found = trained(reads, "--steps", 150, "--rate", 1e-2, "--validation", 0.3)
    assert found["in_validation_matched"] == pytest.approx(found["in_training_matched"], rel=0.2)
    assert found["memorised"] == 1


@pytest.mark.tier("usual", sanitized="full")
def test_a_small_share_is_flagged_if_the_held_out_set_has_none_of_it():
    copied, *others = distinct(400)
    reads = [copied + "ACGTTGCATCCA"] * 40 + others
    found = trained(reads, "--steps", 3000, "--rate", 1e-2, "--validation", 0.2)
    assert 0.01 < found["in_training"] < 0.25
    assert (found["in_validation_matched"], found["memorised"]) == (0, 1)


def test_simple_repeats_are_no_sign_of_memorising():
    found = trained(["A" * 40, "CA" * 20] * 4, "--steps", 100, "--rate", 1e-2)
    drawn = {row["sequence"] for row in truth("--model", "out", "-n", 20, "--seed", 1)}
    assert {"A" * 40, "CA" * 20} <= drawn
    assert found.get("memorised", 0) == 0
