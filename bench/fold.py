"""rt fold with the large BetaRho beside PyTorch, both in f32."""

from timing import RANDOM_WEIGHTS, Part


def measure(part: Part) -> None:
    length, count = part.size((300, 20), (20, 3))
    report = part.bench("fold", "--length", length, "-n", count)
    banded, layered, written = part.peer("fold_peer.py", length, part.threads, count)
    ours, rate, ratio = report["records_per_second"], "Sequences a second", "rt's ratio"
    part.add("rt", ours, rate)
    part.add_share(report, rate)
    for row, theirs, about in (
        ("The PyTorch reference, as it is written", written, {"at_least": 1.5}),
        ("PyTorch with rt's shortcuts within each layer", layered, {"at_least": 1.5}),
        ("The same, with bands of rows going through all the blocks, as in rt", banded, {}),
    ):
        part.add(row, theirs, rate)
        part.add_ratio(row, ours / theirs, ratio, **about)
    peers = {"PyTorch": max(banded, layered, written)}
    part.compare(f"BetaRho, {length} bases, f32", "chains", RANDOM_WEIGHTS, ours, peers)


def measure_long(part: Part) -> None:
    length = part.size(1000, 40)
    report = part.bench("fold", "--length", length, "-n", 1, ceilings=False)
    part.add(f"Folding {length:,} residues, seconds", report["run_seconds"])
    part.add("Its peak memory, GB", report["peak_host_bytes"] / 1e9, at_most=2)
