"""Compares rt estimate with whole runs on this processor, at sizes that it was not calibrated on.

rt bench calibrates it on one job for each task, just before each run, since a shared machine's
speed drifts. Every other job is run and estimated, with the clock outside the process and the
kernel's peak of resident memory. It fails if a time is out by over 25% or a peak by over 10%.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from timing import PROGRAM, ROOT, output_of

TIME_BOUND, MEMORY_BOUND = 0.25, 0.10
DEMO = ROOT / "models/cfdna/demo"

CALIBRATIONS = {
    "generate": "--model random:cfdna -n 48 --batch 48 --length 60",
    "embed": "--model random:esm2-150m",
}

# The names of files are those that write_inputs gives.
JOBS = [
    "generate --model random:cfdna -n 2 --batch 1 --length 165",
    "generate --model random:cfdna -n 16 --batch 8 --length 120",
    "generate --model random:cfdna -n 132 --length 30",
    "generate --model random:cfdna -n 24 --length 100 --precision f32",
    "generate --model 512x8 -n 100 --length plasma",
    "generate --model 512x8 -n 40 --batch 4 --length normal:100,20",
    "generate --model 256x6 -n 600 --length 165",
    "generate --model demo -n 3000",
    "embed --model random:esm2-8m mixed-100.fasta",
    "embed --model random:esm2-8m long-4.fasta",
    "embed --model random:esm2-35m short-200.fasta --include per_tok",
    "embed --model random:esm2-35m mixed-20.fasta --batch 4096 --precision f32",
    "embed --model random:esm2-650m short-12.fasta",
    "embed --model random:esmc-300m mixed-4.fasta",
]


def write_decoder(width: int, layers: int) -> None:
    """The demo model's tensors at another size, with random numbers."""
    config = json.loads((DEMO / "config.json").read_text())
    old_width, inner = config["hidden_dim"], 4 * width
    extents = {old_width: width, old_width // 4: width // 4, config["ffn_dim"]: inner}
    noise = np.random.default_rng(0)
    tensors = {}
    for name, tensor in load_file(DEMO / "model.safetensors").items():
        shape = [extents.get(extent, extent) for extent in tensor.shape]
        names = [name.replace("blocks.0.", f"blocks.{i}.") for i in range(layers)]
        for each in set(names) if name.startswith("blocks.0.") or "blocks." not in name else ():
            tensors[each] = 0.02 * noise.standard_normal(shape, dtype=np.float32)
    folder = Path(f"{width}x{layers}")
    folder.mkdir()
    save_file(tensors, folder / "model.safetensors")
    sizes = {"hidden_dim": width, "ffn_dim": inner, "num_layers": layers, "num_heads": width // 64}
    (folder / "config.json").write_text(json.dumps(config | sizes | {"max_seq_len": 1024}))


def write_proteins(name: str) -> None:
    kind, count = Path(name).stem.split("-")
    least, most = {"short": (30, 90), "mixed": (50, 800), "long": (2500, 4500)}[kind]
    noise = random.Random(name)
    with Path(name).open("w") as file:
        for index in range(int(count)):
            letters = noise.choices("ACDEFGHIKLMNPQRSTVWY", k=noise.randint(least, most))
            file.write(f">p{index}\n{''.join(letters)}\n")


def write_inputs() -> None:
    Path("demo").symlink_to(DEMO)
    write_decoder(512, 8)
    write_decoder(256, 6)
    for name in {word for job in JOBS for word in job.split() if word.endswith(".fasta")}:
        write_proteins(name)


def words_of(job: str) -> list[str]:
    """An estimate leaves out speculation, which random weights would flatter."""
    is_generation = job.startswith("generate")
    more = "--speculate 0 --seed 1 -o out.fastq.gz" if is_generation else "-o out.h5"
    return [*job.split(), *more.split(), "--quiet"]


def run_whole(words: list[str]) -> tuple[float, int]:
    """Seconds, and peak bytes. A child's peak starts at its parent's, so `time` stands between."""
    start = time.perf_counter()
    subprocess.run(["time", "-f", "%M", "-o", "peak", PROGRAM, *words], check=True)
    return time.perf_counter() - start, 1024 * int(Path("peak").read_text())


def take_round(job: str, calibrates: bool) -> tuple[dict[str, float], float, int]:
    """The estimate, and the run's seconds and peak."""
    words, measured = words_of(job), []
    if calibrates:
        other = [words[0], *CALIBRATIONS[words[0]].split(), "--runs", "2", "--warmup-runs", "0"]
        output_of(PROGRAM, "bench", *other, "--quiet", "-o", "report.json")
        measured = ["--measured", "report.json"]
    seconds, peak = run_whole(words)
    text = output_of(PROGRAM, "estimate", *words, "--devices", "none.ini", *measured, "--json")
    return json.loads(text)["devices"][0]["estimated"], seconds, peak


def check(jobs: list[str], rounds: int, checks_time: bool) -> bool:
    Path("none.ini").write_text("[cpu]\n")
    print("| Job | Seconds | Estimate | Error | Peak MB | Estimate | Error |\n" + "|---" * 7 + "|")
    passes = True
    for job in jobs:
        taken = [take_round(job, checks_time) for _ in range(rounds)]
        taken.sort(key=lambda each: each[0]["seconds"] / each[1])
        estimated, seconds, _ = taken[rounds // 2]
        peak = max(each[2] for each in taken)
        time_error = estimated["seconds"] / seconds - 1
        memory_error = estimated["peak_memory_bytes"] / peak - 1
        passes &= abs(memory_error) <= MEMORY_BOUND
        passes &= abs(time_error) <= TIME_BOUND or not checks_time
        print(
            f"| `{job}` | {seconds:.1f} | {estimated['seconds']:.1f} | {time_error:+.0%} "
            f"| {peak / 1e6:.0f} | {estimated['peak_memory_bytes'] / 1e6:.0f} "
            f"| {memory_error:+.0%} |",
            flush=True,
        )
    return passes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="the jobs that have these words")
    parser.add_argument("--rounds", type=int, default=1, help="of each job, for the median error")
    parser.add_argument("--memory-only", action="store_true", help="for a busy machine")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_inputs()
        jobs = [job for job in JOBS if given.only in job]
        return 0 if check(jobs, given.rounds, not given.memory_only) else 1


if __name__ == "__main__":
    sys.exit(main())
