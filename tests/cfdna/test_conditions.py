"""Conditions that differ from read to read: --conditions, and a distribution of GC."""

import gzip
import json
import math
from collections import Counter
from pathlib import Path
from statistics import NormalDist

import numpy as np
import pytest

from fragments import IDLE
from harness import TINY, chi_square_passes, refuse, succeed, truth

pytestmark = pytest.mark.tier("quick")

JOB = ["--model", TINY, "--seed", 1, "--threads", 1]
TABLE = "length,gc,ff,origin\n12,0.3,0.05,fetal\n30,NA,0.2,maternal\n7,0.61,NA,NA\n9,NA,NA,NA\n"


def from_table(text, *arguments):
    Path("t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return truth(*JOB, "--conditions", "t.csv", *arguments)


def asked(rows):
    return [(row["target_length"], row["target_gc"], row["ff"], row["origin"]) for row in rows]


def alone(index, row):
    """The read of that number, from a job that gives all its reads the row's conditions."""
    gc, ff = (row[key].replace("NA", "none") for key in ("target_gc", "ff"))
    options = ["--length", row["target_length"], "--gc", gc, "--ff", ff]
    return truth(*JOB, "-n", index + 1, *options)[index]["sequence"]


def test_each_read_is_what_its_conditions_alone_would_give():
    rows = from_table(TABLE)
    assert asked(rows) == [tuple(line.split(",")) for line in TABLE.split()[1:]]
    assert [row["sequence"] for row in rows] == [alone(*each) for each in enumerate(rows)]
    assert from_table(TABLE, "--batch", 1, "--speculate", 3) == rows
    assert from_table(TABLE, "-n", 2) == rows[:2]


def test_a_drawn_gc_reaches_the_model_and_the_truth_gives_the_reads_again():
    text = succeed("generate", *JOB, "-n", 4, "--gc", "uniform:0.2,0.8", "--format", "tsv").stdout
    rows = from_table(text)
    assert succeed("generate", *JOB, "--conditions", "t.csv", "--format", "tsv").stdout == text
    assert len({row["target_gc"] for row in rows}) == 4
    assert rows[3]["sequence"] == alone(3, rows[3])


def test_the_options_fill_in_what_the_table_leaves_open():
    rows = from_table("id,gc,length\na,0.3,\nb,,5\n", "--length", 40, "--gc", 0.5, "--ff", "none")
    assert asked(rows) == [("40", "0.3", "NA", "NA"), ("5", "0.5", "NA", "NA")]


def test_each_column_that_is_not_read_is_named_once():
    Path("t.csv").write_text("id,length,Run date\na,5,May\n")
    said = succeed("generate", *JOB, "--conditions", "t.csv").stderr
    assert said.count("t.csv: ignoring the columns 'id', 'Run date'\n") == 1


def test_a_note_under_the_table_is_no_read():
    assert len(from_table("id,length\na,5\nb,6\nExported on Friday\n")) == 2


def test_a_rows_ff_or_origin_chooses_among_the_plasma_lengths():
    rows = from_table("ff\torigin\n" + "0\t\n1\t\n0\tfetal\n" * 200, *IDLE)
    for start, (origin, mean) in enumerate([("maternal", 167), ("fetal", 144), ("fetal", 144)]):
        assert {row["origin"] for row in rows[start::3]} == {origin}
        assert np.mean([int(row["length"]) for row in rows[start::3]]) == pytest.approx(mean, abs=3)


@pytest.mark.parametrize(
    "data",
    [
        gzip.compress(TABLE.encode()),
        ("Cohort 7\n\n# made by hand\n" + TABLE).replace("\n", "\r\n").encode("utf-8-sig"),
        TABLE.replace(",", ";").replace(".", ",").upper(),
        TABLE.replace(",", "\t").replace("0.3", "30%").replace("NA", "none").encode("utf-16"),
        TABLE.replace(",", "  ").replace("NA", "n/a"),
        TABLE.replace("length,gc,ff", '"Fragment length","GC content",fetal_fraction'),
        TABLE.replace("length,gc,ff", "length_bp,gc-content,fetalFraction"),
        TABLE.replace("length,gc,ff", "Length (bp),GC (%),Fetal.fraction")
        .replace("0.3", "30")
        .replace("0.61", "61%"),
        TABLE.replace("length,gc", "Length [nt],%GC")
        .replace(",", "  ")
        .replace("0.3", "30")
        .replace("0.61", "61"),
        "Length, GC and so on\nOrigin,our lab\n" + TABLE,
    ],
    ids=[
        "gzip",
        "title",
        "semicolons",
        "percent",
        "blanks",
        "names",
        "marks",
        "units",
        "blank units",
        "remarks",
    ],
)
def test_a_table_gives_the_same_however_it_was_saved(data):
    assert from_table(data) == from_table(TABLE)


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("253,0.4,0.1,NA", "length: this model makes reads of 1 to 252 bases, not 253"),
        ("9.5,0.4,0.1,NA", "length: '9.5' is not a whole number"),
        ("9,42,0.1,NA", "gc: expected a number from 0 to 1, a percentage with its sign or NA"),
        ("#N/A,0.4,0.1,NA", "length: '#N/A' is not a whole number"),
        ("#DIV/0!", "length: '#DIV/0!' is not a whole number"),
        ("#####,0.4,0.1,NA", "length: '#####' is not a whole number"),
        ("9,0.4,#N/A,NA", "ff: expected a number"),
        ("9,0.4,0.1,tumour", "origin: expected maternal, fetal or NA, not 'tumour'"),
        ("9,0,4,0,1,NA", "the row has more cells than the header"),
    ],
)
def test_a_bad_row_is_skipped_and_the_others_keep_their_numbers(row, words):
    good = from_table(TABLE)
    assert from_table(TABLE.replace("30,NA,0.2,maternal", row)) == [good[0], *good[2:]]
    job = ["generate", *JOB, "--conditions", "t.csv"]
    said = succeed(*job).stderr
    assert said.count(f"t.csv:3: {words}") == said.count("skipped 1 of 4 rows") == 1
    refuse(2, f"t.csv:3: {words}", *job, "--strict", "-o", "a.fq")


@pytest.mark.parametrize(
    ("text", "arguments", "words"),
    [
        ("165,0.42\n", "", "t.csv: found no column 'length', 'gc', 'ff' or 'origin'"),
        ("gc\n", "", "t.csv: there are no rows"),
        ("gc\n42\n", "", "t.csv:2: gc: expected a number from 0 to 1"),
        ("gc,Length (kb)\n0.4,1\n", "", "cannot tell whether 'Length (kb)' is the column 'length'"),
        ("length,cffDNA\n9,0.1\n", "", "cannot tell whether 'cffDNA' is the column 'ff'"),
        ("length,mean GC\n9,0.4\n", "", "cannot tell whether 'mean GC' is the column 'gc'"),
        ("length,gc,GC content\n9,0.4,0.5\n", "", "whether 'gc' or 'GC content' is the column"),
        ("length,gc (%)\n9,0.4\n", "", "'gc (%)' has no number over 1"),
        ("length gc ff\n9 0.1\n", "", "t.csv:2: the row has fewer cells than the header"),
        (TABLE, "-n 5", "-n: t.csv has only 4 rows"),
        (TABLE, "-o t.csv --format tsv", "the output would replace the input"),
        (TABLE, "--conditions /dev/stdin", "they must be in a file, not a pipe"),
    ],
)
def test_a_table_that_cannot_serve_is_refused(text, arguments, words):
    Path("t.csv").write_text(text)
    job = ["generate", *JOB, "--quiet", "--conditions", "t.csv", *arguments.split()]
    refuse(2, words, *job, input=TABLE)


@pytest.mark.parametrize(
    ("spread", "below"),
    [
        ("normal:0.42,0.06", NormalDist(0.42, 0.06).cdf),
        ("normal:0.05,0.1", NormalDist(0.05, 0.1).cdf),
        ("uniform:0.3,0.6", lambda x: min(max((x - 0.3) / 0.3, 0), 1)),
    ],
)
def test_gc_follows_its_distribution_and_leaves_the_lengths_alone(spread, below):
    job = [*JOB, *IDLE, "-n", 5000, "--length", "normal:10,3"]
    rows = truth(*job, "--gc", spread)
    drawn = [float(row["target_gc"]) for row in rows]
    assert 0 <= min(drawn) < max(drawn) <= 1
    counts = Counter(math.floor(gc * 50 + 0.5) for gc in drawn)
    probabilities = np.diff([0, *(below((edge + 0.5) / 50) for edge in range(50)), 1])
    assert chi_square_passes([counts[place] for place in range(51)], probabilities)
    lengths = [int(row["length"]) for row in rows]
    assert lengths == [int(row["length"]) for row in truth(*job)]
    assert abs(np.corrcoef(drawn, lengths)[0, 1]) < 4 / len(rows) ** 0.5


def test_the_record_counts_a_skipped_row_as_a_gap_and_no_failure():
    Path("t.csv").write_text("length\n5\n900\n6\n0\n7\n8\n")
    job = ["generate", *JOB, "--conditions", "t.csv"]
    succeed(*job, "-o", "whole.fq")
    for index in range(2):
        succeed(*job, "--shard", f"{index}/2", "-o", f"{index}.fq")
    succeed("merge", "0.fq", "1.fq", "-o", "merged.fq")
    for name in ("whole", "merged"):
        counts = json.loads(Path(f"{name}.fq.rt.json").read_text())["counts"]
        assert counts == {
            "unit": "reads",
            "records": 4,
            "failed": 0,
            "gaps": 2,
            "skipped_in_input": 2,
        }


def test_another_fact_about_the_foetus_is_not_taken_for_its_fraction():
    assert from_table("length,fetal_sex\n9,XX\n") == from_table("length\n9\n")


def test_a_heading_that_resembles_a_condition_is_ignored_if_its_cells_do_not():
    text = "length,ff_method,gc_corrected,sample_origin,ff_source\n9,SeqFF,yes,plasma,chrY\n"
    assert from_table(text) == from_table("length\n9\n")
    Path("t.csv").write_text(text + "9,0.1,yes,plasma,chrY\n")
    refuse(
        2, "whether 'ff_method' is the column 'ff'", "generate", *JOB, "-q", "--conditions", "t.csv"
    )
