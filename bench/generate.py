"""Times rt generate beside its peers, and then speculation and loading.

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


def describe(reports: list[dict[str, float]], peers: dict[str, list[float]]) -> dict[str, str]:
    def column(key: str, factor: float = 1) -> list[float]:
        return [report[key] * factor for report in reports]

    ours = column("records_per_second")
    lines = {"rt, reads a second": spread(ours)}
    for name, theirs in peers.items():
        ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
        lines[name] = f"{spread(theirs)}; ratio {spread(ratios)}"
    return lines | {
        "ceiling, reads a second": spread(column("ceiling_records_per_second")),
        "  from GFLOP/s": spread(column("ceiling_flops_per_second", 1e-9), 0),
        "  and GB/s": spread(column("ceiling_bytes_per_second", 1e-9), 0),
        "share of the ceiling, %": spread(column("share_of_ceiling", 100), 0),
        "rt's peak memory, GB": spread(column("peak_host_bytes", 1e-9)),
    }


def compare(batch: int, arguments: argparse.Namespace) -> None:
    """PyTorch stays in bf16 whatever rt's precision."""
    job = ["bench", "generate", "--json", "--quiet", "--batch", batch]
    job += ["--threads", arguments.threads, "--precision"]
    reports: dict[str, list[dict[str, float]]] = {each: [] for each in arguments.precisions}
    llama: dict[str, list[float]] = {each: [] for each in arguments.precisions}
    pytorch = []

    def rate_of(peer: Path, *options: str) -> float:
        return float(output_of(sys.executable, peer, batch, arguments.threads, *options))

    for _ in range(arguments.rounds):
        for precision in reports:
            reports[precision].append(json.loads(output_of(*PROGRAM, *job, precision)))
            if reports[precision][-1]["expansions"]:
                sys.exit("a composite op ran as primitives, so this is not the tuned path")
            if arguments.llama:
                llama[precision].append(rate_of(ROOT / "bench/llama_peer.py", precision))
        pytorch.append(rate_of(arguments.peer))
    for precision, runs in reports.items():
        print(f"Batch {batch}, {precision}, {runs[0]['device']}: median (range) of {len(runs)}")
        peers = {"PyTorch": pytorch} | ({"llama.cpp": llama[precision]} if arguments.llama else {})
        for label, text in describe(runs, peers).items():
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
    precisions = ["bf16", "int8"]
    parser.add_argument("--precisions", nargs="+", default=precisions, choices=precisions)
    parser.add_argument("--llama", action="store_true", help="build llama.cpp, and time it too")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peer", type=Path, default=ROOT / "bench/decode_peer.py")
    arguments = parser.parse_args()
    for batch in arguments.batches:
        compare(batch, arguments)
    for batch in arguments.speculation:
        speculation.compare(batch, arguments.threads, arguments.rounds)
    time_loading(arguments.threads)


if __name__ == "__main__":
    main()
