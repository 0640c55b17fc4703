"""Status 0 and "finished already" mean that every output is there and whole."""

import json
import os
import signal
from pathlib import Path

import pytest

import jobs
import rna
from harness import run, succeed
from jobs import content, provenance
from proteins import ESM2, random_protein, write

pytestmark = pytest.mark.tier("quick")

TIGHT = {"embed": ["--memory-limit", "2M"], "fold": ["--memory-limit", "12MB"]}


def proteins(count=6):
    """Two need more memory than TIGHT gives, and one is skipped."""
    records = {f"p{i}": random_protein(2500 if i in (1, 4) else 20, i) for i in range(count)}
    return ["embed", "--model", ESM2, write({"empty": ""} | records), "--threads", 1]


def rnas():
    records = {"a": "ACG", "long": "ACG" * 130, "b": "GGAA"}
    return ["fold", "--model", rna.write_model(), rna.write_fasta(records), "--threads", 1]


def fall_short(job, *options):
    done = run(*job, *TIGHT[job[0]], *options)
    assert done.returncode == 1, done.stderr
    assert "which did not fit in memory" in done.stderr.splitlines()[-1]
    return done


@pytest.mark.parametrize(
    ("make", "name"), [(proteins, "a.tsv.gz"), (proteins, "a.npy"), (proteins, "a"), (rnas, "a")]
)
def test_what_did_not_fit_fails_the_job_and_resuming_computes_just_that(make, name):
    job = make()
    succeed(*job, "-o", f"whole-{name}")
    fall_short(job, "-o", name)
    counts = provenance(name)["counts"]
    assert (counts["records"], counts["failed"]) == ((4, 2) if make is proteins else (2, 1))
    short = content(name)
    fall_short(job, "-o", name, "--resume")
    assert content(name) == short
    assert f"computing the {counts['failed']} of" in succeed(*job, "-o", name, "--resume").stderr
    assert content(name) == content(f"whole-{name}")
    assert provenance(name)["counts"] == provenance(f"whole-{name}")["counts"]
    assert not list(Path().rglob("*.rt-spool*"))
    assert "finished already" in succeed(*job, "-o", name, "--resume").stderr


def test_without_a_list_of_what_is_missing_all_is_computed_again():
    job = proteins()
    fall_short(job, "-o", "a.tsv")
    old = {key: value for key, value in provenance("a.tsv").items() if key != "missing"}
    Path("a.tsv.rt.json").write_text(json.dumps(old))
    succeed(*job, "-o", "a.tsv", "--resume")
    assert Path("a.tsv").read_text() == succeed(*job).stdout


def test_resuming_goes_back_for_what_failed_before_the_interruption():
    job = proteins(60)
    jobs.interrupt([*job, *TIGHT["embed"], "--batch", 1, "-o", "a.tsv"], 10, signal.SIGTERM)
    assert jobs.saved_records("a.tsv.rt-spool.state") >= 2
    assert "resuming after" in succeed(*job, "-o", "a.tsv", "--resume").stderr
    assert Path("a.tsv").read_text() == succeed(*job).stdout


def test_a_merge_of_shards_that_lack_records_fails_until_they_have_them():
    job = proteins()
    shards = [["--shard", f"{i}/2", "-o", f"{i}.tsv", "--resume"] for i in range(2)]
    for shard in shards:
        fall_short(job, *shard)
    done = run("merge", "0.tsv", "1.tsv")
    assert (done.returncode, done.stdout) == (1, fall_short(job).stdout)
    assert "1.tsv lacks 1 of" in done.stderr
    for shard in shards:
        succeed(*job, *shard)
    assert succeed("merge", "0.tsv", "1.tsv").stdout == succeed(*job).stdout


def zero(path):
    path.write_bytes(bytes(path.stat().st_size))


def change_last_byte(path):
    path.write_bytes(path.read_bytes()[:-1] + b"?")


@pytest.mark.parametrize(
    ("name", "victim", "damage"),
    [
        ("a.tsv", "a.tsv", change_last_byte),
        ("a.h5", "a.h5", change_last_byte),
        ("a.npy", "a.npy", zero),
        ("a.npy", "a.ids.txt", Path.unlink),
        ("a.npy", "a.ids.txt", zero),
        ("a", "a/p1.pt", zero),
        ("a", "a/p1.pt", lambda path: path.rename("a/notes")),
    ],
)
def test_an_output_that_is_not_as_it_was_written_is_not_finished(name, victim, damage):
    job = [*jobs.proteins(), "-o", name, "--resume"]
    succeed(*job)
    right = Path(victim).read_bytes()
    damage(Path(victim))
    assert "finished already" not in succeed(*job).stderr
    assert Path(victim).read_bytes() == right
    assert "finished already" in succeed(*job).stderr


def test_a_closed_pipe_is_success_only_for_the_only_output():
    reader, writer = os.pipe()
    os.close(reader)
    succeed(*jobs.reads(), stdout=writer)
    for done in (
        run(*jobs.reads(), "--truth", "t.tsv", stdout=writer),
        run(*jobs.reads(), "-o", "a.fq", "--truth", f"/dev/fd/{writer}", pass_fds=[writer]),
    ):
        assert (done.returncode, os.listdir()) == (1, [])
        assert "Broken pipe, so the other outputs are not whole" in done.stderr
    os.close(writer)


def test_the_first_skipped_records_are_named_and_all_are_counted():
    records = {f"bad{i}": "" for i in range(100)} | {"good": "MK"}
    lines = succeed("embed", "--model", ESM2, write(records)).stderr.splitlines()
    assert sum(line.endswith("; skipped") for line in lines) == 20
    assert "skipped 100 of 101 proteins" in lines[-1]
