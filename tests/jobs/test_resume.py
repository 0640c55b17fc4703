"""--resume loses and repeats nothing, and refuses what is not the same job."""

import json
import os
import random
import re
import shutil
import signal
import zlib
from pathlib import Path

import pytest

import jobs
from fragments import quick_model
from harness import refuse, run, small_disk, succeed, usually
from jobs import EAGER, all_bytes, interrupt, placed, provenance, run_in, saved_records
from proteins import ESM2, SHORT, changed_model

pytestmark = pytest.mark.tier("quick")

# Each has many steps, and enough text for several blocks of BGZF.
KILLED = {
    "a.fastq.gz": lambda: [*KILLED["tiny.fastq.gz"](), "--model", quick_model(), "--length", 40],
    "tiny.fastq.gz": lambda: [*jobs.reads(1500), "--batch", 32, "--speculate", 2],
    "a.h5": lambda: [*jobs.proteins(200), "--batch", 300],
    "a.vcf.gz": lambda: [*jobs.calls(60, "NOTE=" + "ACGT" * 800), "--batch", 60],
    "folder": lambda: [*jobs.proteins(100), "--batch", 100],
    "rnas": lambda: jobs.rnas(40),
    "a.npy": lambda: [*jobs.proteins(400), "--batch", 300, "--shard", "1/2"],
    "a.csv": lambda: [
        *jobs.every_mutant(),
        "--sequence",
        SHORT * 2,
        "--batch",
        48,
        "--heatmap",
        "@a.svg",
    ],
    "a.fq.gz": lambda: [*KILLED["a.fastq.gz"](), "--paired", 20, "--report", "@qc.html"],
}
USUAL = ["a.fastq.gz", "a.h5", "a.vcf.gz"]


@pytest.mark.parametrize(
    ("name", "seed"),
    usually([(name, 0) for name in USUAL], [(name, seed) for name in KILLED for seed in range(17)]),
)
def test_kills_at_random_steps_lose_and_repeat_nothing(name, seed):
    """A kill of a job that saves rarely leaves more in the spool than the state knows of."""
    job = [*KILLED[name](), "-o", f"@{name}", "--resume"]
    steps = jobs.steps_of(placed("whole", job))
    draws = random.Random(f"{name} {seed}")
    kills = [(signal.SIGKILL, 0), (signal.SIGKILL, 3600), (signal.SIGTERM, 3600)]

    def resumed(messages):
        return sum(map(int, re.findall(r"resuming after (\d+)", messages)))

    saved = 0
    for number, seconds in draws.sample(kills, len(kills)):
        step = draws.randint(steps // 6, steps * 3 // 10)
        told = interrupt([*placed("cut", job), "--save-seconds", seconds], step, number)
        assert resumed(told) == saved
        saved = max(map(saved_records, Path().glob("cut/*.state")), default=0)
    assert resumed(run_in("cut", job).stderr) == saved > 0
    assert all_bytes("cut") == all_bytes("whole")
    for output in jobs.outputs_in("cut"):
        found = provenance(f"cut/{output}")
        assert found["counts"] == provenance(f"whole/{output}")["counts"]
        assert [each["records"] for each in found["runs"]] == [found["counts"]["records"]]


@pytest.fixture(scope="module")
def interrupted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("interrupted")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        job = [*jobs.proteins(300), "--model", changed_model()]
        succeed(*job, "-o", "whole.tsv")
        interrupt([*job, "--batch", 1, "-o", "a.tsv", *EAGER], 10)
    return folder, [*job, "-o", "a.tsv", "--resume"]


@pytest.fixture
def job(interrupted):
    shutil.copytree(interrupted[0], ".", dirs_exist_ok=True)
    return interrupted[1]


def rewrite_state(change, path="a.tsv.rt-spool.state"):
    line, rest = Path(path).read_bytes().split(b"\n", 1)
    state = json.loads(line)
    change(state)
    data = json.dumps(state).encode() + b"\n" + rest[:-4]
    Path(path).write_bytes(data + zlib.crc32(data).to_bytes(4, "little"))


def test_what_does_not_define_the_result_may_change(job):
    Path("in.fasta").rename("moved.fasta")
    Path("model").rename("moved")
    config = Path("moved/config.json")
    config.write_text(json.dumps(json.loads(config.read_text()), indent=3, sort_keys=True))
    job = ["moved.fasta" if word == "in.fasta" else word for word in job]
    changes = ["--model", "moved", "--batch", 999, "--threads", 2, "--precision", "bf16"]
    assert "resuming after" in succeed(*job, *changes, "--layers", "-1").stderr
    assert Path("a.tsv").read_text() == Path("whole.tsv").read_text()


def other_weights():
    changed_model(lambda tensors: {name: each * 1.01 for name, each in tensors.items()})


def other_input():
    Path("in.fasta").write_text(Path("in.fasta").read_text().replace("about 299", "about 298"))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (other_weights, "its model has other weights"),
        (
            lambda: changed_model(token_dropout=False) and None,
            "its model has another configuration",
        ),
        (other_input, "its 'input' has other contents"),
        (lambda: ["--layers", 1], "its layers is [-1], not [1]"),
        (lambda: ["--precision", "f32"], "its precision is bf16, not f32"),
        (lambda: ["--format", "npy"], "its format is tsv, not npy"),
        (lambda: ["--shard", "0/2"], "it is shard 0/1, not 0/2"),
    ],
)
def test_another_job_is_refused_and_the_work_stays(job, change, words):
    options = change() or []
    before = all_bytes(".")
    refuse(2, f"cannot resume, as the unfinished run is of another job: {words}", *job, *options)
    assert all_bytes(".") == before


def flip(path, at):
    data = bytearray(Path(path).read_bytes())
    data[at] ^= 1
    Path(path).write_bytes(data)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda: flip("a.tsv.rt-spool", 20), "a.tsv.rt-spool: cannot resume, as it is missing or"),
        (lambda: os.truncate("a.tsv.rt-spool", 20), "remove a.tsv.rt-spool.state to start afresh"),
        (lambda: flip("a.tsv.rt-spool.state", -1), "it is damaged: its checksum is wrong"),
        (lambda: os.truncate("a.tsv.rt-spool.state", 0), "it is damaged"),
        (lambda: rewrite_state(lambda each: each.update(format_version=2)), "from a later rt"),
        (lambda: rewrite_state(lambda each: each.update(summary_bytes=9)), "do not fill it"),
    ],
)
def test_damage_is_refused_and_a_plain_run_starts_afresh(job, damage, words):
    damage()
    refuse(2, words, *job)
    succeed(*job[:-1])
    assert Path("a.tsv").read_text() == Path("whole.tsv").read_text()


def test_forgetting_the_option_does_not_throw_much_work_away(job):
    rewrite_state(lambda state: state["runs"][0].update(seconds=7200))
    refuse(2, "it holds 120 minutes of an unfinished run; give --resume", *job[:-1])
    rewrite_state(lambda state: state["runs"][0].update(seconds=60))
    assert "starting afresh; --resume would have kept" in succeed(*job[:-1]).stderr


def test_a_finished_job_is_left_alone_unless_its_output_has_gone(job):
    succeed(*job)
    before = Path("a.tsv").stat()
    assert "a.tsv: it is finished already" in succeed(*job).stderr
    assert (before.st_ino, before.st_mtime_ns) == (
        (now := Path("a.tsv").stat()).st_ino,
        now.st_mtime_ns,
    )
    refuse(2, "it is the result of another job: its layers is", *job, "--layers", 0)
    Path("a.tsv").unlink()
    succeed(*job)
    assert Path("a.tsv").read_text() == Path("whole.tsv").read_text()


def test_a_seed_that_was_picked_is_kept_and_sigterm_saves_the_latest_work():
    job = ["generate", "--model", quick_model(), "-n", 200, "--length", 9]
    told = interrupt([*job, "--batch", 1, "-o", "a.fq"], 100, signal.SIGTERM)
    lines = Path("a.fq.rt-spool").read_text().count("\n")
    assert saved_records("a.fq.rt-spool.state") * 4 == lines > 0
    refuse(2, "its seed is", *job, "-o", "a.fq", "--resume", "--seed", 1)
    for _ in range(2):
        succeed(*job, "-o", "a.fq", "--resume")
    seed = re.search(r"seed (\d+)", told)[1]
    assert Path("a.fq").read_text() == succeed(*job, "--seed", seed).stdout


@pytest.mark.parametrize(("name", "limit"), [("a.tsv", 30_000), ("a.h5", 20_000), ("a.h5", 50_000)])
def test_a_full_disk_loses_no_saved_work(name, limit):
    """The spool of a.h5 has 37,000 bytes, so the larger limit is met while HDF5 is assembled."""
    job = [*jobs.proteins(160), "--batch", 200, "--save-seconds", 0, "-o", f"@{name}"]
    run_in("whole", job)

    # HDF5 keeps what it could not close.
    leaky = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}
    done = run(*placed("cut", job), **small_disk(limit), env=leaky)
    saved = int(re.search(r"File too large; --resume will go on after (\d+) pro", done.stderr)[1])
    assert (done.returncode, saved == 160) == (1, limit == 50_000)
    assert f"resuming after {saved} " in run_in("cut", job, "--resume").stderr
    assert all_bytes("cut") == all_bytes("whole")


def test_it_needs_files():
    job = ["embed", "--model", ESM2, "--resume"]
    refuse(2, "standard input: --resume reads its input twice", *job, "-o", "a.h5", input=">a\nM\n")
    for output in ([], ["-o", "/dev/null"]):
        refuse(2, "--resume needs output that goes to a file", *jobs.reads(), "--resume", *output)
