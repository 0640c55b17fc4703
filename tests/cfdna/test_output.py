"""What rt generate writes, and that a file has its final name only when whole."""

import gzip
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import TINY, command, refuse, run, small_disk, succeed, truth
from jobs import paused
from models import write_constant_model

pytestmark = pytest.mark.tier("quick")

JOB = ["generate", "--model", TINY, "--seed", 1, "-n", 12, "--length", "normal:20,4"]
ENDLESS = [*JOB, "-n", 10**9, "--batch", 4]
BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")


@pytest.mark.parametrize(("extra", "letter"), [([], "?"), (["--quality", 93], "~")])
def test_fastq_has_the_original_names_and_qualities(extra, letter):
    lines = succeed(*JOB, *extra).stdout.split("\n")
    assert lines.pop() == ""
    assert lines[0::4] == [f"@synthetic_cfdna_{index:08d}" for index in range(12)]
    assert all(re.fullmatch("[ACGT]+", bases) for bases in lines[1::4])
    assert lines[2::4] == ["+"] * 12
    assert lines[3::4] == [letter * len(bases) for bases in lines[1::4]]


def test_the_table_tells_the_truth_about_each_read():
    rows = truth(*JOB[1:], "--gc", 0.55, "--ff", "none")
    fastq = succeed(*JOB, "--gc", 0.55, "--ff", "none").stdout.splitlines()
    assert [("@" + row["id"], row["sequence"]) for row in rows] == [
        *zip(fastq[0::4], fastq[1::4], strict=True)
    ]
    for row in rows:
        bases = row["sequence"]
        assert int(row["length"]) == int(row["target_length"]) == len(bases)
        assert float(row["gc"]) == pytest.approx(sum(map(bases.count, "GC")) / len(bases))
        assert (row["origin"], row["target_gc"], row["ff"]) == ("NA", "0.55", "NA")


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *[("a.fq", "fastq"), ("reads", "fastq"), ("a.fastq.gz", "fastq"), ("a.fa", "fasta")],
        *[("A.FASTA.GZ", "fasta"), ("a.tsv", "tsv"), ("a.tsv.bgz", "tsv")],
    ],
)
def test_the_name_chooses_the_format_and_compression(name, kind):
    assert succeed(*JOB, "-o", name).stdout == ""
    data = Path(name).read_bytes()
    if name.lower().endswith("gz"):
        assert data.endswith(BGZF_END)
        data = gzip.decompress(data)
    assert data.decode() == succeed(*JOB, "--format", kind).stdout
    assert data[:1] == {"fastq": b"@", "fasta": b">", "tsv": b"i"}[kind]
    assert sorted(os.listdir()) == [name, f"{name}.rt.json"]


def test_many_compressed_blocks_join_up_and_empty_reads_are_written():
    model = write_constant_model([0] * 5 + [50] + [0] * 58)
    job = [*JOB, "--model", model, "-n", 9000, "--allow-short"]
    succeed(*job, "-o", "a.gz")
    expected = "".join(f"@synthetic_cfdna_{index:08d}\n\n+\n\n" for index in range(9000))
    assert gzip.decompress(Path("a.gz").read_bytes()).decode() == expected


def test_no_reads_make_a_valid_empty_file():
    succeed(*JOB, "-n", 0, "-o", "a.fq.gz")
    assert Path("a.fq.gz").read_bytes() == BGZF_END
    assert truth(*JOB[1:], "-n", 0) == []


@pytest.mark.parametrize("name", ["a.fastq", "a.fastq.gz"])
@pytest.mark.parametrize("old", [None, "the earlier run"])
def test_a_full_disk_leaves_no_partial_file_and_keeps_the_old_one(name, old):
    if old:
        Path(name).write_text(old)

    job = [*JOB, "-n", 600, "--save-seconds", 1000]
    done = run(*job, "-o", name, **small_disk(4000))
    assert (done.returncode, f"{name}: cannot write" in done.stderr) == (1, True)
    assert Path(name).exists() == bool(old)
    assert old is None or Path(name).read_text() == old


def test_a_full_device_is_an_error():
    refuse(1, "/dev/full: cannot write: No space left on device", *JOB, "-o", "/dev/full")
    with open("/dev/full", "w") as full:
        refuse(1, "standard output: No space left on device", *JOB, stdout=full)
        refuse(1, "standard output: No space left on device", "plugins", stdout=full)


@pytest.mark.parametrize(
    ("name", "words"), [("no/a.fq", "No such file"), (".", "Is a directory"), ("", "is empty")]
)
def test_an_impossible_name_is_refused_before_any_work(name, words):
    refuse(2, words, *ENDLESS, "-o", name)


def test_a_closed_pipe_ends_the_run_quietly():
    with subprocess.Popen(command(*ENDLESS), stdout=subprocess.PIPE, stderr=subprocess.PIPE) as job:
        assert job.stdout.readline() == b"@synthetic_cfdna_00000000\n"
        job.stdout.close()
        assert (job.stderr.read(), job.wait()) == (b"", 0)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_a_signal_leaves_nothing_under_the_final_name_and_the_next_run_works(number):
    def restore():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with paused([*ENDLESS, "-o", "a.fq"], 100, preexec_fn=restore) as job:
        try:
            refuse(1, "a.fq: another run is writing it", *JOB, "-o", "a.fq")
        finally:
            job.send_signal(number)
    assert job.returncode == -number
    assert all(name.startswith("a.fq.rt-spool") for name in os.listdir())
    succeed(*JOB, "-n", 1, "-o", "a.fq")
    assert sorted(os.listdir()) == ["a.fq", "a.fq.rt.json"]
    assert Path("a.fq").read_text() == succeed(*JOB, "-n", 1).stdout


def test_replacing_a_file_keeps_its_links_and_permissions():
    Path("real.fq").write_text("old")
    Path("real.fq").chmod(0o600)
    Path("link.fq").symlink_to("real.fq")
    succeed(*JOB, "-o", "link.fq")
    assert Path("link.fq").is_symlink()
    assert Path("real.fq").read_text() == succeed(*JOB).stdout
    assert Path("real.fq").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("name", ["-", "/dev/stdout"])
def test_naming_standard_output_appends_where_the_shell_asked(name):
    Path("log").write_text("before\n")
    with open("log", "a") as log:
        assert run(*JOB, "-o", name, stdout=log).returncode == 0
    assert Path("log").read_text() == "before\n" + succeed(*JOB).stdout


def test_a_link_to_a_file_that_is_not_there_yet_is_followed():
    for folder in ("links", "scratch"):
        Path(folder).mkdir()
    Path("links/a.fq").symlink_to("../scratch/a.fq")
    succeed(*JOB, "-o", "links/a.fq")
    assert Path("links/a.fq").is_symlink()
    assert Path("scratch/a.fq").read_text() == succeed(*JOB).stdout
    Path("loop").symlink_to("loop")
    refuse(2, "Too many levels of symbolic links", *JOB, "-o", "loop")


def test_messages_stay_out_of_the_file_when_standard_error_is_closed():
    job = [*JOB, "--ff", 0.2]
    succeed(*job, "-o", "a.fq", preexec_fn=lambda: os.close(2))
    assert Path("a.fq").read_text() == succeed(*job).stdout
    refuse(1, "cannot write to standard output", *JOB, preexec_fn=lambda: os.close(1))


def test_only_the_last_ending_of_a_name_counts():
    assert succeed(*JOB, "-o", "run.7.fq").stderr == ""


@pytest.mark.parametrize("flag", ["-o", "--truth"])
@pytest.mark.parametrize("name", ["model.safetensors", "config.json"])
def test_no_output_replaces_a_file_of_the_model(flag, name):
    shutil.copytree(TINY, "model")
    Path("link").symlink_to("model")
    job = [*JOB, "--model", "model", "--format", "fastq", flag]
    refuse(2, "the output would replace the model", *job, f"link/{name}")
    assert Path("model", name).read_bytes() == (TINY / name).read_bytes()
    for _ in range(2):
        succeed(*job, "model/beside.tsv")
