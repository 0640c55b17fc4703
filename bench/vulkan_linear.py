"""Times Vulkan's tiled linear shader beside one that takes a thread for each output.

It needs only a build of rt. The two take turns.
"""

import json
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

PROGRAM = Path(__file__).resolve().parent.parent / "build/bin/rt"
ROUNDS = 3


def report(kernels: str, precision: str) -> Any:
    job = ["check-backend", "vulkan", "--ops", "linear", "--bench", "--json", *sys.argv[1:]]
    job += ["--precision", precision, "--set", f"vulkan.kernels={kernels}"]
    return json.loads(subprocess.check_output([str(PROGRAM), *job]))


def main() -> None:
    for precision in "f32", "bf16":
        rates: dict[str, list[float]] = {"tuned": [], "plain": []}
        for _ in range(ROUNDS):
            for kernels, found in rates.items():
                last = report(kernels, precision)
                linear = last["checks"][-1]
                found.append(linear["flops"] / linear["seconds"] / 1e9)
        print(f"{linear['workload']} on {last['device']}: median (range) of {ROUNDS} rounds")
        if "software" in last["detail"]:
            print("  A software driver: these are a CPU's figures, and say nothing of a GPU.")
        for label, values in {
            "tiled, GFLOP/s": rates["tuned"],
            "a thread an output, GFLOP/s": rates["plain"],
            "ratio": [a / b for a, b in zip(rates["tuned"], rates["plain"], strict=True)],
        }.items():
            middle = statistics.median(values)
            print(f"  {label:<30}{middle:.3g} ({min(values):.3g} to {max(values):.3g})")


if __name__ == "__main__":
    main()
