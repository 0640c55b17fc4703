"""rt score on reads, against the cached decoder's logits."""

from pathlib import Path

import numpy as np
import pytest

from backends import on_gpus_in_the_full_tier, options_for
from harness import TINY, logits, refuse, succeed
from training import fragments, write_reads

pytestmark = pytest.mark.tier("quick")

JOB = ["score", "--model", TINY]


@on_gpus_in_the_full_tier
@pytest.mark.parametrize(("prompt", "gc"), [([7, 52, 4], "none"), ([7, 35, 52, 4], 0.42)])
def test_a_score_is_the_sum_of_the_probabilities_among_the_bases(prompt, gc, backend):
    read = "GATTACACCGTAGGCT"
    bases = ["ACGT".index(each) for each in read]
    rows = logits(prompt + bases, "--model", TINY, "--length", len(read), "--gc", gc)
    rows = rows[len(prompt) - 1 : -1, :4]
    log_probabilities = (rows - np.logaddexp.reduce(rows, axis=1, keepdims=True))[
        range(len(bases)), bases
    ]
    job = [*JOB, write_reads(["GATTACA", read]), "--gc", gc]
    lines = succeed(*job, **options_for(backend)).stdout.splitlines()
    assert lines[0] == "id,length,rt_method,rt_score"
    assert float(lines[2].split(",")[3]) == pytest.approx(log_probabilities.sum(), rel=1e-5)


def test_a_read_scores_the_same_among_any_others_and_from_either_format():
    reads = fragments(60, 120)
    whole = succeed(*JOB, write_reads(reads), "--gc", "own").stdout.splitlines()
    assert len(whole) == 61
    Path("one.fa").write_text(f">r41 a note\n{reads[41][:9].lower()}\n{reads[41][9:]}\n")
    assert (
        succeed(*JOB, "one.fa", "--gc", "own", "--threads", 1).stdout.splitlines()[1] == whole[42]
    )


def test_odd_reads_are_skipped_and_ids_stay_text():
    text = "@a,b\nAC\nGT\n+a,b\n#!\n>@\n@n\nANT\n+\nIII\n@empty\n\n+\n\n"
    Path("r.fq").write_text(text + f"@long\n{'A' * 300}\n+\n{'I' * 300}\n@=1\nA\n+\n+")
    done = succeed(*JOB, "r.fq")
    assert [line.rsplit(",", 2)[0] for line in done.stdout.splitlines()[1:]] == ['"a,b",4', "'=1,1"]
    assert "r.fq:7: base 2 of the read is not A, C, G or T" in done.stderr
    assert "skipped 3 of 5 reads" in done.stderr


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("@a\nACGT\n+\nII", "r.fq:4: a read's qualities are not as many as its bases"),
        ("@a\nACGT\n", "a read ends before its '+' line"),
        ("@a\nAC\n+\nII\nAC\n", "r.fq:5: expected a read's '@' line"),
    ],
)
def test_a_broken_fastq_file_is_refused(text, words):
    Path("r.fq").write_text(text)
    refuse(2, words, *JOB, "r.fq", "-o", "out.csv")
