"""What the benchmarks share."""

import statistics
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROGRAM = [ROOT / "build/bin/rt", "--backend", "cpu"]


def output_of(*words: object) -> str:
    return subprocess.check_output([str(word) for word in words], text=True)


def spread(values: list[float], digits: int = 2) -> str:
    middle = statistics.median(values)
    return f"{middle:.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"
