"""Times rt embed beside its PyTorch peer at ESM-2 150M's shape, and then rt alone at larger ones.

rt's time is that of the whole process, and the peer's only that of its forward passes. The two take
turns, so that a machine whose speed drifts treats them alike. Run it through bench/run embed.
"""

import argparse
import json
import random
import sys
import tempfile
import time
from pathlib import Path

from embed_peer import benchmark_lengths
from timing import PROGRAM, ROOT, output_of, spread

COUNT, LONGEST = 24, 1022


def choose_proteins(fasta: Path | None) -> list[str]:
    if fasta is None:
        letters = random.Random(0)
        lengths = benchmark_lengths(COUNT * LONGEST)[:COUNT]
        return ["".join(letters.choices("ACDEFGHIKLMNPQRSTVWY", k=each)) for each in lengths]
    proteins = ["".join(each.split("\n")[1:]) for each in fasta.read_text().split("\n>")]
    return [each for each in proteins if len(each) <= LONGEST][:COUNT]


def compare(proteins: list[str], threads: int, rounds: int) -> None:
    residues = sum(map(len, proteins))
    ours, theirs, shares, gains = [], [], [], []
    with tempfile.TemporaryDirectory() as folder:
        fasta = Path(folder, "in.fasta")
        fasta.write_text("".join(f">{i}\n{each}\n" for i, each in enumerate(proteins)))
        job = ["embed", fasta, "--model", "random:esm2-150m", "--threads", threads, "--quiet"]
        peer = [sys.executable, ROOT / "bench/embed_peer.py", "esm2-150m", threads, fasta]
        for _ in range(rounds):
            start = time.perf_counter()
            output_of(*PROGRAM, *job, "-o", Path(folder, "out.h5"))
            ours.append(residues / (time.perf_counter() - start))
            theirs.append(float(output_of(*peer)))
            bf16, int8 = (
                json.loads(output_of(*PROGRAM, "bench", *job, "--json", "--precision", each))
                for each in ("bf16", "int8")
            )
            shares.append((100 * bf16["share_of_ceiling"], 100 * int8["share_of_ceiling"]))
            gains.append(int8["records_per_second"] / bf16["records_per_second"])
    print(f"{len(proteins)} proteins, {residues} residues: median (range) of {rounds} rounds")
    print(f"  rt, residues a second       {spread(ours, 0)}")
    print(f"  PyTorch, residues a second  {spread(theirs, 0)}")
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    print(f"  ratio                       {spread(ratios)}")
    print(f"  share of the ceiling, %     {spread([each for each, _ in shares], 0)}")
    print(f"  int8's gain over bf16       {spread(gains)}")
    print(f"  its share of its ceiling, % {spread([each for _, each in shares], 0)}", flush=True)


def time_shape(shape: str, threads: int) -> None:
    job = ["bench", "embed", "--model", f"random:{shape}", "--threads", threads, "--json"]
    report = json.loads(output_of(*PROGRAM, *job, "--quiet"))
    if report["expansions"]:
        sys.exit("a composite op ran as primitives, so this is not the tuned path")
    print(
        f"{shape}: {report['records_per_second']:.1f} residues a second, "
        f"{report['share_of_ceiling']:.0%} of the ceiling, "
        f"{report['peak_host_bytes'] / 1e9:.2f} GB",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fasta", type=Path, help=f"its first {COUNT} of up to {LONGEST} residues")
    parser.add_argument("--shapes", nargs="*", default=["esm2-3b", "esmc-600m", "prott5-xl"])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    compare(choose_proteins(arguments.fasta), arguments.threads, arguments.rounds)
    for shape in arguments.shapes:
        time_shape(shape, arguments.threads)


if __name__ == "__main__":
    main()
