"""--report: its numbers against the fragments, and its page against its numbers."""

import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from fragments import (
    IDLE,
    duplication,
    expected_counts,
    expected_summary,
    numbers_in,
    quick_model,
    text_of,
    truth_rows,
)
from harness import TINY, succeed, usually

pytestmark = pytest.mark.tier("quick")

JOB = ["generate", "--seed", 1, "--threads", 1, "-o", "t.tsv", "--report", "qc.html"]


def plots():
    """Each must be well-formed, and have only finite numbers."""
    found = re.findall("<svg.*?</svg>", text_of("qc.html"), re.S)
    assert not any(re.search(r"\b(nan|inf)\b", each) for each in found)
    return {(root := ElementTree.fromstring(each)).get("aria-label"): root for each in found}


@pytest.mark.parametrize(
    ("logits", "arguments", "longest", "drawn"),
    [
        ([0.3, 0, -0.4, 0.2], "-n 300 --ff 0.3 --gc normal:0.42,0.05", 220, 8),
        ([0.3, 0, -0.4, 0.2, -1, -1], "-n 3000 --length 12 --allow-short --top-p 1", 12, 8),
        ([0.3, 0, -0.4, 0.2], "-n 50 --length 1 --gc none", 1, 4),
        ([50, 0, 0, 0], "-n 5 --length 252 --gc 1", 252, 8),
        ([0, 0, 0, 0, 0, 50], "-n 5 --length 9 --allow-short", 9, 2),
        ([0, 0, 0, 0], "-n 0 --length 9", 9, 0),
    ],
    ids=["plasma", "short", "one base", "one letter", "empty reads", "no reads"],
)
def test_every_number_is_what_the_fragments_give(logits, arguments, longest, drawn):
    succeed(*JOB, "--model", quick_model(logits), *arguments.split())
    rows, found = truth_rows("t.tsv"), numbers_in("qc.html")
    assert [*found] == ["format", "format_version", "settings", "summary", "counts"]
    assert (found["format"], found["format_version"]) == ("rt-cfdna-report", 1)
    assert found["counts"] == expected_counts(rows, longest)
    assert found["summary"] == expected_summary(rows)
    assert len(plots()) == drawn


def test_the_page_shows_its_numbers():
    succeed(*JOB, "--model", TINY, *IDLE, "-n", 1500, "--ff", 0.3)
    numbers, page = numbers_in("qc.html"), text_of("qc.html")
    summary = numbers["summary"]
    assert re.findall("<dd>([^<]*)<small>", page) == [
        *["1,500", f"{summary['mean_length']:.1f}", f"{summary['fetal_share']:.2%}"],
        *[f"{summary['gc']:.1%}", f"{summary['cpg_ratio']:.3f}"],
        *[f"{summary['motif_diversity']:.3f}", "0.00%"],
    ]

    def heights(name, style=""):
        bars = [bar for bar in plots()[name].iter("rect") if len(bar) and style in bar.get("class")]
        return [float(bar.get("height")) for bar in bars]

    fetal = [row[2] for row in numbers["counts"]["lengths"] if row[2]]
    motifs = numbers["counts"]["end_motifs"]
    for found, counts in [
        (heights("Fragment lengths", "accent"), fetal),
        (heights("All end motifs"), motifs),
        (heights("The commonest end motifs"), sorted(motifs, reverse=True)[:20]),
    ]:
        assert found == pytest.approx([n * max(found) / max(counts) for n in counts], abs=0.11)


def test_the_report_is_of_the_fragments_whatever_sequences_them():
    job = [*JOB, "--model", TINY, "-n", 9, "--length", 20]
    succeed(*job)
    page = text_of("qc.html")
    succeed(*job, "-o", "s.fq", "--paired", 30, "--quality-profile", "linear:3,3", "--batch", 2)
    assert text_of("qc.html") == page


def test_the_page_stands_alone_and_a_name_is_never_markup():
    name = '<script>"a\\b"&\t\udce9</script><!--.txt'
    Path(name).parent.mkdir()
    Path(name).write_text("9\n")
    succeed(*JOB, "--model", TINY, "-n", 3, "--quiet", "--length", name)
    page = text_of("qc.html")
    assert numbers_in("qc.html")["settings"]["length"] == name.replace("\udce9", "é")
    assert re.findall("<script[^>]*>|<!--", page) == [
        '<script type="application/json" id="rt-report">'
    ]
    assert re.findall(r"(?:src|href)=\S*|url\(|@import", page) == ['href="data:,">']


MIXTURES = ["1,3\n11,100\n12,100", "10", "13", "15", "40", "5,1\n40,20", "6,1\n40,20", "7,1\n40,10"]
QUICK = [(250000, MIXTURES[0]), (110000, "30")]


@pytest.mark.parametrize(
    ("count", "lengths"), usually(QUICK, QUICK + [(2000000, each) for each in MIXTURES])
)
def test_duplicates_past_the_sample_are_estimated_closely(count, lengths):
    """Four sequences of one base are too few for the sample to be sure of, but very common."""
    Path("lengths.csv").write_text(lengths)
    succeed(*JOB, "--model", TINY, *IDLE, "-n", count, "--length", "lengths.csv", "-o", "t.fa")
    repeats, levels = duplication(text_of("t.fa").split()[1::2])
    found = numbers_in("qc.html")["summary"]
    assert not found["duplicates_exact"]
    assert found["duplicates"] == pytest.approx(repeats, abs=0.005 * count if repeats else 0)
    assert found["duplicate_levels"] == pytest.approx(levels, abs=0.01 * count)
