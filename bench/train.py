"""Times a supervised step of the full-size superconductor VAE beside PyTorch, and its memory with
recomputation and without. Run it through bench/run train.

On a processor with no bf16, give --peers f32, since PyTorch then takes minutes for a step in bf16.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from timing import PROGRAM, ROOT, output_of, spread

PEERS, STEPS = ["bf16", "f32"], 10


def compare(known: Path, arguments: argparse.Namespace) -> None:
    job = ["--conf", ROOT / "conf/train/supercon.ini", "bench", "train", "--data", known, "--json"]
    job += [
        "--threads",
        arguments.threads,
        "--forcing",
        1,
        "--steps",
        STEPS + 2,
        "--quiet",
        "--recompute",
    ]
    runs: dict[str, list[dict[str, float]]] = {"no": [], "yes": []}
    theirs: dict[str, list[float]] = {peer: [] for peer in arguments.peers}
    for _ in range(arguments.rounds):
        for recomputes, reports in runs.items():
            reports.append(json.loads(output_of(*PROGRAM, *job, recomputes)))
            if reports[-1]["expansions"]:
                sys.exit("a composite op ran as primitives, so this is not the tuned path")
        for peer, times in theirs.items():
            words = [known, peer, arguments.threads, STEPS]
            times.append(1 / float(output_of(sys.executable, ROOT / "bench/train_peer.py", *words)))
    print(f"Seconds a step: median (range) of {arguments.rounds} rounds")
    for recomputes, reports in runs.items():
        seconds = [1 / each["records_per_second"] for each in reports]
        print(
            f"  rt, recompute {recomputes:4}{spread(seconds)};"
            f" {spread([100 * each['share_of_ceiling'] for each in reports], 0)}% of the ceiling;"
            f" {spread([each['peak_host_bytes'] / 1e9 for each in reports])} GB"
        )
    for peer, times in theirs.items():
        ratios = [a * b["records_per_second"] for a, b in zip(times, runs["no"], strict=True)]
        print(f"  PyTorch in {peer:7}{spread(times)}; ratio {spread(ratios)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a table of formulas and Tc")
    parser.add_argument("--peers", nargs="*", default=PEERS, choices=PEERS)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        # A step of a tiny model leaves the usable formulas in the model's spelling.
        job = ["train", "--model", "random:supercon", "--width", 32, "--layers", 1, "--steps", 1]
        output_of(*PROGRAM, *job, "--seed", 1, "--data", arguments.data, "-o", folder)
        compare(Path(folder, "known.tsv"), arguments)


if __name__ == "__main__":
    main()
