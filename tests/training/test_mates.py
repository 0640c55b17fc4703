"""A cfDNA model learns from whole fragments, and from all that it is given."""

import random
from pathlib import Path

import pytest

from harness import refuse, succeed
from training import job_for

pytestmark = pytest.mark.tier("quick")


def write(header, lengths):
    letters = random.Random(1)
    reads = ["".join(letters.choices("ACGT", k=length)) for length in lengths]
    Path("in.fq").write_text(
        "".join(
            f"@{header.format(i=i, pair=i // 2, mate=i % 2 + 1)}\n{read}\n+\n{'I' * len(read)}\n"
            for i, read in enumerate(reads)
        )
    )
    return job_for("cfdna", "--steps", 1, "--batch", 1, "-o", "out", "--data", "in.fq")


@pytest.mark.parametrize(
    ("header", "lengths", "words"),
    [
        ("r{i} 1:N:0:ATCACG", [75, 74, 60], "look like first mates"),
        ("r{i}/1", [200, 200, 200, 170], "3 of 4 end at or near 200 bases"),
        ("r{i} 2:N:0:ATCACG", [160, 170], "in.fq:1: this is the second mate"),
        ("r{pair}/{mate}", [160, 170], "in.fq:5: this is the second mate"),
        ("SRR1.{pair}", [160, 170], "in.fq:5: this is the second mate"),
        ("SRR1.{i} {i} length=76", [76] * 9 + [50], "9 of 10 end at or near 76 bases"),
        ("SRR1.{i} {i}", [72, 74, 73, 76, 75] * 2 + [50], "10 of 11 end at or near 76 bases"),
    ],
)
def test_mates_are_refused(header, lengths, words):
    refuse(2, words, *write(header, lengths))


def test_merged_pairs_keep_their_first_mate_s_name_and_are_fragments():
    succeed(*write("r{i} 1:N:0:ATCACG", [140, 166, 166, 167, 190]))


def test_fragments_that_look_like_reads_can_be_vouched_for_and_resumed():
    job = write("r{i}", [50] * 10)
    refuse(2, "give --fragments", *job)
    succeed(*job, "--fragments")
    succeed(*job, "--resume")


def test_an_input_that_is_given_twice_is_refused():
    job = write("r{i}", [20, 30])
    refuse(2, "--data is given twice, as 'in.fq' and 'reads.fastq'", *job, "--data=reads.fastq")
    succeed(*job, "--data=in.fq")
    Path("lengths").write_text("5\n")
    refuse(2, "--length is given twice", "generate", "--length=lengths", "--length=6")
    read = succeed("generate", "-n", 1, "--length=5", "--length=6").stdout.splitlines()[1]
    assert len(read) == 6
