"""A training step of cfDNA-Gen at its published size, as an expert would run it on a GPU.

It has bf16 autocast, joined projections, the faster of flash and cuDNN attention, torch.compile for
all that lies between two attentions, and fused AdamW, with conf/train/cfdna.ini's settings. Every
read has 165 bases, so nothing is padded. A batch that does not fit is taken in passes.

Usage: cfdna_train_peer.py BATCH THREADS cuda:N. It prints steps per second.
"""

import math
import sys
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

import cfdna_torch as cfdna
from peers import open_device, print_fastest, rate_of

BASES, STEPS, IGNORED = 165, 6, -100
BYTES_A_TOKEN = 600_000  # an estimate of what the backward pass keeps


def before_attention(
    block: cfdna.Block, x: Tensor, addend: Tensor, angles: Tensor, dropout: float
) -> tuple[Tensor, ...]:
    """The last block's output is added here, so that the sum fuses with the norm."""
    x = x + F.dropout(addend, dropout)
    weight = torch.cat([block.attn[f"{name}_proj"].weight for name in "qkv"])
    q, k, v = F.linear(block.attn_norm(x), weight).unflatten(2, (3, block.heads, -1)).unbind(2)

    def turned(each: Tensor) -> Tensor:
        low, high = each.chunk(2, 3)
        cosines, sines = angles
        halves = [low * cosines - high * sines, high * cosines + low * sines]
        return torch.cat(halves, 3).to(each.dtype)

    return x, turned(q), turned(k), v


def after_attention(
    block: cfdna.Block, x: Tensor, mixed: Tensor, dropout: float
) -> tuple[Tensor, Tensor]:
    x = x + F.dropout(block.attn["o_proj"](mixed.flatten(2)), dropout)
    weight = torch.cat([block.ffn["w1"].weight, block.ffn["w3"].weight])
    gate, up = F.linear(block.ffn_norm(x), weight).chunk(2, 2)
    return x, block.ffn["w2"](F.silu(gate) * up)


def summed_loss(model: cfdna.Model, x: Tensor, addend: Tensor, targets: Tensor) -> Tensor:
    logits = model.lm_head(model.norm(x + F.dropout(addend, model.config.dropout)))
    return F.cross_entropy(logits.flatten(0, 1), targets.flatten(), reduction="sum")


class Trainer:
    def __init__(self, model: cfdna.Model, reads: Tensor) -> None:
        """reads: [batch, bases], on the model's device"""
        self.model = model
        given = [
            (len(read), sum(map(read.count, (1, 2))) / len(read), 0.1) for read in reads.tolist()
        ]
        prompts = reads.new_tensor([cfdna.prompt(*each) for each in given])
        self.given = torch.tensor([cfdna.conditions(*each) for each in given], device=reads.device)
        self.tokens = torch.cat([prompts, reads], 1)
        self.targets = F.pad(self.tokens[:, 1:], (0, 1), value=cfdna.EOS)
        self.targets[:, : prompts.shape[1] - 1] = IGNORED
        self.share = 1 / (reads.numel() + len(reads))
        half = model.config.hidden_dim // model.config.num_heads // 2
        turns = torch.outer(torch.arange(self.tokens.shape[1]), 1e4 ** -(torch.arange(half) / half))
        self.angles = torch.stack([turns.cos(), turns.sin()])[:, :, None].to(reads.device)
        self.before, self.after, self.loss = (
            torch.compile(each, dynamic=False, fullgraph=True)
            for each in (before_attention, after_attention, summed_loss)
        )
        groups = [
            {"params": [p for p in model.parameters() if p.dim() == rank], "weight_decay": decay}
            for rank, decay in ((1, 0), (2, 0.1))
        ]
        self.optimiser = torch.optim.AdamW(groups, 6e-4, (0.9, 0.95), fused=True)

    def loss_of(self, tokens: Tensor, given: Tensor, targets: Tensor) -> Tensor:
        dropout = self.model.config.dropout
        x = self.model.embed(tokens, given)
        # Like a later block's in type and all, so that one compilation serves every block
        addend = torch.zeros_like(x, dtype=torch.bfloat16, requires_grad=True)
        for block in self.model.blocks:
            x, *by_token = self.before(block, x, addend, self.angles, dropout)
            by_head = (each.transpose(1, 2) for each in by_token)
            mixed = F.scaled_dot_product_attention(*by_head, is_causal=True).transpose(1, 2)
            x, addend = self.after(block, x, mixed, dropout)
        return self.loss(self.model, x, addend, targets) * self.share

    def step(self, passes: int) -> None:
        self.optimiser.zero_grad()
        parts = (each.chunk(passes) for each in (self.tokens, self.given, self.targets))
        for part in zip(*parts, strict=True):
            with torch.autocast(self.tokens.device.type, torch.bfloat16):
                loss = self.loss_of(*part)
            loss.backward()
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1, foreach=True)
        self.optimiser.step()


def main() -> None:
    batch, threads = map(int, sys.argv[1:3])
    device = open_device(sys.argv[3], threads)
    with device:
        model = cfdna.Model(cfdna.Config())
    trainer = Trainer(model, torch.randint(4, (batch, BASES), device=device))
    crowding = trainer.tokens.numel() * BYTES_A_TOKEN / (0.8 * torch.cuda.mem_get_info()[0])
    passes = 2 ** max(math.ceil(math.log2(crowding)), 0)

    def rate_with(kernel: SDPBackend) -> float:
        with sdpa_kernel(kernel):
            return rate_of(partial(trainer.step, passes), 1, STEPS, untimed=2)

    print_fastest(
        {
            "flash attention": partial(rate_with, SDPBackend.FLASH_ATTENTION),
            "cuDNN attention": partial(rate_with, SDPBackend.CUDNN_ATTENTION),
        }
    )


if __name__ == "__main__":
    main()
