"""rt fold with ESMFold at its published shape, beside transformers. Both have random weights."""

from timing import RANDOM_WEIGHTS, Part

PAIR_BYTES = 128 * 4
# ESM-2 3B and the trunk in bf16, and the structure module in f32
WEIGHT_BYTES = {"esmfold": 7.06e9, "esmfold-small": 0.1e9}


def measure(part: Part) -> None:
    model, length = part.size(("esmfold", 150), ("esmfold-small", 20))
    report = part.bench("fold", "--model", f"random:{model}", "--length", length, "-n", 1)
    theirs = part.peer("protein_fold_peer.py", model, length, part.threads, "cpu")[0]
    part.add("rt in bf16, seconds", report["run_seconds"])
    part.add("transformers in its fastest way, seconds", 1 / theirs)
    ours, job = report["records_per_second"], f"ESMFold, {length} residues"
    part.add_ratio("Ratio", ours / theirs, at_least=2)
    part.compare(job, "chains", RANDOM_WEIGHTS, ours, {"transformers": theirs})
    part.add_share(report)
    part.add_memory(report, most=(WEIGHT_BYTES[model] + 6 * PAIR_BYTES * length**2) / 1e9 + 0.5)
