"""A supervised step of the superconductor VAE at its published size, as an expert would run it.

It has fused AdamW and SDPA, and pads each batch only to its own longest formula. On a GPU the step
is bound by its launches, so it also tries TF32, which needs none of autocast's conversions.

Usage: train_peer.py KNOWN.tsv bf16|f32 THREADS STEPS|cuda:N. It prints steps per second.
"""

import random
import sys
from pathlib import Path

import torch

import supercon_torch as supercon
from peers import open_device, print_fastest, rate_of

BATCH, GPU_STEPS = 16, 60


class Trainer:
    def __init__(self, model: supercon.Model, formulas: list[str], steps: int) -> None:
        self.model = model
        self.optimiser = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
        self.latent = model.encoder_state_dict.vae_encoder.fc_mean.out_features
        self.device = next(model.parameters()).device
        draws = random.Random(0)
        with self.device:
            features = torch.randn(BATCH, supercon.FEATURES + 1)
            self.batches = [
                supercon.batch_of(draws.sample(formulas, BATCH), features) for _ in range(steps)
            ]

    def step(self, batch: supercon.Batch, autocasts: bool) -> None:
        noise = torch.randn(BATCH, self.latent, device=self.device)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=autocasts):
            loss = self.model(batch, noise, 0)[0]
        self.optimiser.zero_grad()
        loss.backward()
        for half in self.model.children():
            torch.nn.utils.clip_grad_norm_(half.parameters(), 1, foreach=True)
        self.optimiser.step()

    def rate(self, autocasts: bool) -> float:
        """A GPU sees every shape before it is timed."""
        on_gpu = self.device.type == "cuda"
        untimed = self.batches if on_gpu else self.batches[:1]
        batches = iter(untimed + self.batches)
        return rate_of(
            lambda: self.step(next(batches), autocasts), 1, len(self.batches), len(untimed)
        )


def main() -> None:
    table, precision, threads, where = sys.argv[1:]
    formulas = [line.split("\t")[0] for line in Path(table).read_text().splitlines()[1:]]
    on_gpu = not where.isdigit()
    with open_device(where if on_gpu else "cpu", int(threads)):
        model = supercon.Model(dropout=0.1)
    trainer = Trainer(model, formulas, GPU_STEPS if on_gpu else int(where))
    if on_gpu and precision == "bf16":
        torch.set_float32_matmul_precision("high")
        print_fastest({"bf16": lambda: trainer.rate(True), "TF32": lambda: trainer.rate(False)})
    else:
        print(trainer.rate(precision == "bf16"))


if __name__ == "__main__":
    main()
