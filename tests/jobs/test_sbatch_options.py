"""The options that rt-slurm gives its two jobs, seen by a stand-in for sbatch."""

import os
import subprocess
from pathlib import Path

import pytest

from harness import PROGRAM, ROOT, output_of
from jobs import reads

SCRIPT = ROOT / "scripts/rt-slurm"


def submitted(options, **variables):
    """For the array and the merge: sbatch's own variables, and the options between rt-slurm's."""
    Path("sbatch").write_text('#!/bin/sh\necho $(env | grep ^SBATCH_) "|$*" >> calls\necho 7\n')
    Path("sbatch").chmod(0o755)
    environment = {"PATH": f"{Path.cwd()}:{os.environ['PATH']}", "RT": str(PROGRAM)} | variables
    output_of(SCRIPT, 2, *options.split(), "--", "embed", "-o", "a.h5", env=environment)
    for line in Path("calls").read_text().splitlines():
        given = line.split(".log ")[1].split(str(SCRIPT))[0].split("--dependency")[0]
        yield line.split("|")[0].strip(), given.strip()


@pytest.mark.parametrize(
    "gpus",
    [
        "--gpu-bind closest --gpu-freq high --gres-flags enforce-binding --gres gpu:1",
        "--tres-per-task gres/gpu:1 --tres-bind=gres/gpu:closest --ntasks-per-gpu 1",
        "-G 1 -G1 --mem-per-gpu=8G --cpus-per-gpu 4 -a 0-1%1",
    ],
)
def test_the_merge_gets_every_option_but_those_for_gpus(gpus):
    options = f"-A lab --exclusive {gpus} -p gpu --time=60"
    shards, merge = submitted(options, SBATCH_GPUS="1")
    assert shards == ("SBATCH_GPUS=1", options)
    assert merge == ("", "-A lab --exclusive -p gpu --time=60")


def test_the_merge_s_own_options_replace_all_that_choose_a_node():
    shards, merge = submitted("--merge-partition cpu -p gpu -C a100 --account=lab --merge-mem=4G")
    assert shards[1] == "-p gpu -C a100 --account=lab"
    assert merge[1] == "--account=lab --partition cpu --mem=4G"


def test_the_merge_replaces_its_own_mates_and_not_a_sample_of_that_name():
    """The stand-in runs each job at once, as the only task of its array."""
    Path("sbatch").write_text(
        "#!/bin/bash\nwhile [[ $1 != */rt-slurm ]]; do shift; done\n"
        'SLURM_JOB_ID=7 SLURM_ARRAY_JOB_ID=7 SLURM_ARRAY_TASK_ID=0 "$@" >&2 && echo 7\n'
    )
    Path("sbatch").chmod(0o755)
    environment = os.environ | {"PATH": f"{Path.cwd()}:{os.environ['PATH']}", "RT": str(PROGRAM)}
    job = [SCRIPT, "1", "--", *map(str, reads(2)), "--paired", "9", "-o", "s.fq"]
    Path("s_R1.fq").write_text("a real sample")
    done = subprocess.run(job, env=environment, text=True, capture_output=True, check=False)
    assert (done.returncode != 0, "rt did not write it" in done.stderr) == (True, True), done.stderr
    assert Path("s_R1.fq").read_text() == "a real sample"
    Path("s_R1.fq").unlink()
    for _ in range(2):
        output_of(*job, env=environment)
        assert Path("s_R1.fq").read_text().count("\n") == 8
