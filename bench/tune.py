"""A step of LoRA on ESM-2 8M's shape, beside transformers with peft."""

import random
from pathlib import Path

from timing import PEER_PRECISION, RANDOM_WEIGHTS, Part

BATCH, LENGTH, STEPS = 16, 263, 6
LETTERS = "ACDEFGHIKLMNPQRSTVWY"


def write_table(path: Path, length: int, is_scan: bool) -> Path:
    """Random proteins, or single mutants of one."""
    draws = random.Random(0)
    wild_type = draws.choices(LETTERS, k=length)
    rows = ["sequence,label"]
    for _ in range(4 * BATCH):
        letters = list(wild_type) if is_scan else draws.choices(LETTERS, k=length)
        letters[draws.randrange(length)] = draws.choice(LETTERS)
        rows.append(f"{''.join(letters)},{draws.random():.4f}")
    path.write_text("\n".join(rows) + "\n")
    return path


def measure(part: Part) -> None:
    length, steps = part.size(LENGTH, 12), part.size(STEPS, 1)
    proteins = write_table(part.folder / "proteins.csv", length, False)
    scan = write_table(part.folder / "scan.csv", length, True)
    job = ["train", "--model", "random:esm2-8m", "--lora-rank", 8, "--batch", BATCH]
    job += ["--validation", 0, "--steps", steps + 2, "--data"]
    ours = {"rt in bf16": part.bench(*job, proteins), "rt on a scan": part.bench(*job, scan)}

    # Each way has a process of its own, so that its peak of memory is its own.
    peer = ["tune_peer.py", proteins, PEER_PRECISION, part.threads, BATCH, steps]
    ways = range(int(part.peer(*map(str, peer))[0]))
    tried = [part.peer(*map(str, peer), way) for way in part.size(ways, ways[:1])]
    rate, least = max(each[0] for each in tried), min(each[1] for each in tried) / 1e9

    theirs = f"peft in {PEER_PRECISION}"
    for column, report in ours.items():
        part.add("Seconds a step", 1 / report["records_per_second"], column)
        ratio = report["records_per_second"] / rate
        part.add_ratio("Ratio to PyTorch", ratio, column, at_least=2)
        part.add_memory(report, column, least)
    part.add("Seconds a step", 1 / rate, theirs)
    part.add("Peak memory, GB", least, theirs)
    name, own = f"LoRA, ESM-2 8M, batch {BATCH}", ours["rt in bf16"]["records_per_second"]
    part.compare(name, "steps", RANDOM_WEIGHTS, own, {"peft": rate})
