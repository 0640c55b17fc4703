"""Measures rt beside its peers for docs/performance.md, and checks every speed target.

It goes on after a part that fails, and saves each part to build/figures.json as it ends. The exit
status is 1 if a part failed or a target for this kind of processor was missed.
"""

import argparse
import dataclasses
import datetime
import hashlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import adapter
import embed
import figures
import fold
import generate
import host
import likelihood
import memory
import predict
import protein_fold
import publish
import score
import simulate
import speculation
import tiles
import train
import tune
import vulkan
from timing import DEMO, ROOT, Part

SAVED = ROOT / "build/figures.json"
# Those that docs/performance.md's table is made from, in its order
WITH_PEER: dict[str, Callable[[Part], None]] = {
    "generate": generate.measure,
    "plasma": simulate.measure,
    "embed": embed.measure,
    "call": embed.measure_call,
    "predict": predict.measure,
    "likelihood": likelihood.measure,
    "score": score.measure,
    "tiles": tiles.measure,
    "esmfold": protein_fold.measure,
    "fold": fold.measure,
    "train": train.measure,
    "tune": tune.measure,
    "adapter": adapter.measure,
}
PARTS = WITH_PEER | {
    "speculation": speculation.measure,
    "load": generate.measure_loading,
    "small": embed.measure_small,
    "long_rna": fold.measure_long,
    "growth": score.measure_growth,
    "host": host.measure,
    "human": simulate.measure_human,
    "vulkan": vulkan.measure,
    "shapes": embed.measure_shapes,
    "memory": memory.measure,
}
WITH_TORCH = {*WITH_PEER, "load"} - {"plasma", "tiles"}
ONCE = {"esmfold", "load", "growth", "human", "shapes", "memory"}


def describe(path: Path) -> str:
    return f"`{path.name}` (SHA-256 {hashlib.sha256(path.read_bytes()).hexdigest()[:12]}…)"


def run_part(name: str, given: argparse.Namespace) -> figures.Record:
    rounds = 1 if name in ONCE or given.trial else given.rounds
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as folder:
        part = Part(
            given.threads,
            given.trial,
            not given.no_llama,
            given.proteins,
            given.formulas,
            Path(folder),
        )
        probe = part.bench("logits", "--model", DEMO, ceilings=False)
        try:
            for _ in range(rounds):
                PARTS[name](part)
        except (subprocess.CalledProcessError, OSError, ValueError, KeyError, TypeError) as error:
            part.failures.append(f"{type(error).__name__}: {error}")
    files = dict.fromkeys(["embed", "predict", "memory"], given.proteins)
    file = (files | {"train": given.formulas}).get(name)
    return {
        "hardware": given.processor or f"{probe['device']} ({probe['device_detail']})",
        "commit": probe["commit"] or "unknown",
        "date": datetime.date.today().isoformat(),
        "rounds": rounds,
        "inputs": [describe(file)] if file else [],
        "failures": part.failures,
        "figures": [dataclasses.asdict(each) for each in part.figures.values()],
        "comparisons": [dataclasses.asdict(each) for each in part.comparisons.values()],
    }


def conclude(parts: dict[str, figures.Record]) -> int:
    print(f"\n## Targets\n\n{figures.table_of_targets(parts)}\n")
    results = [figures.verdict(each) for _, each in figures.targets_of(parts) if each["binds"]]
    failed = [name for name, part in parts.items() if part["failures"]]
    print(f"{results.count('held')} of {len(results)} targets for this kind of processor held.")
    if failed:
        print(f"These parts failed; run them again with: bench/run {' '.join(failed)}")
    return int(bool(failed) or results.count("held") < len(results))


def needs_of(given: argparse.Namespace) -> list[str]:
    """What bench/run has to build or install first."""
    parts = set(given.parts)
    wanted = {
        "rt": True,
        "torch": bool(parts & WITH_TORCH),
        "runtimes": "embed" in parts,
        "llama": "generate" in parts and not given.no_llama,
        "simulators": bool(parts & {"plasma", "human"}),
        "lavapipe": "vulkan" in parts,
    }
    return [name for name, is_wanted in wanted.items() if is_wanted and not given.publish]


def existing(name: str) -> Path:
    if not Path(name).is_file():
        raise argparse.ArgumentTypeError(f"{name} is no file")
    return Path(name).resolve()


def main() -> int:
    parser = argparse.ArgumentParser("bench/run", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"by default all of: {' '.join(PARTS)}")
    add("--rounds", type=int, default=3, help="how often rt and its peers take turns")
    add("--threads", type=int, default=2)
    add("--proteins", type=existing, help="a FASTA file, in place of random proteins")
    add("--formulas", type=existing, help="a table of formulas and Tc, in place of made-up ones")
    add("--processor", help="its name for the docs, if the one that it gives is vague")
    add("--peers", action="store_true", help="only the parts that --publish needs")
    add("--no-llama", action="store_true", help="leave out llama.cpp, which is slow to build")
    add("--trial", action="store_true", help="try the scripts at small sizes, and save nothing")
    add("--publish", action="store_true", help="measure nothing; put what is saved into docs/")
    add("--needs", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if unknown := [each for each in given.parts if each not in PARTS]:
        parser.error(f"there is no part '{unknown[0]}'; there are {' '.join(PARTS)}")
    given.parts = given.parts or list(WITH_PEER if given.peers else PARTS)
    if given.rounds < 1:
        parser.error("--rounds must be 1 or more")
    if given.needs:
        print("needs:", *needs_of(given))
        return 0
    if given.publish:
        publish.publish(figures.load(SAVED), list(WITH_PEER))
        return 0
    parts = {}
    for name in given.parts:
        start = time.perf_counter()
        part = parts[name] = run_part(name, given)
        if not given.trial:
            figures.save(SAVED, figures.load(SAVED) | {name: part})
        print(f"\n## {name}, in {time.perf_counter() - start:.0f} s\n\n{figures.table_of(part)}")
        print(*(f"FAILED: {each}\n" for each in part["failures"]), sep="", end="", flush=True)
    return conclude(parts)


if __name__ == "__main__":
    sys.exit(main())
