"""Times rt generate beside its PyTorch peer, and then speculation and loading.

Run it through bench/run. What is compared takes turns, so that a machine whose speed drifts treats
both alike.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import cfdna_torch as cfdna
import speculation
from timing import PROGRAM, ROOT, output_of, spread


def compare(batch: int, threads: int, rounds: int, peer: Path) -> None:
    job = ["bench", "generate", "--json", "--quiet", "--batch", batch, "--threads", threads]
    reports, theirs = [], []
    for _ in range(rounds):
        reports.append(json.loads(output_of(*PROGRAM, *job)))
        theirs.append(float(output_of(sys.executable, peer, batch, threads)))
    if any(report["expansions"] for report in reports):
        sys.exit("a composite op ran as primitives, so this is not the tuned path")

    def column(key: str, factor: float = 1) -> list[float]:
        return [report[key] * factor for report in reports]

    ours = column("records_per_second")
    print(f"Batch {batch} on {reports[0]['device']}: median (range) of {rounds} rounds")
    for label, text in {
        "rt, reads a second": spread(ours),
        "PyTorch, reads a second": spread(theirs),
        "ratio": spread([a / b for a, b in zip(ours, theirs, strict=True)]),
        "ceiling, reads a second": spread(column("ceiling_records_per_second")),
        "  from GFLOP/s": spread(column("ceiling_flops_per_second", 1e-9), 0),
        "  and GB/s": spread(column("ceiling_bytes_per_second", 1e-9), 0),
        "share of the ceiling, %": spread(column("share_of_ceiling", 100), 0),
        "rt's peak memory, GB": spread(column("peak_host_bytes", 1e-9)),
    }.items():
        print(f"  {label:<26}{text}", flush=True)


def time_loading(threads: int) -> None:
    """The whole process, for a read of one base from a full-size f32 file in the page cache."""
    with tempfile.TemporaryDirectory() as folder:
        cfdna.save(cfdna.Model(cfdna.Config()), Path(folder))
        job = ["generate", "--model", folder, "-n1", "--length=1", "--seed=1", "--threads", threads]
        seconds = []
        for _ in range(5):
            start = time.perf_counter()
            output_of(*PROGRAM, *job)
            seconds.append(time.perf_counter() - start)
    print(f"Loading 530 MB of f32 weights as bf16, seconds: {spread(seconds)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, nargs="*", default=[128, 1])
    parser.add_argument(
        "--speculation",
        type=int,
        nargs="*",
        default=[1],
        help="batches to time --speculate auto at",
    )
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peer", type=Path, default=ROOT / "bench/decode_peer.py")
    arguments = parser.parse_args()
    for batch in arguments.batches:
        compare(batch, arguments.threads, arguments.rounds, arguments.peer)
    for batch in arguments.speculation:
        speculation.compare(batch, arguments.threads, arguments.rounds)
    time_loading(arguments.threads)


if __name__ == "__main__":
    main()
