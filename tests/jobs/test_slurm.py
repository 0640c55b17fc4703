"""rt-slurm on a real Slurm, with a node whose GPU is lavapipe and two that have none."""

import gzip
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

import jobs
from harness import PLUGINS, PROGRAM, ROOT, output_of, succeed
from lavapipe import shimmed
from slurm import cluster, job_field, wait_until

pytestmark = pytest.mark.tier("full")


@pytest.fixture(scope="module", autouse=True)
def _cluster(tmp_path_factory):
    if not (PLUGINS / "vulkan.so").exists():
        pytest.skip("the Vulkan backend was not built")
    # The shim makes lavapipe a discrete GPU, since a software device never wins over the CPU.
    gpu = {key: each for key, each in shimmed(devices="d").items() if os.environ.get(key) != each}
    gpu["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    del gpu["VK_INSTANCE_LAYERS"]
    with cluster({"cpu0": {}, "cpu1": {}, "gpu": gpu}):
        yield


# On a node with no GPU, a shard's first attempt waits for the test, and then goes slowly.
HELD = f"""#!/bin/sh
if [ -z "$SLURM_ARRAY_TASK_ID" ] || [ -n "$SLURM_RESTART_COUNT$RT_SHIM_DEVICES" ]; then
    exec {PROGRAM} "$@"
fi
echo $$ > held.$SLURM_ARRAY_TASK_ID
kill -STOP $$
exec {PROGRAM} "$@" --batch 1 --save-seconds 0
"""


def submit(count, *words, options=(), held=False):
    if held:
        Path("held").write_text(HELD)
        Path("held").chmod(0o755)
    environment = os.environ | {"RT": "./held" if held else str(PROGRAM)}
    words = [ROOT / "scripts/rt-slurm", count, *options, "--", *words, "--threads", 1]
    return output_of(*words, env=environment).split()


def ended(job):
    states = ["COMPLETED", "FAILED", "CANCELLED"]
    return wait_until(lambda: [each for each in job_field(job, "State") if each in states])[0]


def stop_when_saved(work, shard):
    """Pauses a shard's rt once it has saved some records, and gives its process and that number."""
    held = Path(f"held.{shard}")
    process = int(wait_until(lambda: held.exists() and held.read_text()))
    wait_until(lambda: "(stopped)" in Path(f"/proc/{process}/status").read_text())

    def saved():
        return sum(map(jobs.saved_records, Path(work).glob(f"shards/{shard}/0/*.state")))

    os.kill(process, signal.SIGCONT)
    wait_until(saved, pause=0.001)
    os.kill(process, signal.SIGSTOP)
    return process, saved()


def shards_by_node(array):
    def started():
        lines = output_of("squeue", "-h", "-j", array, "-t", "RUNNING", "-o", "%N %K").splitlines()
        return len(lines) == 3 and dict(map(str.split, lines))

    return wait_until(started, pause=0.05)


def test_a_mixed_array_with_a_kill_and_a_pre_emption_yields_every_record_once():
    count = 1200
    job = [*jobs.reads(count), "--length", "normal:6,1", "--precision", "f32", "--speculate", 0]
    array, merge = submit(3, *job, "-o", "reads.fastq.gz", held=True)
    work = "reads.fastq.gz.rt-slurm"
    shards = shards_by_node(array)
    killed, preempted = shards["cpu0"], shards["cpu1"]
    paused = {shard: stop_when_saved(work, shard) for shard in (killed, preempted)}
    os.kill(paused[killed][0], signal.SIGKILL)
    output_of("sbatch", "-p", "urgent", "-w", "cpu1", "-o", "/dev/null", "--wrap", "true")
    assert ended(merge) == "COMPLETED"

    logs = {shard: Path(f"{work}/shard-{shard}.log").read_text() for shard in shards.values()}
    assert "rt was killed by signal 9; requeueing" in logs[killed]
    assert "DUE TO PREEMPTION" in logs[preempted]
    assert "chose backend vulkan" in logs[shards["gpu"]]
    for shard, (_, saved) in paused.items():
        assert saved <= int(re.search(r"resuming after (\d+)", logs[shard])[1]) < count / 3
    assert sorted(os.listdir(work)) == ["merge.log", *[f"shard-{i}.log" for i in range(3)]]

    found = gzip.decompress(Path("reads.fastq.gz").read_bytes()).decode().splitlines()
    expected = succeed(*job, "--threads", 1).stdout.splitlines()
    assert found[0::4] == [f"@synthetic_cfdna_{index:08d}" for index in range(count)]
    assert [len(line) for line in found] == [len(line) for line in expected]
    # Rounding on another backend may turn a rare close call.
    assert sum(a != b for a, b in zip(found, expected, strict=True)) <= count / 1000
    runs = jobs.provenance("reads.fastq.gz")["runs"]
    assert {each["backend"] for each in runs} == {"cpu", "vulkan"}
    assert sum(each["records"] for each in runs) == count


def test_a_task_near_its_time_limit_saves_and_is_requeued():
    job = jobs.reads(500)
    options = ["--exclude", "gpu", "--time=60"]
    array, merge = submit(1, *job, "-o", "a.fq", options=options, held=True)
    process, _ = stop_when_saved("a.fq.rt-slurm", 0)
    output_of("scancel", "--batch", "--signal=USR1", array)
    status = Path(f"/proc/{process}/status")
    wait_until(lambda: int(re.search(r"ShdPnd:\s*(\w+)", status.read_text())[1], 16))
    os.kill(process, signal.SIGCONT)
    assert ended(merge) == "COMPLETED"
    assert "the time limit is near" in Path("a.fq.rt-slurm/shard-0.log").read_text()
    assert Path("a.fq").read_text() == succeed(*job, "--threads", 1).stdout


@pytest.mark.parametrize(
    ("make", "outputs"),
    [
        (jobs.proteins, ["-o", "@folder/"]),
        (jobs.rnas, ["-o", "@out"]),
        (jobs.structures, ["-o", "@scores.csv"]),
        (jobs.every_mutant, ["-o", "@a b.csv", "--heatmap", "@map.svg"]),
        (jobs.reads, ["--paired", 30, "-o", "@s.fq.gz", "--report", "@qc.html"]),
    ],
)
def test_every_output_of_a_job_is_merged(make, outputs):
    job = [*make(), *outputs]
    jobs.run_in("whole", job)
    Path("merged").mkdir()
    _, merge = submit(2, *jobs.placed("merged", job), options=["--exclude=gpu"])
    assert ended(merge) == "COMPLETED"
    assert jobs.contents_of("merged") == jobs.contents_of("whole") != {}


def test_a_failed_array_cancels_its_merge_and_can_be_given_again():
    job = jobs.proteins()
    Path("in.fasta").rename("later")
    array, merge = submit(2, *job, "-o", "a.h5", options=["--exclude=gpu"])
    assert (ended(merge), ended(array)) == ("CANCELLED", "FAILED")
    wait_until(lambda: not output_of("squeue", "-h"))
    Path("later").rename("in.fasta")
    assert ended(submit(2, *job, "-o", "a.h5", options=["--exclude=gpu"])[1]) == "COMPLETED"
    succeed(*job, "-o", "b.h5")
    assert jobs.content("a.h5") == jobs.content("b.h5")


def test_a_cancelled_task_stays_cancelled():
    array, merge = submit(1, *jobs.reads(10**9), "-o", "a.fq", options=["--exclude=gpu"])
    wait_until(lambda: list(Path().glob("a.fq.rt-slurm/shards/0/0/*.state")))
    output_of("scancel", array)
    assert (ended(array), ended(merge)) == ("CANCELLED", "CANCELLED")
    assert "requeueing" not in Path("a.fq.rt-slurm/shard-0.log").read_text()


def test_another_command_is_refused_while_the_pieces_of_one_are_there():
    Path("a.tsv.rt-slurm/shards/0/0").mkdir(parents=True)
    Path("a.tsv.rt-slurm/shards/0/0/a.tsv").touch()
    Path("a.tsv.rt-slurm/command").write_text("3 'embed'\n")
    with pytest.raises(subprocess.CalledProcessError, match="exit status 2"):
        submit(2, *jobs.proteins(), "-o", "a.tsv")
