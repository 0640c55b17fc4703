"""A supervised step of the full-size superconductor VAE beside PyTorch."""

import random
import subprocess
from pathlib import Path

from timing import PEER_PRECISION, RANDOM_WEIGHTS, ROOT, Part

STEPS = 10


def write_formulas(path: Path) -> Path:
    """Made-up oxides of three to six elements."""
    draws = random.Random(0)
    metals = ["La", "Y", "Ba", "Sr", "Ca", "Cu", "Fe", "Bi", "Nb", "Pb"]
    rows = ["formula,tc"]
    for _ in range(1000):
        chosen = draws.sample(metals, draws.randint(2, 5))
        amounts = [draws.choice([1, 2, draws.randint(1, 39) / 20]) for _ in chosen]
        text = "".join(f"{metal}{amount:g}" for metal, amount in zip(chosen, amounts, strict=True))
        rows.append(f"{text}O{draws.randint(3, 8)},{draws.randint(1, 120)}")
    path.write_text("\n".join(rows) + "\n")
    return path


def measure(part: Part) -> None:
    known, small = part.folder / "tiny/known.tsv", ["--width", 32, "--layers", 1]
    if not known.exists():
        # A step of a tiny model leaves the usable formulas in the model's spelling.
        data = part.formulas or write_formulas(part.folder / "formulas.csv")
        job = ["train", "--model", "random:supercon", *small, "--steps", 1, "--seed", 1]
        # Real tables have thousands of formulas to warn of.
        words = [str(word) for word in part.rt(*job, "--data", data, "-o", known.parent)]
        done = subprocess.run(words, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise ValueError(done.stderr.splitlines()[-1:])
    steps = part.size(STEPS, 1)
    job = ["train", "--conf", ROOT / "conf/train/supercon.ini", "--data", known, "--forcing", 1]
    job += ["--steps", steps + 2, *part.size([], small), "--recompute"]
    saving, plain = part.bench(*job, "yes"), part.bench(*job, "no")
    theirs = part.peer("train_peer.py", known, PEER_PRECISION, part.threads, steps)[0]

    ours, other = "rt in bf16", "With `--recompute yes`"
    part.add("Seconds a step", 1 / plain["records_per_second"], ours)
    part.add("Seconds a step", 1 / saving["records_per_second"], other)
    part.add("Seconds a step", 1 / theirs, f"PyTorch in {PEER_PRECISION}")
    rate = plain["records_per_second"]
    part.add_ratio("Ratio to PyTorch", rate / theirs, ours, at_least=1.3)
    part.compare("Train the VAE, batch 16", "steps", RANDOM_WEIGHTS, rate, {"PyTorch": theirs})
    part.add_share(plain, ours)
    part.add("Share of the ceiling, %", 100 * saving["share_of_ceiling"], other)
    part.add_memory(plain, ours, 4)
    part.add_memory(saving, other, plain["peak_host_bytes"] / 1e9)
