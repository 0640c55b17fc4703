"""Times --speculate auto beside depth 0, and works out the gain for a harder model.

Random weights are far easier to guess than trained ones. But a pass takes the same time whatever
is accepted, so its time at each depth, with the demo model's bases a pass, gives a fairer figure.
"""

import json

from timing import PROGRAM, ROOT, output_of, spread

DEPTHS = (1, 2, 3, 5, 7, 11)
FEWEST_READS = 6


def report(*options: object) -> dict[str, float]:
    found: dict[str, float] = json.loads(
        output_of(*PROGRAM, "bench", "generate", "--json", "--quiet", *options)
    )
    return found


def compare(batch: int, threads: int, rounds: int) -> None:
    """Each run starts cold, with nothing learned. Only a single read's passes can be counted from a
    report, so only batch 1 gets the implied gain."""
    reads = max(batch, FEWEST_READS)
    job = ["--batch", batch, "-n", reads, "--threads", threads, "--speculate"]
    depths = DEPTHS if batch == 1 else ()
    demo = {each: report(*job, each, "--model", ROOT / "models/cfdna/demo") for each in depths}
    runs = [{each: report(*job, each) for each in (0, "auto", *depths)} for _ in range(rounds)]

    def column(depth: int | str, key: str, factor: float = 1) -> list[float]:
        return [run[depth][key] * factor for run in runs]

    def gains(depth: int | str) -> list[float]:
        return [run[0]["run_seconds"] / run[depth]["run_seconds"] for run in runs]

    print(f"Speculation, {reads} reads at batch {batch}: median (range) of {rounds} rounds")
    for label, text in {
        "depth 0, reads a second": spread(column(0, "records_per_second")),
        "auto, reads a second": spread(column("auto", "records_per_second")),
        "gain": spread(gains("auto")),
        "  guesses accepted, %": spread(column("auto", "acceptance_rate", 100), 1),
        "  bases a pass": spread(column("auto", "tokens_per_pass")),
    }.items():
        print(f"  {label:<26}{text}", flush=True)
    for depth, small in demo.items():
        bases = small["tokens_per_pass"]
        pairs = zip(gains(depth), column(depth, "tokens_per_pass"), strict=True)
        print(
            f"  {f'gain at depth {depth}':<26}{spread(gains(depth))}; at the demo model's"
            f" {small['acceptance_rate']:.1%} and {bases:.2f} bases a pass,"
            f" {spread([gain * bases / easy for gain, easy in pairs])}"
        )
