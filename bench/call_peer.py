"""One short protein through a loaded model: rt's Python package beside transformers.

Usage: call_peer.py MODEL THREADS CALLS. It prints the median milliseconds of a call for rt, and
then for transformers in the faster of f32 and bf16. Each call has a new protein of 20 residues, and
goes from its letters to its mean embedding in NumPy.
"""

import functools
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from transformers import AutoTokenizer, EsmModel

from embed import random_proteins
from timing import PEER_PRECISION, ROOT

sys.path.insert(0, str(ROOT / "build/python"))
import rt_runtime as rt

RESIDUES, WARM_UP = 20, 20


def milliseconds(embed: Callable[[str], object], proteins: list[str]) -> float:
    times = []
    for protein in proteins:
        start = time.perf_counter()
        embed(protein)
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[WARM_UP:])


def peer_embed(tokenizer: Any, model: Any, protein: str) -> object:
    states = model(**tokenizer(protein, return_tensors="pt")).last_hidden_state
    return states[0, 1:-1].float().mean(0).numpy()


def main(name: str, threads: int, calls: int) -> None:
    proteins = random_proteins([RESIDUES] * (WARM_UP + calls))
    with rt.Model(name, task="embed", backend="cpu", threads=threads) as model:
        ours = milliseconds(lambda protein: model.embed([protein]).mean, proteins)
    torch.set_num_threads(threads)
    tokenizer = AutoTokenizer.from_pretrained(name)
    dtypes = {torch.float32, torch.bfloat16 if PEER_PRECISION == "bf16" else torch.float32}
    peers = [EsmModel.from_pretrained(name, dtype=each, add_pooling_layer=False) for each in dtypes]
    calls_of = (functools.partial(peer_embed, tokenizer, peer.eval()) for peer in peers)
    with torch.inference_mode():
        print(ours, min(milliseconds(call, proteins) for call in calls_of))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
