"""FASTA as people save it, odd letters, ids, and records that cannot be used."""

import gzip
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from harness import command, refuse, succeed
from proteins import ESM2, ESMC, T5, embed, esm_ids, ids_of, rows, token_rows, write

pytestmark = pytest.mark.tier("quick")

CLEAN = ">a first\nMKTAYIAK\nQRQISFVK\n>b\nGSHMLE\n"


@pytest.fixture(scope="module")
def clean():
    return succeed("embed", "--model", ESM2, input=CLEAN).stdout


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        CLEAN.replace("\n", " \t\n\n"),
        CLEAN.replace("\n", "\n  "),
        CLEAN.replace(">", "> "),
        CLEAN.replace("MKTAYIAK", "mkta yi\u00a0ak"),
        CLEAN.replace("QRQ", "; note\n# note\n! note\nQRQ"),
        "# made by hand\n" + CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.encode("utf-16"),
        gzip.compress(CLEAN[:20].encode()) + gzip.compress(CLEAN[20:].encode()),
        CLEAN.replace("FVK\n>", "FVK>"),
        CLEAN.replace(">a first", '">a first, of two"'),
        CLEAN.replace("FVK", "FVK*").replace("MLE", "MLE**") + "\x1a",
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_result_and_no_message(clean, content):
    done = embed(content)
    assert (done.stdout, done.stderr) == (clean, "")
    assert ids_of(clean) == ["a", "b"]


def test_a_pipe_may_carry_gzip(clean):
    for name in ("-", "/dev/stdin"):
        words = command("embed", "--model", ESM2, name)
        done = subprocess.run(words, input=gzip.compress(CLEAN.encode()), capture_output=True)
        assert done.stdout.decode() == clean


def test_a_title_is_passed_over_with_one_warning(clean):
    done = embed("My proteins\n" + CLEAN)
    assert done.stdout == clean
    assert done.stderr == "rt: warning: in.fasta:1: passing over the text before the first '>'\n"


@pytest.mark.parametrize(
    ("given", "meant", "said"),
    [
        ("MJKJ", "MXKX", "rt: in.fasta: read 2 letters that the model lacks as X\n"),
        ("MK*LV*", "MKXLV", "rt: warning: in.fasta: read 1 '*' inside a sequence as X\n"),
        ("MYL--ki.KN*-", "MYLKIKN", "rt: in.fasta: dropped 4 gaps ('-' or '.')\n"),
    ],
)
def test_odd_letters_are_changed_and_counted(given, meant, said):
    done = embed({"p": given})
    assert (done.stdout, done.stderr) == (embed({"p": meant}).stdout, said)


def test_each_letter_has_its_published_id():
    letters = "LAGVSERTIDPKQNFYMHWCXBUZO"
    assert np.array_equal(rows(letters), token_rows([0, *range(4, 29), 2])[1:-1])
    assert np.array_equal(rows("KA<mask>ISQ"), token_rows([0, 15, 5, 32, 12, 8, 16, 2])[1:-1])
    assert np.array_equal(rows("MY-L.", "--keep-gaps"), token_rows(esm_ids("MY-L."))[1:-1])
    assert np.array_equal(rows("K_|A", model=ESMC), token_rows([0, 15, 32, 31, 5, 2], ESMC)[1:-1])
    found = rows("ALGVSREDTIPKFQNYMHWCX BOUZJ", model=T5)
    assert np.array_equal(found, token_rows([*range(3, 24), *[23] * 5, 1], T5)[:-1])


def test_a_bad_record_is_skipped_by_name_and_the_others_keep_their_ids(clean):
    bad = ">stop\n*\n>empty\n>digit\nMKT\nAY0IA\n>accent\nM\u00e9\n>gaps\n--\n"
    done = embed(CLEAN.replace(">b", bad + ">b"), "--quiet")
    assert done.stdout == clean
    assert done.stderr.replace("rt: warning: in.fasta:", "").splitlines() == [
        "4: 'stop' has no residues; skipped",
        "6: 'empty' has no residues; skipped",
        "9: 'digit' has '0', which is no residue, as character 6; skipped",
        "11: 'accent' has the byte 0xC3, which is no residue, as character 2; skipped",
        "12: 'gaps' has no residues; skipped",
        " skipped 5 of 7 proteins",
    ]
    piped = succeed("embed", "--model", ESM2, input=Path("in.fasta").read_text())
    assert piped.stdout == clean
    assert piped.stderr == done.stderr.replace("in.fasta", "standard input")


def test_a_fault_at_the_end_of_a_file_is_found_before_any_result():
    many = "".join(f">p{i}\nMKTAYIAKQR\n" for i in range(3000))
    job = ["embed", "--model", ESM2, "--strict"]
    refuse(2, "in.fasta:6002: 'z' has '1'", *job, write(many + ">z\nM1\n"))
    refuse(
        2,
        "in.fasta: it is damaged or has been cut short",
        *job,
        write(gzip.compress(many.encode())[:-9]),
    )


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "there are no proteins"),
        (">a\n*\n", "there are no usable proteins"),
        ("MKTAY\n", "in.fasta:1: not FASTA"),
        ("@read\nACGT\n+\n>III\n", "this is FASTQ"),
        (b"\x89HDF\0\0", "this is not text"),
    ],
)
def test_input_with_nothing_to_use_is_an_error_and_leaves_no_file(content, words):
    for output in ("out.tsv", "out.h5", "out/"):
        refuse(
            2,
            words,
            "embed",
            "--model",
            ESM2,
            write(content),
            "-o",
            output,
            warnings="usable" in words,
        )


def test_a_frameshift_that_starts_a_line_is_no_comment():
    assert "in.fasta:3: 'a' has '!'" in embed(">a\nMKTAY\n!IAKQR\n>b\nMK\n").stderr


def test_an_accession_is_found_in_each_of_ncbi_s_forms():
    words = {"gnl|db|id1": "id1", "gi|12|pdb|1JLY|B": "1JLY|B", "gi|12": "gi|12", "lcl|x y|z": "x"}
    assert ids_of(embed(dict.fromkeys(words, "MK"), "--id", "accession").stdout) == [
        *words.values()
    ]


def test_a_record_over_the_limit_is_skipped():
    done = embed({"huge": "A" * (2**20 + 1), "b": "MK"})
    assert ids_of(done.stdout) == ["b"]
    assert "'huge' is over the limit of 1048576 letters" in done.stderr


def test_bases_are_read_as_residues_with_a_warning():
    assert "1 sequence may be DNA or RNA" in embed({"gene": "ACGT" * 20, "p": "ACGT"}).stderr


HEADERS = ["sp|P00193|FER_PEPAS Ferredoxin", "gi|1|dbj|BAA31520.1| x", "AK1H/1-378\ty", "", "=1+2"]


@pytest.mark.parametrize(
    ("rule", "ids"),
    [
        ("word", ["sp|P00193|FER_PEPAS", "gi|1|dbj|BAA31520.1|", "AK1H/1-378"]),
        ("accession", ["P00193", "BAA31520.1", "AK1H/1-378"]),
        ("header", [*HEADERS[:2], "AK1H/1-378 y"]),
    ],
)
def test_one_rule_gives_the_ids(rule, ids):
    done = embed(dict.fromkeys(HEADERS, "MK"), "--id", rule)
    assert ids_of(done.stdout) == [*ids, "seqnum000000006", "'=1+2"]


def test_a_repeated_id_gets_a_suffix_and_both_lines_are_named():
    done = embed(">a\nMK\n>a__2\nMV\n>a again\nML\n>a\nMK\n")
    assert ids_of(done.stdout) == ["a", "a__2", "a__3", "a__4"]
    assert "in.fasta:5: the id 'a' is on line 1 too; this one becomes 'a__3'" in done.stderr
    assert done.stderr.count("\n") == 2


@pytest.mark.parametrize(
    ("rule", "header", "name"),
    [
        ("word", "a{} b", "a{}"),
        ("accession", "sp|a{}|B", "a{}"),
        ("header", "a \xe9{}", "a \xe9{}"),
    ],
)
def test_a_suffix_never_takes_a_later_record_s_own_id(rule, header, name):
    text = "".join(f">{header.format(end)}\nMK\n" for end in ("", "", "__2", "__4", ""))
    done = embed(text.encode("latin-1"), "--id", rule)
    assert ids_of(done.stdout) == [name.format(end) for end in ("", "__3", "__2", "__4", "__5")]


def test_ids_from_a_pipe_are_told_apart_too():
    done = succeed("embed", "--model", T5, input=">a\nM\n>a\nM\n>a__2\nM\n")
    assert ids_of(done.stdout) == ["a", "a__2", "a__2__2"]


@pytest.mark.tier(sanitized="never", reason="slow")
def test_ids_past_what_memory_keeps_are_still_told_apart():
    write("".join(f">{i}\nM\n" for i in [*range(400_000), 7]))
    nowhere = os.environ | {"TMPDIR": "/nonexistent"}
    refuse(1, "set TMPDIR", "embed", "--model", T5, "in.fasta", env=nowhere)
    done = succeed("embed", "--model", T5, "in.fasta", "-o", "out.npy")
    assert done.stderr.endswith("the id '7' is on line 15 too; this one becomes '7__2'\n")
    assert len(set(Path("out.ids.txt").read_text().split())) == 400_001
