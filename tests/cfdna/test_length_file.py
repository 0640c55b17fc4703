"""A histogram of lengths reads the same however it was saved, or is refused at its line."""

import gzip
from pathlib import Path

import pytest

from harness import TINY, refuse, succeed

CLEAN = "length,count\n3,1\n5,2\n8,1\n"
SAMTOOLS = "0\t7\t0\t0\t7\n3\t1\t1\t0\t0\n4\t0\t0\t0\t0\n5\t2\t1\t1\t0\n8\t1\t0\t0\t1\n"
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
        "Length (bp)  Count\n3 1\n5 2 # peak\n8 1\n",
        "# fragment sizes\n3 1\n5 2\n8 1\n",
        "# count length\n1 3\n2 5\n1 8\n",
        "length,fetal_count,count,percent\n3,9,1,25\n5,0,2,50\n8,0,1,25\n",
        "      1 3\n      2 5\n      1 8\n",
        "      2 5\n      1 8\n      1 3\n",
        "## METRICS CLASS\tpicard.analysis.InsertSizeMetrics\nMIN_INSERT_SIZE\tPAIRS\n5\t4\n\n"
        "## HISTOGRAM\tjava.lang.Integer\ninsert_size\tAll_Reads.fr_count\tAll_Reads.rf_count\n"
        "3\t1\t0\n5\t1\t1\n8\t0\t1\n",
        SAMTOOLS,
        "# by samtools\nCHK\t1\t2\t3\nSN\treads:\t8\nFFQ\t1\t0\n"
        + "".join(f"IS\t{line}\n" for line in SAMTOOLS.splitlines())
        + "RL\t75\t8\n",
        "min\tmax\tcount\n3\t3\t1\n4\t4\t0\n5\t5\t2\n8\t8\t1\n#mean: 5.25\n",
        "#bamPEFragmentSize\nSize\tOccurrences\tSample\n3\t1\ta.bam\n5\t2\ta.bam\n8\t1\ta.bam\n",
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
        ("3\n4,1\n", "lengths:2: '4,1' is not a whole number"),
        ("3,1\n4,1,7\n", "lengths:2: the row has more cells"),
        ("3,1\n#N/A,2\n", "lengths:2: '#N/A' is not a whole number"),
        ("#DIV/0!,2\n3,1\n", "lengths:1: '#DIV/0!' is not a whole number"),
        ("length,a_count,b_count\n3,1,0\n", "whether 'a_count' or 'b_count' is the column 'count'"),
        ("length,size,count\n3,4,1\n", "whether 'length' or 'size' is the column 'length'"),
        ("length,cumulative count\n3,1\n", "'cumulative count' holds no plain counts"),
        ("count\n3\n", "cannot tell what the columns hold"),
        ("2 140\n9 141\n2 142\n", "either column could hold the lengths"),
        ("3 140\n85 167\n", "either column could hold the lengths"),
        ("85 167\n42 140\n", "either column could hold the lengths"),
        ("12,140\n85,167\n3,200\n", "either column could hold the lengths"),
        ("    140 2\n    141 9\n    142 2\n", "either column could hold the lengths"),
        ('"x"\n"1" 166\n"2" 140\n"3" 166\n', "either column could hold the lengths"),
        ("3,1,5,0,0\n", "lengths:1: cannot tell what the columns hold"),
        ("min,max,count\n3,5,1\n5,7,1\n", "lengths:3: the bins overlap"),
        ("Size,Occurrences,Sample\n3,1,a\n3,2,b\n", "lengths:3: 'b' is a second sample"),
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


def test_a_bin_s_count_is_shared_among_its_lengths():
    assert output_for("min,max,count\n3,4,2\n5,7,9\n") == output_for("3,1\n4,1\n5,3\n6,3\n7,3\n")


def test_a_column_that_is_not_read_is_named():
    Path("lengths").write_text("length,count,gc,note\n3,1,0.4,a\n")
    assert "rt: lengths: ignoring the columns 'gc', 'note'\n" in succeed(*JOB).stderr


def test_a_heading_that_names_no_length_is_shown_as_it_may_be_a_damaged_row():
    Path("lengths").write_text("about 3\n5\n")
    assert "passing over 'about 3' above the first row" in succeed(*JOB).stderr
    Path("lengths").write_text("~3\n5\n")
    assert "taking the column headed '~3' for the lengths" in succeed(*JOB).stderr


def test_lengths_that_the_model_cannot_make_are_counted_and_left_out_on_request():
    clean = output_for(CLEAN)
    Path("lengths").write_text(CLEAN + "253,2\n0,1\n900,3\n")
    refuse(2, "not 253; --drop-out-of-range would leave out 6 of 10 fragments", *JOB)
    done = succeed(*JOB, "--drop-out-of-range")
    assert done.stdout == clean
    assert "left out 6 of 10 fragments" in done.stderr
    Path("lengths").write_text("300\n")
    refuse(2, "none is in range", *JOB, "--drop-out-of-range")
