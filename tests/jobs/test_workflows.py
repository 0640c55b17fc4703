"""The Snakemake workflow under Snakemake, and the Nextflow module's shell scripts under bash."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import jobs
from harness import PROGRAM, ROOT, output_of, succeed
from slurm import cluster

pytestmark = pytest.mark.tier("full")

SNAKEFILE = ROOT / "workflows/Snakefile"
SLURM_PROGRAMS = "sacct sacctmgr sbatch scancel scontrol sinfo squeue srun sshare"
JOBS = {
    "generate": (jobs.reads, {"-o": "reads.fastq.gz"}),
    "pairs": (
        lambda: [*jobs.reads(), "--paired", 30],
        {"-o": "a 1.fq.gz", "--output2": "a 2.fq.gz", "--report": "qc.html"},
    ),
    "embed": (jobs.proteins, {"-o": "proteins.h5"}),
    "array": (jobs.proteins, {"-o": "proteins.npy"}),
    "folder": (jobs.proteins, {"-o": "proteins/"}),
    "mutants": (jobs.every_mutant, {"-o": "scores.csv", "--heatmap": "map.svg"}),
    "fold": (jobs.rnas, {"-o": "structures"}),
    "variants": (jobs.calls, {"-o": "scored.vcf.gz"}),
}
each_job = pytest.mark.parametrize(("make", "outputs"), JOBS.values(), ids=JOBS.keys())


@pytest.fixture(autouse=True)
def _rt_on_the_path(monkeypatch):
    monkeypatch.setenv("PATH", f"{PROGRAM.parent}:{os.environ['PATH']}")
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cache").absolute()))


def wrap(monkeypatch, program, first):
    """Puts a script on the PATH that runs a line of shell, and then the program."""
    script = Path("bin", program).absolute()
    script.parent.mkdir(exist_ok=True)
    script.write_text(f'#!/bin/bash\n{first}\nexec {shutil.which(program)} "$@"\n')
    script.chmod(0o755)
    monkeypatch.setenv("PATH", f"{script.parent}:{os.environ['PATH']}")


def line_of(job):
    return shlex.join(map(str, [*job, "--backend", "cpu"]))


def in_folder(folder, outputs):
    return [word for flag, name in outputs.items() for word in (flag, f"{folder}/{name}")]


def plain_run(job, outputs):
    jobs.run_in("whole", job, *in_folder("whole", outputs))
    found = jobs.contents_of("whole")
    assert len(found) == len(outputs)
    return found


def config_of(job, outputs, shards=3):
    paths = {flag: f"merged/{name}" for flag, name in outputs.items()}
    output = paths.pop("-o")
    return {"command": line_of(job), "output": output, "other_outputs": paths, "shards": shards}


def snakemake(config, *options, status=0, snakefile=SNAKEFILE):
    """Gives all that it printed."""
    Path("job.json").write_text(json.dumps(config))
    words = ["--snakefile", snakefile, "--configfile", "job.json", "--cores", "1", *options]
    done = subprocess.run(
        [sys.executable, "-m", "snakemake", *words],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    assert done.returncode == status, done.stdout
    return done.stdout


@each_job
def test_snakemake_gives_the_outputs_of_one_plain_run(make, outputs):
    job = make()
    snakemake(config_of(job, outputs))
    assert jobs.contents_of("merged") == plain_run(job, outputs)
    (work,) = Path("merged").glob("*.rt-snakemake")
    assert sorted(os.listdir(work)) == ["merge.log", *[f"shard-{i}.log" for i in range(3)]]
    for name in jobs.outputs_in("whole"):
        merged, whole = jobs.provenance(f"merged/{name}"), jobs.provenance(f"whole/{name}")
        assert (merged["job"], merged["counts"]) == (whole["job"], whole["counts"])


def test_snakemake_resumes_a_shard_that_failed(monkeypatch):
    job, outputs = [*jobs.reads(100), "--batch", 1, *jobs.EAGER], {"-o": "reads.fq"}
    config = config_of(job, outputs, shards=1)
    work = Path("merged/reads.fq.rt-snakemake")
    with monkeypatch.context() as patch:
        # A limit on the size of files ends this rt in the middle of its output.
        wrap(patch, "rt", "ulimit -f 4")
        snakemake(config, status=1)
    saved = jobs.saved_records(work / "shards/0/reads.fq.rt-spool.state")
    assert 0 < saved < 100
    snakemake(config)
    assert f"resuming after {saved}" in (work / "shard-0.log").read_text()
    assert jobs.contents_of("merged") == plain_run(job, outputs)


def test_snakemake_runs_a_finished_job_again_only_if_its_command_changed():
    outputs = {"-o": "reads.fq"}
    config = config_of(jobs.reads(7), outputs, shards=2)
    snakemake(config)
    assert "Nothing to be done" in snakemake(config)
    snakemake(config_of(jobs.reads(9), outputs, shards=2))
    assert jobs.contents_of("merged") == plain_run(jobs.reads(9), outputs)


def test_a_changed_input_renews_a_folder_and_keeps_other_files_in_it():
    job, outputs = jobs.proteins(), {"-o": "proteins/"}
    config = config_of(job, outputs, shards=2)
    snakemake(config)
    Path("merged/proteins/notes.txt").write_text("mine")
    Path("in.fasta").write_text(Path("in.fasta").read_text().replace("A", "W"))
    snakemake(config)
    expected = plain_run(job, outputs)["proteins"] | {"notes.txt": b"mine"}
    assert jobs.content("merged/proteins") == expected


def test_another_workflow_can_make_the_input_and_use_the_result():
    job = jobs.proteins()
    succeed(*job, "-o", "whole.tsv")
    Path("in.fasta").rename("raw.fasta")
    Path("Snakefile").write_text(f"""
rule last:
    input: "merged/a.tsv"
    output: "copy.tsv"
    shell: "cp {{input}} {{output}}"

rule first:
    output: "in.fasta"
    shell: "cp raw.fasta {{output}}"

module rt:
    snakefile: "{SNAKEFILE}"
    config: config

use rule * from rt as embed_*
""")
    snakemake(config_of(job, {"-o": "a.tsv"}) | {"inputs": ["in.fasta"]}, snakefile="Snakefile")
    assert Path("copy.tsv").read_text() == Path("whole.tsv").read_text()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"output": None}, "the config needs 'output'"),
        ({"shards": 0}, "'shards' must be 1 or more"),
        ({"command": "generate --seed 1 -o b.fq"}, "leave the outputs and --shard out"),
        ({"command": "generate --seed 1 --paired 50"}, "R2 in 'other_outputs'"),
        ({"other_outputs": {"--output2": "b/a.fq"}}, "a file name of its own"),
    ],
)
def test_a_bad_config_is_refused_before_any_work(change, words):
    assert words in snakemake(config_of(jobs.reads(), {"-o": "a.fq"}) | change, status=1)
    assert not Path("merged").exists()


def test_an_output_that_the_config_does_not_name_is_not_lost():
    Path("pairs.ini").write_text("[generate]\npaired = 30\n")
    job, outputs = [*jobs.reads(), "--conf", "pairs.ini"], {"-o": "a_R1.fq"}
    snakemake(config_of(job, outputs, shards=2), status=1)
    assert "a_R2.fq" in Path("merged/a_R1.fq.rt-snakemake/merge.log").read_text()
    outputs["--output2"] = "a_R2.fq"
    snakemake(config_of(job, outputs, shards=2))
    assert jobs.contents_of("merged") == plain_run(job, outputs)


def test_snakemake_runs_the_shards_through_slurm(monkeypatch):
    job, outputs = jobs.proteins(), {"-o": "proteins.h5"}
    options = ["--executor", "slurm", "--jobs", "2", "--slurm-status-command=squeue"]
    options += ["--slurm-init-seconds-before-status-checks=1"]
    # The test's nodes are declared with one megabyte of memory.
    options += ["--default-resources", "mem_mb=1", "runtime=5"]
    with cluster({"cpu0": {}, "cpu1": {}}):
        # The executor clears Slurm's variables, one of which names the test's cluster.
        for program in SLURM_PROGRAMS.split():
            wrap(monkeypatch, program, f"export SLURM_CONF={os.environ['SLURM_CONF']}")
        snakemake(config_of(job, outputs, shards=2), *options)
        assert output_of("squeue", "-h", "--states=all", "-o", "%T").split() == ["COMPLETED"] * 3
    assert jobs.contents_of("merged") == plain_run(job, outputs)


def run_process(name, folder, files, values):
    """Runs its script as Nextflow would: in a folder of its own, with links to its files."""
    module = (ROOT / "workflows/rt.nf").read_text()
    script = re.search(rf'process {name} .*?"""(.*?)"""', module, re.DOTALL)[1]
    script = re.sub(r"\$\{([\w.]+)\}", lambda found: str(values[found[1]]), script)
    Path(folder).mkdir()
    for file in files:
        Path(folder, file.name).symlink_to(file.absolute())
    output_of("bash", "-ue", "-c", script.replace("\\$", "$"), cwd=folder)


@each_job
def test_the_nextflow_module_s_scripts_give_the_outputs_of_one_plain_run(make, outputs):
    job = make()
    files = list(Path().iterdir())
    values = {"command": line_of([*job, *in_folder("out", outputs)]), "count": 3, "task.cpus": 1}
    for index in range(3):
        run_process("RT_SHARD", f"task{index}", files, values | {"index": index})
    run_process("RT_MERGE", "last", [Path(f"task{i}/shard-{i}") for i in range(3)], {})
    assert jobs.contents_of("last/merged") == plain_run(job, outputs)
