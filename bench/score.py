"""Times cold SNVs at Carbon-500M's shape beside transformers, and then how a tiny model's time and
memory grow with the number of variants. Run it through bench/run score.
"""

import argparse
import json
import random
import sys
import tempfile
from pathlib import Path

from timing import PROGRAM, ROOT, output_of, spread


def compare(peers: list[str], threads: int, rounds: int) -> None:
    job = ["bench", "score", "--precision", "bf16", "--threads", threads, "--quiet", "--json"]
    reports = []
    theirs: dict[str, list[float]] = {peer: [] for peer in peers}
    for _ in range(rounds):
        reports.append(json.loads(output_of(*PROGRAM, *job)))
        for peer in peers:
            rate = output_of(sys.executable, ROOT / "bench/score_peer.py", peer, threads)
            theirs[peer].append(1 / float(rate))
    if reports[0]["expansions"]:
        sys.exit("a composite op ran as primitives, so this is not the tuned path")
    ours = [1 / each["records_per_second"] for each in reports]
    print(f"Seconds for a cold SNV: median (range) of {rounds} rounds")
    print(f"  rt in bf16            {spread(ours)}")
    for peer, times in theirs.items():
        ratios = [a / b for a, b in zip(times, ours, strict=True)]
        print(f"  transformers in {peer:5} {spread(times)}; ratio {spread(ratios)}")
    shares = [100 * each["share_of_ceiling"] for each in reports]
    print(f"Share of the ceiling, %: {spread(shares, 0)}")
    for name, first in reports[0]["figures"].items():
        unit = 1e9 if name.endswith("_bytes") else 1
        values = [each["figures"][name]["value"] / unit for each in reports]
        budget = f"; budget {first['budget'] / unit:g}" if first["budget"] else ""
        print(f"{name.replace('_bytes', '_GB')}: {spread(values, 4)}{budget}", flush=True)


def time_growth(count: int, threads: int) -> None:
    """A tenth of the variants are insertions, and each has a site of its own."""
    letters = random.Random(0)
    genome = "".join(letters.choices("ACGT", k=20 * count + 20))
    with tempfile.TemporaryDirectory() as folder:
        fasta, vcf = Path(folder, "ref.fa"), Path(folder, "in.vcf")
        fasta.write_text(f">1\n{genome}\n")
        with vcf.open("w") as file:
            for at in range(10, 20 * count, 20):
                alt = genome[at] + "AC" if letters.random() < 0.1 else "CA"[genome[at] == "C"]
                print(1, at + 1, ".", genome[at], alt, sep="\t", file=file)
        job = ["score", "--model", ROOT / "tests/data/carbon-tiny/tied", "--window-size", 600]
        job += ["--vcf", vcf, "--fasta", fasta, "--threads", threads]
        report = json.loads(output_of(*PROGRAM, "bench", *job, "--quiet", "--json"))
    seconds, megabytes = report["run_seconds"], report["peak_host_bytes"] / 1e6
    print(f"{report['records']} variants: {seconds:.2f} s, {megabytes:.1f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", nargs="*", default=["bf16", "f32"], choices=["bf16", "f32"])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if arguments.rounds:
        compare(arguments.peers, arguments.threads, arguments.rounds)
    for count in (10_000, 100_000):
        time_growth(count, arguments.threads)


if __name__ == "__main__":
    main()
