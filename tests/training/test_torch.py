"""Every gradient, and twenty steps' losses, against PyTorch. The noise is worked out here again."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file

import cfdna_torch as cfdna
import supercon_torch as supercon
from harness import succeed
from training import MATERIALS, ONE_STEP, SIZES, fragments, gradients, metrics, train, worst_error

pytestmark = pytest.mark.tier("full")

STEPS, SEED, RATE = 20, 1, 1e-3
ORDER, LATENTS, TEACHER, POLICY = (2**30 + each for each in (1, 4, 5, 6))


def philox(key, *counter):
    a, b, c, d = np.broadcast_arrays(*(np.uint64(each) for each in counter))
    for turn in range(10):
        low, high = (key + turn * 0x9E3779B9) % 2**32, ((key >> 32) + turn * 0xBB67AE85) % 2**32
        first, second = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = second >> 32 ^ b ^ low, second % 2**32, first >> 32 ^ d ^ high, first % 2**32
    return a, b, c, d


def uniform(word):
    return (word + 0.5) / 2**32


def wide(words):
    return int(words[0]) | int(words[1]) << 32


def compare(family, model, groups, loss_at, options, optimiser):
    """`loss_at(step)` is of the model as it then stands, which starts as the folder 'start'."""
    job = ["--dropout", 0, "--rate", RATE, "--schedule", "constant", *options]
    train(family, "one", *job, *ONE_STEP, "--decay", 0, start="start")
    train(family, "twenty", *job, "--steps", STEPS, "--decay", 0.1, start="start")
    losses = []
    for step in range(STEPS):
        model.zero_grad()
        loss = loss_at(step)
        loss.backward()
        if step == 0:
            right = {
                name: each.grad.numpy().copy()
                for name, each in model.named_parameters()
                if each.grad is not None
            }
        for each in groups:
            torch.nn.utils.clip_grad_norm_(each.parameters(), 1)
        optimiser.step()
        losses.append(loss.item())
    error = worst_error(gradients("one"), right)
    print(error, abs(np.array(metrics("twenty")["loss"]) / losses - 1).max())
    assert error < 1e-3
    # REINFORCE's loss takes either sign, so near 0 it is held to the size of the usual one.
    floor = 1e-3 * np.median(np.abs(losses)) if min(losses) < 0 else 0
    assert metrics("twenty")["loss"] == pytest.approx(losses, rel=1e-3, abs=floor)


@pytest.mark.parametrize("kind", [torch.optim.AdamW, torch.optim.Adam])
def test_cfdna(kind):
    train("cfdna", "start", "--steps", 5)
    model = cfdna.load(Path("start"))

    def loss_at(_):
        total = 0
        for read in fragments():
            given = (len(read), sum(map(read.count, "GC")) / len(read), 0.2)
            bases = ["ACGT".index(each) for each in read]
            tokens = torch.tensor([cfdna.prompt(*given) + bases])
            logits = model(tokens, torch.tensor([cfdna.conditions(*given)]))[0, 3:]
            total += F.cross_entropy(logits, torch.tensor([*bases, cfdna.EOS]), reduction="sum")
        return total / sum(len(each) + 1 for each in fragments())

    parts = [
        {
            "params": [p for p in model.parameters() if p.dim() == rank],
            "weight_decay": 0.1 * (rank - 1),
        }
        for rank in (1, 2)
    ]
    options = ["--hide", 0, "--ff", 0.2, "--optimiser", kind.__name__.lower()]
    compare("cfdna", model, [model], loss_at, options, kind(parts, RATE))


def normalised_features():
    lines = succeed(
        "embed", "--model", "start", "table.csv", "--part", "features"
    ).stdout.splitlines()
    found = np.c_[
        np.array([line.split("\t")[1:] for line in lines], float), list(MATERIALS.values())
    ]
    known = json.loads(Path("start/norm_stats.json").read_text())
    means, deviations = (
        np.array([*known[f"magpie_{each}"], known[f"tc_{each}"]]) for each in ("mean", "std")
    )
    assert means == pytest.approx(found.mean(0), rel=1e-6)
    assert deviations == pytest.approx(np.where(found.std(0) > 1e-6, found.std(0), 1), rel=1e-5)
    return torch.tensor((found - means) / (deviations + 1e-8)).float()


def policy_loss(decoder, memory, targets, step, copies=2):
    key = wide(philox(SEED, 0, 0, POLICY, step))
    memory = memory.repeat_interleave(copies, 0)
    tokens = torch.full((len(memory), 1), supercon.START)
    while tokens.shape[1] < supercon.POSITIONS and not (tokens == supercon.END).any(1).all():
        words = philox(
            key, np.arange(supercon.TOKENS), tokens.shape[1] - 1, np.arange(len(memory))[:, None], 0
        )
        noise = torch.tensor(-np.log(-np.log(((words[0] >> 9) + 0.5) / 2**23)))
        drawn = (decoder(tokens, memory.detach())[:, -1] / 0.8 + noise).argmax(1)
        tokens = torch.cat([tokens, drawn[:, None]], 1)
    logits = decoder(tokens[:, :-1], memory)
    rewards, log_probabilities = [], []
    for row, sample in enumerate(tokens[:, 1:].tolist()):
        sample = sample[: [*sample, supercon.END].index(supercon.END) + 1]
        own = logits[row, : len(sample)]
        entropy = torch.distributions.Categorical(logits=own).entropy().mean().item()
        rewards.append(supercon.reward(sample, targets[row // copies].tolist()) + 0.2 * entropy)
        log_probabilities.append(-F.cross_entropy(own / 0.8, torch.tensor(sample), reduction="sum"))
    rewards = torch.tensor(rewards).view(-1, copies)
    advantages = rewards - (rewards.sum(1, keepdim=True) - rewards) / (copies - 1)
    return -(advantages.flatten() * torch.stack(log_probabilities)).sum() / len(targets)


@pytest.mark.parametrize(("epochs", "policy"), [(1, 0), (110, 0), (1, 0.001), (110, 0.003)])
def test_supercon(epochs, policy):
    """A model that has begun to learn has guessed inputs, and samples that are nearly right."""
    train("supercon", "start", "--epochs", epochs, "--dropout", 0, "--schedule", "constant")
    model = supercon.Model(**SIZES["supercon"])
    places = model.decoder_state_dict.pos_encoding.pe.clone()
    model.load_state_dict(load_file("start/model.safetensors"))
    assert torch.allclose(model.decoder_state_dict.pos_encoding.pe, places, atol=1e-5)
    features, formulas, exact = normalised_features(), list(MATERIALS), [0.0]

    def loss_at(step):
        order = []
        for i in range(len(formulas)):
            other = wide(philox(SEED, i, 0, ORDER, step)) % (i + 1)
            order.append(i)
            order[i], order[other] = order[other], i
        batch = supercon.batch_of([formulas[i] for i in order], features[order])
        rows = np.arange(len(order))[:, None]
        words = philox(SEED, np.arange(SIZES["supercon"]["latent"]), rows, LATENTS, step)
        noise = np.sqrt(-2 * np.log(uniform(words[0]))) * np.cos(2 * math.pi * uniform(words[1]))
        places = np.arange(batch.tokens.shape[1] - 1)
        draws = uniform(philox(SEED, 0, rows * supercon.POSITIONS + places, TEACHER, step)[0])
        is_guessed = torch.tensor((draws >= 1 - exact[-1]) & (places > 0))
        loss, share, memory = model(batch, torch.tensor(noise).float(), step, is_guessed)
        exact.append(share.item())
        return loss + (
            policy
            and policy * policy_loss(model.decoder_state_dict, memory, batch.tokens[:, 1:], step)
        )

    optimiser = torch.optim.AdamW(model.parameters(), RATE, weight_decay=0.1)
    compare(
        "supercon",
        model,
        list(model.children()),
        loss_at,
        ["--decay-vectors", "--policy-weight", policy],
        optimiser,
    )
    assert metrics("twenty")["forced_exact"] == exact[1:]
    assert (0 < np.mean(exact) < 1) == (epochs > 1)


def test_the_reference_has_the_published_size():
    sizes = [sum(p.numel() for p in each.parameters()) for each in supercon.Model().children()]
    assert sizes == [5_413_536, 102_796_948]
