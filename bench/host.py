"""The host's side of rt generate: scheduling, formatting, compression, QC and the disk.

It runs the real program, on a backend that computes nothing and has an H100's batch and queue.
"""

import json
import os
import random
import re
from pathlib import Path

from timing import DEMO, PROGRAM, ROOT, Part, whole_process

PAIRS = "-o s.fastq.gz --paired 150 --report qc.html --quality-profile"
JOBS = {
    "Single reads, uncompressed": "-o s.fastq",
    "Single reads": "-o s.fastq.gz",
    "Pairs, binned scores, report": f"{PAIRS} binned",
    "Pairs, 40 scores, report": f"{PAIRS} scores.fastq",
    "Pairs, binned scores, report, truth, table": (
        f"{PAIRS} binned --truth truth.tsv.gz --conditions conditions.csv"
    ),
}


def write_inputs(folder: Path, count: int) -> None:
    """Scores that are spread widely and unrelated to each other are the slowest to compress."""
    noise = random.Random(1)
    letters = [chr(33 + score) for score in range(2, 42)]
    with (folder / "scores.fastq").open("w") as file:
        for _ in range(10000):
            scores = "".join(noise.choices(letters, [1.1**i for i in range(40)], k=150))
            file.write(f"@read\n{'A' * 150}\n+\n{scores}\n")
    with (folder / "conditions.csv").open("w") as file:
        file.write("length,gc\n")
        for _ in range(count):
            file.write(f"{noise.randint(130, 200)},{noise.uniform(0.3, 0.6):.3f}\n")


def check_report(page: Path, count: int) -> None:
    numbers = re.search('id="rt-report">\n(.*)', page.read_text())
    summary = json.loads(numbers[1])["summary"] if numbers else {}
    if summary.get("fragments") != count or summary["motif_diversity"] < 0.99:
        raise ValueError("the reads are not random bases, so they compress too easily")


def measure(part: Part) -> None:
    count = part.size(300_000, 8000)
    if not (part.folder / "conditions.csv").exists():
        write_inputs(part.folder, count)
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[: part.threads]))
    job = [
        "taskset",
        "-c",
        cores,
        PROGRAM,
        "--plugin-path",
        ROOT / "build/bench",
        "--backend",
        "idle",
    ]
    job += ["generate", "--quiet", "--seed", "1", "-n", count, "--model", DEMO]
    for row, options in JOBS.items():
        spent = whole_process(*job, *options.split(), folder=part.folder)
        if "--report" in options:
            check_report(part.folder / "qc.html", count)
        part.add(row, count / spent.seconds, "Fragments a second", at_least=20_000)
        part.add(row, 1e6 * spent.core_seconds / count, "Core-µs each")
