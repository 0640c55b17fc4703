"""A kill at each call that changes a file's name or puts it on disk, and then --resume."""

import itertools
import shutil
import signal
import subprocess

import pytest

import jobs
from harness import command
from jobs import all_bytes, placed, run_in

pytestmark = pytest.mark.tier("full")

CASES = {
    "a.fq.gz": lambda: [*jobs.reads(6), "--batch", 2, "--paired", 30, "--report", "@qc.html"],
    "a.h5": lambda: [*jobs.proteins(5), "--batch", 40],
    "a.npy": lambda: [*jobs.proteins(5), "--batch", 40],
    "folder": lambda: [*jobs.proteins(5), "--batch", 40],
    "rnas": lambda: jobs.rnas(3),
    "a.vcf.gz": lambda: [*jobs.calls(7), "--batch", 40, "--shard", "1/2"],
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("calls", ["/^rename", "/^unlink", "fsync", "ftruncate"])
def test_any_moment_will_do(name, calls):
    job = [*CASES[name](), "-o", f"@{name}", "--resume", "--save-seconds", 0]
    run_in("whole", job)
    for number in itertools.count(1):
        tracer = ["strace", "-o", "/dev/null", "-e", f"inject={calls}:signal=KILL:when={number}"]
        words = [*tracer, *command(*placed("cut", job), "--threads", 1)]
        done = subprocess.run(words, capture_output=True, check=False, timeout=600)
        assert done.returncode in (0, -signal.SIGKILL), done.stderr
        run_in("cut", job)
        assert all_bytes("cut") == all_bytes("whole"), number
        shutil.rmtree("cut")
        if done.returncode == 0:
            break
    assert number > 1
