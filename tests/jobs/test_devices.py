"""--device all. Most use the test backend 'several', which is the CPU as three devices."""

import os
import signal
from pathlib import Path

import pytest

import jobs
import rna
from fragments import quick_model
from gpu import machine
from harness import BUILD, PLUGINS, TINY, refuse, run, succeed, usually
from jobs import EAGER, all_bytes, interrupt, provenance, run_in
from lavapipe import shimmed
from training import job_for

ALL = ["--plugin-path", BUILD / "tests/several", "--backend", "several", "--device", "all"]
LANES = {"plugin": BUILD / "tests/several/several.so", "lanes": 3}
SLOWLY = ["--batch", 1, *EAGER]
CASES = {
    "a.fq.gz": lambda: [*jobs.reads(), "--paired", 30, "--report", "@qc.html"],
    "a.h5": jobs.proteins,
    "folder": jobs.proteins,
    "a.npy": jobs.proteins,
    "a.vcf.gz": jobs.calls,
    "rnas": jobs.rnas,
    "a.cif.gz": jobs.rnas,
}


def devices_of(output):
    return [each["device"] for each in provenance(output)["runs"]]


@pytest.mark.parametrize("name", usually(["a.fq.gz", "a.h5"], CASES))
def test_each_of_the_best_devices_does_a_part_and_the_result_is_one_run_s(name):
    job = [*CASES[name](), "-o", f"@{name}"]
    alone = run_in("one", job)
    done = run_in("all", job, *ALL)
    assert jobs.contents_of("all") == jobs.contents_of("one")
    assert sorted(os.listdir("all")) == sorted(os.listdir("one"))
    assert "using 3 devices of backend several" in done.stderr
    assert done.stderr.count("warning") == alone.stderr.count("warning")
    for output in jobs.outputs_in("all"):
        assert devices_of(f"all/{output}") == ["Card 1", "Card 2", "Card 3"]
    assert "finished" not in run_in("all", job, *ALL).stderr
    before = {path: path.stat().st_mtime_ns for path in Path("all").iterdir()}
    run_in("all", job, *ALL, "--resume")
    assert {path: path.stat().st_mtime_ns for path in Path("all").iterdir()} == before


@pytest.mark.parametrize("name", usually(["a.fq.gz"], CASES))
def test_a_shard_on_many_devices_merges_with_a_shard_on_one(name):
    job = [*CASES[name](), "-o", f"@{name}"]
    run_in("whole", job)
    jobs.shard_and_merge(job, 2, lambda shard: ALL if shard == 1 else [])
    assert jobs.contents_of("merged") == jobs.contents_of("whole")


def test_standard_output_and_a_picked_seed_work():
    job = ["generate", "--model", TINY, "-n", 7, "--length", 9]
    done = succeed(*job, *ALL, env=os.environ | {"TMPDIR": "."})
    (seed,) = [line.split()[2][:-1] for line in done.stderr.splitlines() if "seed" in line]
    assert (done.stdout, os.listdir()) == (succeed(*job, "--seed", seed).stdout, [])


@pytest.mark.parametrize(
    ("first", "then", "number"),
    [(ALL, ALL, signal.SIGKILL), (ALL, [], signal.SIGTERM), ([], ALL, signal.SIGKILL)],
)
def test_it_resumes_on_any_number_of_devices(first, then, number):
    job = ["generate", "--model", quick_model(), "-n", 90, "--length", 9, "-o", "@a.fq.gz"]
    interrupt([*jobs.placed("cut", job), *first, *SLOWLY], 40, number, **(LANES if first else {}))
    if first:
        refuse(2, "it holds an unfinished run; give --resume", *jobs.placed("cut", job), *then)
    assert "resuming after" in run_in("cut", job, *then, "--resume").stderr
    run_in("whole", job, "--seed", provenance("cut/a.fq.gz")["job"]["seed"])
    assert all_bytes("cut") == all_bytes("whole")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_device_ends_the_run_as_a_kill_does_and_it_resumes(number):
    job = [*jobs.reads(90), "--model", quick_model(), "-o", "@a.fq"]
    with jobs.paused([*jobs.placed("cut", job), *ALL, *SLOWLY], 60, **LANES) as running:
        *others, last = jobs.lanes_of(running)
        os.kill(last, number)
        if number != signal.SIGKILL:
            os.kill(last, signal.SIGCONT)
        jobs.await_sigterm(others)
    assert running.returncode == 128 + number
    assert f"ended: {signal.strsignal(number)}; --resume will go on" in running.told
    run_in("cut", job, *ALL, "--resume")
    run_in("whole", job)
    assert all_bytes("cut") == all_bytes("whole")


def test_a_device_that_fails_stops_the_others_and_is_named():
    done = run(*jobs.reads(10**9), *ALL, "-o", "a.fq", env=os.environ | {"RT_BROKEN_CARD": "2"})
    assert done.returncode == 1
    assert "rt: device 2: cannot use backend 'several'" in done.stderr
    assert not Path("a.fq").exists()


def test_a_bad_job_gets_one_error_and_leaves_nothing():
    refuse(2, "there is no layer 9", *jobs.proteins(), "--layers", 9, *ALL, "-o", "a.h5")
    refuse(2, "--device all reads its input twice", *jobs.proteins()[:-1], *ALL, input=">a\nM\n")


def test_with_one_device_or_a_short_task_it_is_a_plain_run():
    assert succeed(*jobs.reads(), "--device", "all").stdout == succeed(*jobs.reads()).stdout
    assert "logits runs on one device" in succeed("logits", "--model", TINY, *ALL).stderr
    assert (
        "train runs on one device"
        in succeed(*job_for("cfdna"), "--steps", 1, "-o", "m", *ALL).stderr
    )
    labels = rna.write_labels(rna.chains_of(9))
    assert "score runs on one device" in succeed("score", "--truth", labels, labels, *ALL).stderr


@pytest.mark.parametrize("backend", usually(["cuda"], ["cuda", "vulkan"]))
def test_gpus_of_one_backend_share_a_job(backend):
    if not (PLUGINS / f"{backend}.so").exists():
        pytest.skip(f"the {backend} backend was not built")
    job = [*jobs.reads(2), "--length", 3, "--precision", "f32"]
    environment = machine(devices=2) if backend == "cuda" else shimmed(devices="did")
    done = succeed(*job, "--device", "all", "-o", "a.fq", backend=backend, env=environment)
    assert f"using 2 devices of backend {backend}" in done.stderr
    assert Path("a.fq").read_text() == succeed(*job).stdout
    assert {each["backend"] for each in provenance("a.fq")["runs"]} == {backend}


def test_lanes_that_lack_records_fail_the_job_until_they_have_computed_them():
    records = {"a": "ACG", "long": "ACG" * 130, "b": "GGAA"}
    job = ["fold", "--model", rna.write_model(), rna.write_fasta(records)]
    done = run(*job, *ALL, "--memory-limit", "12MB", "-o", "a.csv")
    assert (done.returncode, provenance("a.csv")["counts"]["records"]) == (1, 2), done.stderr
    succeed(*job, *ALL, "-o", "a.csv", "--resume")
    assert Path("a.csv").read_text() == succeed(*job).stdout


def test_lanes_replace_no_file_that_the_user_did_not_name():
    Path("out").mkdir()
    for name in ("out/r5.pdb", "s_R2.fq", "p.lane1.json"):
        Path(name).write_text("mine")
    for words in (
        [*jobs.rnas(), "-o", "out"],
        [*jobs.reads(), "--paired", 9, "-o", "s.fq"],
        [*jobs.reads(), "--profile-trace", "p.json"],
    ):
        assert run(*words, *ALL).returncode == 2
    assert {Path(name).read_text() for name in ("out/r5.pdb", "s_R2.fq", "p.lane1.json")} == {
        "mine"
    }
