"""What the peers share on a GPU: timing a job, and taking the fastest of several ways to do it."""

import sys
import time
import traceback
from collections.abc import Callable

import torch


def open_device(name: str, threads: int) -> torch.device:
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    if name.startswith("cuda"):
        torch.cuda.set_device(name)
    return torch.device(name)


def rate_of(job: Callable[[], object], records: float, rounds: int = 1, untimed: int = 1) -> float:
    """Records a second. The untimed rounds compile, and let cuDNN plan for each shape."""
    for repeats in untimed, rounds:
        start = time.perf_counter()
        for _ in range(repeats):
            job()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
    return records * rounds / (time.perf_counter() - start)


def print_fastest(ways: dict[str, Callable[[], float]]) -> None:
    """The first way must work, since the peer would be too weak without it. The others may need
    what a card or a release of PyTorch lacks. Standard error ends with how each did."""
    rates: list[float] = []
    notes = []
    for name, way in ways.items():
        try:
            rates.append(way())
            notes.append(f"{name}: {rates[-1]:.4g}")
        except Exception as error:
            if not rates:
                raise
            traceback.print_exc()
            notes.append(f"{name}: {type(error).__name__}")
        print("; ".join(notes), file=sys.stderr)
    print(max(rates))
