"""Trains the bundled demo model on human DNA, and writes the held-out test data.

The input is 22_20-21M.fa from the examples of Debian's hisat2 package. Its called bases are cut
into blocks of 10 kb. Of every twenty blocks, one is held out for the tests, one picks the best
step, and the rest are trained on, on both strands.

Usage: PYTHONPATH=tests/reference python scripts/train_demo.py 22_20-21M.fa
"""

import json
import math
import random
import re
import sys
from collections import Counter
from pathlib import Path

import torch
import torch.nn.functional as F
from demo_data import BLOCK, read_blocks

import cfdna_torch as cfdna

ROOT = Path(__file__).resolve().parent.parent
CONFIG = cfdna.Config(hidden_dim=128, num_layers=4, num_heads=4, ffn_dim=384, dropout=0.0)
STEPS, WARM_UP, TOKENS_PER_STEP, RATE = 4000, 150, 3072, 3e-3
SCORED_LENGTH = 165
IGNORED = -100


def reverse_complement(bases: str) -> str:
    return bases.translate(str.maketrans("ACGT", "TGCA"))[::-1]


def fragments_of(blocks: list[str]) -> list[str]:
    return [part for block in blocks for part in re.findall(f".{{{SCORED_LENGTH}}}", block)]


def logits_and_targets(
    model: cfdna.Model, examples: list[tuple[str, float | None, float | None]]
) -> tuple[torch.Tensor, torch.Tensor]:
    """Each example is (bases, gc, ff), all of one length. The targets end with EOS."""
    rows, targets = [], []
    for bases, gc, ff in examples:
        prompt = cfdna.prompt(len(bases), gc, ff)
        ids = ["ACGT".index(base) for base in bases]
        spare = 4 - len(prompt)
        rows.append(prompt + ids + [cfdna.PAD] * spare)
        targets.append([IGNORED] * (len(prompt) - 1) + ids + [cfdna.EOS] + [IGNORED] * spare)
    given = torch.tensor([cfdna.conditions(len(bases), gc, ff) for bases, gc, ff in examples])
    return model(torch.tensor(rows), given), torch.tensor(targets)


def draw_examples(strands: list[str]) -> list[tuple[str, float | None, float | None]]:
    length = random.randint(120, 220) if random.random() < 0.7 else random.randint(20, 252)
    examples = []
    for _ in range(TOKENS_PER_STEP // length):
        start = random.randrange(BLOCK - length)
        bases = random.choice(strands)[start : start + length]
        gc = (bases.count("G") + bases.count("C")) / length if random.random() < 0.8 else None
        examples.append((bases, gc, random.uniform(0, 0.5) if random.random() < 0.8 else None))
    return examples


def bits_per_base(model: cfdna.Model, fragments: list[str]) -> float:
    """Without the GC condition, which would tell the model part of the answer."""
    with torch.no_grad():
        logits, targets = logits_and_targets(model, [(bases, None, None) for bases in fragments])
    is_base = (targets >= 0) & (targets < 4)
    return float(F.cross_entropy(logits[is_base][:, :4], targets[is_base])) / math.log(2)


def train(strands: list[str], validation: list[str]) -> None:
    model = cfdna.Model(CONFIG)
    matrices = [p for p in model.parameters() if p.dim() == 2]
    vectors = [p for p in model.parameters() if p.dim() == 1]
    for parameter in matrices:
        torch.nn.init.normal_(parameter, std=0.04 if parameter.shape[1] > 1 else 0.2)
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            torch.nn.init.zeros_(parameter)
    groups = [{"params": matrices, "weight_decay": 0.1}, {"params": vectors, "weight_decay": 0.0}]
    optimiser = torch.optim.AdamW(groups, lr=RATE, betas=(0.9, 0.98), fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / WARM_UP, 1.01 - step / STEPS)
    )
    best = math.inf
    for step in range(1, STEPS + 1):
        logits, targets = logits_and_targets(model, draw_examples(strands))
        optimiser.zero_grad()
        F.cross_entropy(logits.flatten(0, 1), targets.flatten(), ignore_index=IGNORED).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        if step % 200 == 0:
            bits = bits_per_base(model, validation)
            print(f"step {step}: {bits:.4f} bits a base", flush=True)
            if bits < best:
                best = bits
                cfdna.save(model, ROOT / "models/cfdna/demo")


def main() -> None:
    random.seed(0)
    torch.manual_seed(0)
    blocks = read_blocks(Path(sys.argv[1]))
    forward = [block for at, block in enumerate(blocks) if at % 20 not in (5, 15)]
    strands = forward + [reverse_complement(block) for block in forward]
    triplets = Counter(strand[at : at + 3] for strand in strands for at in range(BLOCK - 2))
    held_out = {
        "training_triplets": dict(sorted(triplets.items())),
        "fragments": fragments_of(blocks[15::20]),
    }
    (ROOT / "tests/data/chr22-held-out.json").write_text(json.dumps(held_out, indent=0) + "\n")
    train(strands, fragments_of(blocks[5::20]))


if __name__ == "__main__":
    main()
