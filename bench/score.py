"""Cold SNVs at Carbon-500M's shape beside transformers, GenoLeWM's budgets, and how a tiny model's
time and memory grow with the number of variants."""

import random
from typing import Any

from timing import PEER_PRECISION, RANDOM_WEIGHTS, ROOT, Part

TINY = ROOT / "tests/data/carbon-tiny/tied"
BUDGETS = ROOT / "conf/budgets/genolewm-cpu.ini"
LABELS = {
    "cold_snv_seconds": "One cold SNV, seconds",
    "warm_snv_seconds": "An SNV at a site in the cache, seconds",
    "warm_indel_seconds": "An indel at such a site, seconds",
    "predictor_seconds": "The predictor, seconds",
    "action_encoder_seconds": "The action encoder, seconds",
    "planning_seconds": "The default planning call, seconds",
    "loaded_bytes": "Memory when loaded, GB",
    "peak_host_bytes": "Peak memory, GB",
}


def measure(part: Part) -> None:
    small = ["--window-size", 60, "--set", "plan.samples=8"]
    job = ["score", "--precision", "bf16", "--budget", BUDGETS, *part.size([], small)]
    report = part.bench(*job)
    rate = part.peer("score_peer.py", PEER_PRECISION, part.threads, *part.size([], [12]))[0]
    part.add("rt, seconds for a cold SNV in a batch", 1 / report["records_per_second"])
    part.add(f"transformers in {PEER_PRECISION}, seconds for two windows", 1 / rate)
    ours = report["records_per_second"]
    part.add_ratio("Ratio to transformers", ours / rate, at_least=7)
    part.compare("Score variants, GenoLeWM", "SNVs", RANDOM_WEIGHTS, ours, {"transformers": rate})
    part.add_share(report)
    budgets = {each["name"]: each["at_most"] for each in report["budgets"]}
    for name, label in LABELS.items():
        unit = 1e9 if name.endswith("_bytes") else 1
        most = budgets[name] / unit if name in budgets else None
        part.add(label, report[name] / unit, at_most=most)


def report_for(part: Part, count: int) -> dict[str, Any]:
    """A tenth of the variants are insertions, and each has a site of its own."""
    letters = random.Random(0)
    genome = "".join(letters.choices("ACGT", k=20 * count + 20))
    fasta, vcf = part.folder / f"{count}.fa", part.folder / f"{count}.vcf"
    fasta.write_text(f">1\n{genome}\n")
    with vcf.open("w") as file:
        for at in range(10, 20 * count, 20):
            alt = genome[at] + "AC" if letters.random() < 0.1 else "CA"[genome[at] == "C"]
            print(1, at + 1, ".", genome[at], alt, sep="\t", file=file)
    job = ["score", "--model", TINY, "--window-size", 600, "--vcf", vcf, "--fasta", fasta]
    return part.bench(*job, ceilings=False)


def measure_growth(part: Part) -> None:
    count = part.size(10_000, 100)
    few, many = report_for(part, count), report_for(part, 10 * count)
    for row, key, unit, most in (
        ("Seconds", "run_seconds", 1, 12),
        ("Peak memory, MB", "peak_host_bytes", 1e6, 1.1),
    ):
        part.add(row, few[key] / unit, f"{count:,} variants")
        part.add(row, many[key] / unit, f"{10 * count:,} variants")
        part.add(row, many[key] / few[key], "Ratio", at_most=most)
