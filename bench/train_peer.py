"""A supervised step of the superconductor VAE at its published size, as an expert would run it.

It has fused AdamW and SDPA, and pads each batch only to its own longest formula.

Usage: train_peer.py KNOWN.tsv bf16|f32 THREADS STEPS. It prints steps per second.
"""

import random
import sys
import time
from pathlib import Path

import torch

import supercon_torch as supercon

BATCH, UNTIMED = 16, 1


def main() -> None:
    formulas = [line.split("\t")[0] for line in Path(sys.argv[1]).read_text().splitlines()[1:]]
    torch.set_num_threads(int(sys.argv[3]))
    steps = int(sys.argv[4])
    model = supercon.Model(dropout=0.1)
    optimiser = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
    draws = random.Random(0)
    features = torch.randn(BATCH, supercon.FEATURES + 1)
    batches = [
        supercon.batch_of(draws.sample(formulas, BATCH), features) for _ in range(UNTIMED + steps)
    ]
    for step, batch in enumerate(batches):
        if step == UNTIMED:
            start = time.perf_counter()
        with torch.autocast("cpu", torch.bfloat16, enabled=sys.argv[2] == "bf16"):
            loss = model(batch, torch.randn(BATCH, 2048), 0)[0]
        optimiser.zero_grad()
        loss.backward()
        for half in model.children():
            torch.nn.utils.clip_grad_norm_(half.parameters(), 1, foreach=True)
        optimiser.step()
    print(steps / (time.perf_counter() - start))


if __name__ == "__main__":
    main()
