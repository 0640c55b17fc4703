"""--quality-profile: the scores, and errors as often as the scores say."""

import gzip
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from fragments import IDLE, fastq_records
from harness import TINY, chi_square_passes, refuse, succeed

JOB = ["generate", "--model", TINY, "--seed", 1, "--threads", 1]


def sequenced(*arguments):
    """The bases and the scores, each [pair, mate, cycle]."""
    records = fastq_records(succeed(*JOB, *IDLE, *arguments).stdout)
    bases, scores = (
        np.frombuffer("".join(each[line] for each in records).encode(), np.uint8)
        .reshape(len(records) // 2, 2, -1)
        .astype(int)
        for line in (1, 2)
    )
    return bases, scores - 33


def write_reads(name, scores):
    text = "".join(f"@r{i}\n{'A' * len(line)}\n+\n{line}\n" for i, line in enumerate(scores))
    Path(name).write_text(text)
    return text


def scores_of(*arguments):
    return [scores for _, _, scores in fastq_records(succeed(*JOB, *arguments).stdout)]


@pytest.mark.parametrize("profile", ["linear:30,1", "binned"])
def test_errors_are_as_likely_as_each_score_says_and_favour_no_base(profile):
    job = ["-n", 6000, "--length", 50, "--paired", 60]
    true, _ = sequenced(*job)
    bases, scores = sequenced(*job, "--quality-profile", profile)
    wrong = bases != true
    for score in np.unique(scores):
        probability, tries = 10 ** (-score / 10), (scores == score).sum()
        deviation = (tries * probability * (1 - probability)) ** 0.5
        assert abs(wrong[scores == score].sum() - tries * probability) < 4 * deviation
    for base in b"ACGT":
        instead = Counter(bases[wrong & (true == base)].tolist())
        assert chi_square_passes([instead[b] for b in b"ACGT"], [b != base for b in b"ACGT"])
    # Errors of the two mates, of neighbouring cycles and of neighbouring reads are unrelated.
    excess = (wrong - 10 ** (-scores / 10)).astype(float)
    for axis in range(3):
        products = excess * np.roll(excess, 1, axis)
        assert abs(products.sum()) < 6 * (products**2).sum() ** 0.5


def test_a_score_of_zero_is_always_wrong_and_the_highest_never():
    job = ["-n", 50, "--length", 30, "--paired", 40]
    profiles = ["--quality-profile", "linear:0,0", "--quality-profile2", "linear:93,93"]
    wrong = sequenced(*job, *profiles)[0] != sequenced(*job)[0]
    assert wrong[:, 0].all()
    assert not wrong[:, 1].any()


def test_a_line_runs_over_the_mate_or_else_the_longest_read():
    assert scores_of("-n", 1, "--paired", 4, "--quality-profile", "linear:40,30") == ["IFB?"] * 2
    job = ["-n", 1, "--quality-profile", "LINEAR:40,30", "--length"]
    whole = scores_of(*job, 252)[0]
    assert whole == "".join(chr(33 + round(40 - 10 * cycle / 251)) for cycle in range(252))
    assert scores_of(*job, 99) == [whole[:99]]


def test_binned_scores_are_those_of_the_manual():
    _, scores = sequenced("-n", 5000, "--length", 1, "--paired", 150, "--quality-profile", "binned")
    assert set(np.unique(scores)) == {11, 25, 37}
    assert (scores == 37).mean(axis=(0, 2)) == pytest.approx([0.959, 0.940], abs=0.002)
    assert (10 ** (-scores / 10)).mean(axis=(0, 2)) == pytest.approx([0.0017, 0.0024], abs=1e-4)
    assert (scores[..., -10:] < 37).mean() > 2 * (scores[..., :10] < 37).mean()


def test_a_file_teaches_each_cycle_and_what_follows_each_score():
    write_reads("real.fq", ["II5I"] * 6 + ["II+#"] * 3 + ["5?+#"])
    write_reads("real2.fq", ["ABCD"])
    job = [*IDLE, "-n", 3000, "--length", 4, "--paired", 4, "--quality-profile", "real.fq"]
    scores = scores_of(*job, "--quality-profile2", "real2.fq")
    seen = Counter(scores[0::2])
    assert len(seen) == 3
    assert chi_square_passes([seen["II5I"], seen["II+#"], seen["5?+#"]], [6, 3, 1])
    assert set(scores[1::2]) == {"ABCD"}
    assert set(scores_of(*job)[1::2]) == set(seen)


def test_reads_go_on_where_those_of_the_file_end():
    write_reads("real.fq", ["I", "5?+", "5?#", ""])
    job = [*IDLE, "-n", 300, "--length", 5, "--quality-profile", "real.fq"]
    assert "learnt 3 cycles from 4 reads, mean score 21.7; any later" in succeed(*JOB, *job).stderr
    assert set(scores_of(*job)) == {
        f"{a}?{b}{c}{d}" for a in "I5" for b in "+#" for c in "+#" for d in "+#"
    }


def test_a_file_gives_the_same_however_it_was_saved():
    text = write_reads("clean.fq", ["II@+5", "@+II5", "+5@II"])
    job = [*JOB, "-n", 8, "--length", 5, "--quality-profile"]
    expected = succeed(*job, "clean.fq").stdout
    wrapped = text.replace("AAAAA", "AAA\nAA").replace("II@+5", "II\n@+5")
    for data in [
        gzip.compress(text.encode()),
        text.replace("\n", " \r\n\r\n").encode("utf-8-sig"),
        wrapped.rstrip().encode(),
    ]:
        Path("other").write_bytes(data)
        assert succeed(*job, "other").stdout == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "real.fq: there are no scores to learn"),
        (">r\nACGT\n", "real.fq:1: expected a FASTQ read"),
        ("@r\nACGT\n+\n", "real.fq:3: the file ends inside a read"),
        ("@r\nACGT\n+\nIII\n@r2\nA\n+\nI\n", "real.fq:5: a read's qualities are not as many"),
        ("@r\nACGT\nIIII\n@r2\n", "real.fq:4: a read ends before its '+' line"),
        ("@r\nACGT\n+\nI\x7fII\n", "real.fq:1: a score is not one of '!' to '~'"),
    ],
)
def test_a_faulty_file_is_named_with_its_line(text, words):
    Path("real.fq").write_text(text)
    refuse(2, words, *JOB, "--quality-profile", "real.fq", "-o", "a.fq")


@pytest.mark.parametrize("profile", ["linear:30", "linear:30,94", "linear:1.5,2", "novaseq"])
def test_a_faulty_profile_is_refused(profile):
    refuse(2, f"not '{profile}'", *JOB, "--quality-profile", profile)


def test_the_output_never_replaces_the_profile():
    write_reads("s_R2.fq", ["II"])
    job = [*JOB, "--quiet", "--paired", 2, "--quality-profile2", "s_R2.fq"]
    refuse(2, "s_R2.fq: the output would replace the input", *job, "-o", "s.fq")


@pytest.mark.parametrize(
    ("scores", "is_old"),
    [
        ("hhfB", True),
        (";@Xh", True),
        ("IIII", False),
        ("KSF?", False),
        ("~~~~", False),
        ("~h5+", False),
    ],
)
def test_phred_64_is_refused_and_high_scores_are_not(scores, is_old):
    Path("run.fq").write_text(f"@r\nACGT\n+\n{scores}\n")
    job = [
        "generate",
        "--model",
        TINY,
        "--seed",
        1,
        "-n",
        1,
        "--length",
        4,
        "--quality-profile",
        "run.fq",
    ]
    if is_old:
        refuse(2, "so they are Phred+64", *job)
    else:
        assert succeed(*job).stdout.splitlines()[3] == scores
