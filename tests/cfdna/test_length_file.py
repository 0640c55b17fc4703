"""A histogram of lengths reads the same however it was saved, or is refused at its line."""

import gzip
from pathlib import Path

import pytest

from harness import TINY, refuse, succeed

CLEAN = "length,count\n3,1\n5,2\n8,1\n"
JOB = ["generate", "--model", TINY, "-n", 30, "--seed", 1, "--length", "lengths"]


def output_for(content):
    Path("lengths").write_bytes(content if isinstance(content, bytes) else content.encode())
    return succeed(*JOB).stdout


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        "\ufeff3,1\n5,2\n8,1\n",
        CLEAN.encode("utf-16"),
        gzip.compress(CLEAN.encode(), mtime=0),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        "  3   1\n  5\u00a02\n  8   1\n",
        "Fragment sizes, run 7\n\n# note\n" + CLEAN + ",\n\n",
        "2024 cohort\n" + CLEAN,
        '"length","count"\n"3","1"\n"5","2"\n"8","1"\n',
        "count,length\n1,3\n2,5\n1,8\n",
        "percent,length\n(%),(bp)\n25,3\n50,5\n25,8\n",
        "bp,reads\n3,1\n5,2\n8,1\n",
        "8,1,\n5,1,\n3,1,\n5,1,\n",
        "3.0,0.25\n5.0,0.5\n8.0,0.25\n900,0\n0,0\n",
        "3;0,25\n5;0,5\n8;0,25\n",
        "3,1.125\n5,2.250\n8,1.125\n",
        "3,1.000\n5,2\n8,1.0\n",
        "3\t25%\n5\t50 %\n8\t25%\n",
        "length\n5\n3\n8\n5\n",
        "Read length\n5\n3\n8\n5\n",
        ",sample,count,length\n0,a,1,3\n1,a,2,5\n2,,1,8\n",
        "insert_size\tAll_Reads.fr_count\tnote\n3\t1\n5\t2\tpeak\n8\t1\n",
    ],
)
def test_every_way_of_saving_gives_the_same_reads(content):
    assert output_for(content) == output_for(CLEAN)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("3,1\n253,2\n", "lengths:2: the length must be from 1 to 252, not 253"),
        ("3,1\n4.5,2\n", "lengths:2: '4.5' is not a whole number"),
        ("3,1\nTotal,1\n", "lengths:2: 'Total' is not a whole number"),
        ("3,1\n4,-2\n", "lengths:2: '-2' is not a plain count"),
        ("3,1\n4,nan\n", "lengths:2: 'nan' is not a plain count"),
        ("3\t1,234\n", "lengths:1: '1,234' is not a plain count"),
        ("3;1.234\n", "lengths:1: '1.234' is not a plain count"),
        ('3,"1,234"\n', "lengths:1: '1,234' is not a plain count"),
        ("3\t900\n4\t1.500\n", "lengths:2: the other counts are whole"),
        ("3,1,2\n", "lengths:1: cannot tell what the columns hold"),
        ("id,length\n1,16\n2,17\n", "lengths:2: cannot tell what the columns hold"),
        ("id length\n1 16\n2 17\n", "lengths:2: cannot tell what the columns hold"),
        ('"","x"\n"1",16\n', "lengths:2: cannot tell what the columns hold"),
        ("16bp,100\n17,1\n", "lengths:1: '16bp' is not a whole number"),
        ("16 bp\n17\n", "lengths:1: 'bp' is not a plain count"),
        ("length\tcount\n\t100\n", "lengths:2: '' is not a whole number"),
        ("length,count\n3,\n4,\n", "lengths:2: the count is missing"),
        ("length,count\n3,#N/A\n", "lengths:2: '#N/A' is not a plain count"),
        ("length count\n3 NA\n4 1\n", "lengths:2: 'NA' is not a plain count"),
        ("3\n4,1\n", "lengths:2: the lines above have 1 column, and this one has 2"),
        ("3,1\n4\n", "lengths:2: the count is missing"),
        ("length,count\n3,0\n", "lengths: found no length"),
        ("", "lengths: found no length"),
        ("3\0,1\n", "lengths:1: a zero byte"),
        ("3" * 5000, "lengths:1: the line is over 4096 bytes"),
        (
            gzip.compress(CLEAN.encode(), mtime=0)[:-9],
            "lengths: it is damaged or has been cut short",
        ),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_doubtful_file_is_refused_at_its_line(content, words):
    Path("lengths").write_bytes(content if isinstance(content, bytes) else content.encode())
    refuse(2, words, *JOB)


def test_a_note_shows_what_was_read_and_the_file_is_not_overwritten():
    Path("lengths").write_text(CLEAN)
    assert succeed(*JOB).stderr == "rt: lengths: 3 to 8 bases, mean 5.2\n"
    refuse(2, "the output would replace the input", *JOB, "-o", "./lengths")
    assert Path("lengths").read_text() == CLEAN
