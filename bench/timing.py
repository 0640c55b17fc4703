"""What the parts of bench/run share: the settings, running programs, and keeping figures."""

import json
import math
import os
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PROGRAM = ROOT / "build/bin/rt"
DEMO = ROOT / "models/cfdna/demo"
FLAGS = set(Path("/proc/cpuinfo").read_text().split())
# PyTorch emulates bf16 elsewhere, many times slower than its f32.
PEER_PRECISION = "bf16" if {"avx512_bf16", "bf16"} & FLAGS else "f32"
# The targets for ratios to PyTorch were set on such a processor. Any other has a share to reach.
IS_REFERENCE = "avx512_bf16" in FLAGS and "amx_bf16" not in FLAGS
OTHERS_SHARE = 70
# How a job was timed, in the words of docs/performance.md
RANDOM_WEIGHTS, WHOLE_PROCESS = "Random weights", "Whole process"


def output_of(*words: object) -> str:
    return subprocess.check_output([str(word) for word in words], text=True)


@dataclass
class Process:
    seconds: float
    core_seconds: float
    peak_bytes: int


def whole_process(*words: object, folder: Path) -> Process:
    start = time.perf_counter()
    with subprocess.Popen([str(word) for word in words], cwd=folder) as job:
        _, status, usage = os.wait4(job.pid, 0)
    if status != 0:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), job.args)
    spent = usage.ru_utime + usage.ru_stime
    return Process(time.perf_counter() - start, spent, 1024 * usage.ru_maxrss)


@dataclass
class Figure:
    row: str
    column: str
    values: list[float] = field(default_factory=list)
    at_least: float | None = None
    at_most: float | None = None
    binds: bool = True  # False for a target that was set on another kind of processor


@dataclass
class Comparison:
    """A row of the published table, with a rate for each round."""

    job: str
    unit: str
    method: str
    rates: list[float] = field(default_factory=list)
    peers: dict[str, list[float]] = field(default_factory=dict)


@dataclass
class Part:
    """Each round of a part adds one value to each of its figures."""

    threads: int
    is_trial: bool
    has_llama: bool
    proteins: Path | None
    formulas: Path | None
    folder: Path  # for files, which last from round to round
    figures: dict[tuple[str, str], Figure] = field(default_factory=dict)
    comparisons: dict[str, Comparison] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)

    def size(self, published: Any, trial: Any) -> Any:
        return trial if self.is_trial else published

    def rt(self, *words: object) -> list[object]:
        return [PROGRAM, "--backend", "cpu", "--threads", self.threads, "--quiet", *words]

    def bench(self, *job: object, ceilings: bool = True) -> dict[str, Any]:
        """The report of one cold run, with its measurements at the top."""
        once = ["--json", "--runs", 1, "--warmup-runs", 0, f"--timing-only={not ceilings}"]
        words = [str(word) for word in self.rt("bench", *job, *once)]
        done = subprocess.run(words, stdout=subprocess.PIPE, check=False)
        if not done.stdout:  # a missed budget is no failure here
            raise subprocess.CalledProcessError(done.returncode, words)
        report: dict[str, Any] = json.loads(done.stdout)
        if report["expansions"]:
            raise ValueError("a composite op ran as primitives, so this is not the tuned path")
        return {**report, **report["measurements"]}

    def peer(self, script: str, *words: object) -> list[float]:
        """The numbers that it prints. If it fails they are NaN, and the part goes on."""
        try:
            text = output_of(sys.executable, "-B", ROOT / "bench" / script, *words)
        except subprocess.CalledProcessError as error:
            self.failures.append(f"{script} failed with status {error.returncode}")
            return [math.nan] * 3
        return [float(word) for word in text.split()]

    def add(self, row: str, value: float, column: str = "", **about: Any) -> None:
        figure = self.figures.setdefault((row, column), Figure(row, column, **about))
        figure.values += [] if math.isnan(value) else [value]

    def compare(
        self, job: str, unit: str, method: str, rate: float, peers: dict[str, float]
    ) -> None:
        comparison = self.comparisons.setdefault(job, Comparison(job, unit, method))
        comparison.rates.append(rate)
        for name, theirs in peers.items():
            if not math.isnan(theirs):
                comparison.peers.setdefault(name, []).append(theirs)

    def add_ratio(self, row: str, value: float, column: str = "", **about: Any) -> None:
        """To PyTorch."""
        self.add(row, value, column, binds=IS_REFERENCE, **about)

    def add_share(
        self, report: dict[str, Any], column: str = "", target: int | None = None
    ) -> None:
        """`target` is that for the reference processor."""
        least = target if IS_REFERENCE else OTHERS_SHARE
        self.add(
            "Share of the ceiling, %", 100 * report["share_of_ceiling"], column, at_least=least
        )

    def add_memory(
        self, report: dict[str, Any], column: str = "", most: float | None = None
    ) -> None:
        self.add("Peak memory, GB", report["peak_host_bytes"] / 1e9, column, at_most=most)
