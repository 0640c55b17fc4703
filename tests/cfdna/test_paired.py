"""--paired: the mates, their files, and what other tools make of them."""

import csv
import os
from pathlib import Path

import pytest

from fragments import fastq_records, reverse_complement, text_of, truth_rows
from harness import TINY, output_of, refuse, succeed

pytestmark = pytest.mark.tier("quick")

JOB = ["generate", "--model", TINY, "--seed", 1, "--threads", 1, "-n", 20]
JOB += ["--length", "normal:20,6"]
# As Illumina prints them, from the flow cell inwards. A mate runs into the other end's.
P5 = "AATGATACGGCGACCACCGAGATCTACACTCTTTCCCTACACGACGCTCTTCCGATCT"
P7 = "CAAGCAGAAGACGGCATACGAGATCGTGATGTGACTGGAGTTCAGACGTGTGCTCTTCCGATCT"


def outputs():
    return sorted(name for name in os.listdir() if not name.endswith(".rt.json"))


@pytest.mark.parametrize("cycles", [1, 20, 100])
def test_each_mate_reads_one_strand_and_then_the_adapter(cycles):
    succeed(*JOB, "--paired", cycles, "-o", "s.fq.gz", "--truth", "truth.tsv", "--quality", 20)
    assert text_of("truth.tsv") == succeed(*JOB, "--format", "tsv").stdout
    rows = truth_rows("truth.tsv")
    assert min(int(row["length"]) for row in rows) < 20 < max(int(row["length"]) for row in rows)
    for mate in (1, 2):
        expected = []
        for row in rows:
            library = P5 + row["sequence"] + reverse_complement(P7)
            strand = library[len(P5) :] if mate == 1 else reverse_complement(library)[len(P7) :]
            bases = strand.ljust(cycles, "G")[:cycles]
            expected.append((f"@{row['id']} {mate}:N:0:ATCACG", bases, "5" * cycles))
        assert fastq_records(text_of(f"s_R{mate}.fq.gz")) == expected


@pytest.mark.parametrize(
    ("adapters", "tails"),
    [
        ("--adapter ctgt", ["CTGTGG", "CTGTGG"]),
        ("--adapter CTGTCTCTTA --adapter2 TT", ["CTGTCT", "TTGGGG"]),
        ("--adapter2 TT", ["AGATCG", "TTGGGG"]),
    ],
)
def test_other_adapters_can_be_given(adapters, tails):
    text = succeed(*JOB, "-n", 1, "--length", 4, "--paired", 10, *adapters.split()).stdout
    assert [bases[4:] for _, bases, _ in fastq_records(text)] == tails


@pytest.mark.parametrize(
    ("given", "names"),
    [
        ("s.fastq.gz", "s_R1.fastq.gz s_R2.fastq.gz"),
        ("s.3.fq", "s.3_R1.fq s.3_R2.fq"),
        ("reads", "reads_R1 reads_R2"),
        ("reads.gz", "reads_R1.gz reads_R2.gz"),
        ("R1_S1_R1_001.fastq", "R1_S1_R1_001.fastq R1_S1_R2_001.fastq"),
        ("r1.fq", "r1.fq r2.fq"),
        ("chr1.R10_1.fq", "chr1.R10_1_R1.fq chr1.R10_1_R2.fq"),
        ("s_1.fq --output2 s_2.fq.gz", "s_1.fq s_2.fq.gz"),
    ],
)
def test_the_mates_are_named_after_the_output(given, names):
    succeed(*JOB, "-n", 1, "--paired", 9, "-o", *given.split())
    assert outputs() == names.split()
    assert [text_of(name).split()[1][0] for name in names.split()] == ["1", "2"]


def test_a_folder_has_no_say_in_the_names():
    Path("run_R1.d").mkdir()
    succeed(*JOB, "--paired", 9, "-o", "run_R1.d/s")
    os.chdir("run_R1.d")
    assert outputs() == ["s_R1", "s_R2"]


def test_one_stream_has_the_mates_in_turn():
    job = [*JOB, "--paired", 25, "--quality-profile", "binned"]
    succeed(*job, "-o", "s.fq")
    mates = zip(fastq_records(text_of("s_R1.fq")), fastq_records(text_of("s_R2.fq")), strict=True)
    expected = [
        (f"{name.split()[0]}/{mate}", bases, scores)
        for pair in mates
        for mate, (name, bases, scores) in enumerate(pair, 1)
    ]
    text = succeed(*job).stdout
    assert fastq_records(text) == expected
    succeed(*job, "--interleaved", "-o", "both.fq")
    with open("redirected.fq", "w") as file:
        succeed(*job, "-o", "/dev/stdout", stdout=file)
    assert text_of("both.fq") == text_of("redirected.fq") == text
    fasta = "".join(f">{name[1:]}\n{bases}\n" for name, bases, _ in expected)
    assert succeed(*job, "--format", "fasta").stdout == fasta


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--paired 0", "--paired: expected a whole number from 1 to 1000 or 'none'"),
        ("--paired 9 -o s.tsv", "pairs are written as FASTQ or FASTA; --truth FILE adds"),
        ("--paired 9 --adapter AGNTC", "--adapter: expected only A, C, G and T, not 'AGNTC'"),
        ("-o a.fq --output2 b.fq", "--output2: there is no R2 without --paired"),
        ("--paired 9 --interleaved --output2 b.fq", "--interleaved writes only one file"),
        ("--paired 9 -o a.fq --output2 no/b.fq", "no/b.fq: cannot create"),
        ("--paired 9 -o a.fq --report a_R2.fq", "each output needs a file of its own"),
        ("--truth -", "each output needs a file of its own"),
        ("-o a --truth ./a", "./a: each output needs a file of its own"),
        ("-o a --report /proc/self/cwd/a", "each output needs a file of its own"),
    ],
)
def test_what_cannot_work_is_refused(arguments, words):
    refuse(2, words, *JOB, "--quiet", *arguments.split())


def test_an_option_for_pairs_is_warned_about_without_them():
    assert "--adapter does nothing without --paired" in succeed(*JOB, "--adapter", "AC").stderr


@pytest.fixture
def pairs():
    job = [*JOB, "--paired", 25, "--quality-profile", "binned"]
    succeed(*job, "-o", "s.fastq.gz")
    succeed(*job, "--interleaved", "-o", "both.fastq.gz")
    return [fastq_records(text_of(f"s_R{mate}.fastq.gz")) for mate in (1, 2)]


def test_seqkit_counts_and_pairs_every_read(pairs):
    names = ["s_R1.fastq.gz", "s_R2.fastq.gz"]
    table = output_of("seqkit", "stats", "--tabular", *names, "both.fastq.gz").splitlines()
    assert [
        (row["format"], row["type"], row["num_seqs"], row["sum_len"])
        for row in csv.DictReader(table, delimiter="\t")
    ] == [("FASTQ", "DNA", "20", "500")] * 2 + [("FASTQ", "DNA", "40", "1000")]
    output_of("seqkit", "pair", "--quiet", "-1", names[0], "-2", names[1], "-O", "matched")
    assert [fastq_records(text_of(f"matched/{name}")) for name in names] == pairs


@pytest.mark.parametrize(
    "arguments",
    ["-1 s_R1.fastq.gz -2 s_R2.fastq.gz", "-i s_R1.fastq.gz s_R2.fastq.gz", "both.fastq.gz"],
)
def test_samtools_imports_the_reads_as_pairs(pairs, arguments):
    output_of("samtools", "import", *arguments.split(), "-o", "s.bam")
    found = [line.split("\t") for line in output_of("samtools", "view", "s.bam").splitlines()]
    assert [(cells[0], cells[1], cells[9], cells[10]) for cells in found] == [
        (name[1:].split()[0], flag, bases, scores)
        for pair in zip(*pairs, strict=True)
        for flag, (name, bases, scores) in zip(["77", "141"], pair, strict=True)
    ]
