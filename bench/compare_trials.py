"""Tests rt bench compare on a build that is really 10% slower, and on an identical one.

The slower build is this tree with one change: the linear kernel multiplies some tiles twice. How
much slower it is, is measured without rt bench, from the processor time of whole runs of rt embed.
It needs a build in build/, and keeps its own two in build/trials/.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
from collections import Counter

from embed import random_proteins, write_fasta
from timing import ROOT, output_of, whole_process

FOLDER = ROOT / "build/trials"
KERNEL = "plugins/cpu/kernels/linear.c"
CALL = "multiply_tile(&at, height, weight->dtype, cut->on_matrices, sums);"
PLUGIN = "lib/rt/plugins/cpu.so"
SLOWDOWN, LENGTH = 0.1, 50
JOB = ["embed", "--model", "random:esm2-8m", "--backend", "cpu", "--threads", "1"]
JOB += ["--batch", str(LENGTH + 2), "--quiet"]


def copy_build(name: str) -> None:
    shutil.rmtree(FOLDER / name, ignore_errors=True)
    for part in "bin", "lib":
        shutil.copytree(ROOT / "build" / part, FOLDER / name / part, symlinks=True)


def build_slower(share: float) -> None:
    """That share of the tiles is multiplied twice."""
    source = (ROOT / KERNEL).read_text()
    if source.count(CALL) != 1:
        sys.exit(f"{KERNEL} no longer has this call once: {CALL}")
    extra = f"static _Thread_local int owed; owed += {round(1000 * share)};"
    extra += f"if (owed >= 1000) {{ owed -= 1000; {CALL} }}"
    (FOLDER / "tree" / KERNEL).write_text(source.replace(CALL, extra + CALL))
    output_of("cmake", "--build", FOLDER / "tree/build", "--target", "rt-cpu")
    shutil.copy(FOLDER / "tree/build" / PLUGIN, FOLDER / "slower" / PLUGIN)


def slowdowns(pairs: int) -> list[float]:
    """Of 16 proteins, less the start of a process for one residue."""
    write_fasta(FOLDER / "16.fasta", random_proteins([LENGTH] * 16))
    write_fasta(FOLDER / "0.fasta", ["M"])

    def seconds(build: str, fasta: str) -> float:
        job = [FOLDER / build / "bin/rt", *JOB, fasta, "-o", os.devnull, "--format", "tsv"]
        return whole_process(*job, folder=FOLDER).core_seconds

    start = statistics.median(seconds("same", "0.fasta") for _ in range(9))
    found = []
    for pair in range(pairs):
        order = ["same", "slower"] if pair % 2 else ["slower", "same"]
        times = {build: seconds(build, "16.fasta") - start for build in order}
        found.append(times["slower"] / times["same"] - 1)
    return found


def prepare() -> None:
    for name in "same", "slower":
        copy_build(name)
    left_out = shutil.ignore_patterns("build", ".*")
    shutil.copytree(ROOT, FOLDER / "tree", ignore=left_out, dirs_exist_ok=True)
    options = ["--preset", "release", "-DRT_CUDA=OFF", "-DRT_VULKAN=OFF", "--log-level=ERROR"]
    output_of("cmake", "-S", FOLDER / "tree", *options)
    build_slower(1)
    share = SLOWDOWN / statistics.median(slowdowns(15))
    build_slower(share)
    print(f"The slower build multiplies {share:.1%} of the tiles twice.", flush=True)


def trial(build: str) -> str:
    fasta = write_fasta(FOLDER / "1.fasta", random_proteins([LENGTH]))
    job = [ROOT / "build/bin/rt", "bench", "compare", ROOT / "build", FOLDER / build, *JOB, fasta]
    words = [*map(str, job), "--runs", "6", "--json"]
    done = subprocess.run(words, stdout=subprocess.PIPE, check=False)
    found = json.loads(done.stdout)
    change, least, most = (found[f"{each}_percent"] for each in ("slowdown", "least", "most"))
    print(
        f"{build:7}{found['verdict']:8}{change:+5.1f}% ({least:+.1f} to {most:+.1f}),"
        f" {found['new']['samples']} rounds, status {done.returncode}",
        flush=True,
    )
    return str(found["verdict"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10, help="for each of the two builds")
    parser.add_argument("--pairs", type=int, default=100, help="of runs, to measure the slowdown")
    parser.add_argument("--reuse", action="store_true", help="the builds of an earlier run")
    given = parser.parse_args()
    if not given.reuse:
        prepare()
    if given.pairs > 1:
        low, middle, high = statistics.quantiles(slowdowns(given.pairs))
        print(f"It takes {middle:.1%} more processor time (quartiles {low:.1%} and {high:.1%}).")
    seen = Counter((each, trial(each)) for _ in range(given.trials) for each in ("slower", "same"))
    flagged, passed = seen["slower", "slower"], seen["same", "passed"]
    print(f"Of {given.trials} trials, {flagged} flagged the slower and {passed} passed the same.")
    return int(min(flagged, passed) < 0.9 * given.trials)


if __name__ == "__main__":
    sys.exit(main())
