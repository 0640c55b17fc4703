"""BetaRho as an expert would run it, with the shortcuts that rt takes within a layer: the pair
layer's weight split by its inputs, the first block's product taken of the table of relative
positions, the pairs' bias made once, the points' distances as one product, and no angle head.

Usage: fold_peer.py LENGTH THREADS COUNT|cuda:N. It prints sequences per second: with the best band
of rows going through all the blocks at once, with the pairs whole, and of the reference as it is
written. On a GPU it prints one rate, for a batch of sequences, compiled if that is faster.
"""

import math
import random
import sys
import time
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

import betarho_torch as betarho
from peers import open_device, print_fastest, rate_of

GPU_PAIRS = 3_000_000


def pair_bands(model: betarho.Model, states: list[Tensor], rows: int | None) -> list[Tensor]:
    """With no rows the pairs are whole, and no product works in place, as torch.vmap needs."""
    add_product = Tensor.addmm_ if rows else Tensor.addmm
    embedding, structure = model.embedding_module, model.ipa_module
    width, places = states[0].shape[1], torch.arange(len(states[0]), device=states[0].device)
    layer = embedding.pair_projection
    table = F.linear(
        embedding.relative_pos_encoding.embeddings.weight, layer.weight[:, 2:], layer.bias
    )
    terms = []
    for block, h in zip(model.transformer_blocks, states, strict=True):
        first = block.pair_update_mlp[0]
        own, other, pair = first.weight.split([width, width, table.shape[1]], 1)
        terms.append((F.linear(h, own, first.bias), F.linear(h, other), pair.T.contiguous()))
    bands = []
    for band in places.split(rows or len(places)):
        picks = (places - band[:, None]).clamp(-32, 32).flatten() + 32
        z = F.embedding(picks, table)
        for block, (own, other, pair) in zip(model.transformer_blocks, terms, strict=True):
            x = (own[band, None] + other).flatten(0, 1)
            if block is model.transformer_blocks[0]:
                x += F.embedding(picks, block.pair_norm(table) @ pair)
            else:
                x = add_product(x, block.pair_norm(z), pair)
            last = block.pair_update_mlp[3]
            z = add_product(z, x.relu_(), last.weight.T).add_(last.bias)
        bands.append(structure.layer_norm_z(structure.pair_adapter(z)).view(len(band), -1, 128))
    return bands


def fold(model: betarho.Model, tokens: Tensor, rows: int | None) -> tuple[Tensor, Tensor]:
    embedding, structure = model.embedding_module, model.ipa_module
    attention, layer = structure.ipa, embedding.residue_projection
    bases = embedding.sequence_embedding.embedding(tokens)
    h = F.linear(bases, layer.weight[:, :32], layer.bias)
    h += betarho.sinusoids(torch.arange(len(h), device=h.device), h.shape[1])
    states = []
    for block in model.transformer_blocks:
        h = block.update_residues(h)
        states.append(h)
    bands = pair_bands(model, states, rows)
    bias = torch.cat([attention.linear_b(z) for z in bands]).permute(2, 0, 1).contiguous()
    bias /= math.sqrt(3)
    s = structure.layer_norm_s(structure.residue_adapter(h))
    turn, shift = structure.first_frames(s)
    weights = F.softplus(attention.head_weights)[:, None] * math.sqrt(2 / (27 * attention.keys))
    for _ in range(structure.passes):
        q, k, v, query_points, key_points, value_points = attention.project(s, turn, shift)
        far = key_points.flatten(2)
        queries = torch.cat(
            [
                q / math.sqrt(48),
                query_points.flatten(2) * weights,
                (-weights / 2).expand(len(s), -1, -1),
            ],
            2,
        )
        keys = torch.cat([k, far, (far * far).sum(2, keepdim=True)], 2)
        shares = torch.baddbmm(bias, queries.transpose(0, 1), keys.permute(1, 2, 0)).softmax(2)
        parts = shares.transpose(0, 1).split(rows or len(s))
        pairs = torch.cat([part @ z for part, z in zip(parts, bands, strict=True)])
        s = structure.layer_norm_ipa(
            s + attention.gather(shares, v, value_points, pairs, turn, shift)
        )
        turn, shift = structure.next_frames(s, turn, shift)
    return model.scale * shift, structure.confidence_predictor(s)[:, 0].sigmoid()


def time_on_cpu(model: betarho.Model, sequences: list[str], rows: int | None) -> float:
    """With no rows, of the reference as it is written."""
    start = time.perf_counter()
    for letters in sequences:
        fold(model, betarho.tokens_of(letters), rows) if rows else model(letters, {})
    return len(sequences) / (time.perf_counter() - start)


def fold_batch(model: betarho.Model, tokens: Tensor) -> Tensor:
    return torch.vmap(lambda each: fold(model, each, None)[0])(tokens)


def compare_ways(model: betarho.Model, tokens: Tensor) -> None:
    def rate_with(job: Callable[..., Tensor]) -> float:
        return rate_of(lambda: job(model, tokens).cpu(), len(tokens), 10, untimed=3)

    compiled = torch.compile(fold_batch, dynamic=False, mode="reduce-overhead")
    print_fastest(
        {"batched": lambda: rate_with(fold_batch), "compiled too": lambda: rate_with(compiled)}
    )


def main() -> None:
    length, threads, where = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
    on_gpu = not where.isdigit()
    device = open_device(where if on_gpu else "cpu", threads)
    torch.set_grad_enabled(False)
    model = betarho.Model(betarho.LARGE).eval()
    if on_gpu:
        shape = max(GPU_PAIRS // length**2, 1), length
        compare_ways(model.to(device), torch.randint(4, shape, device=device))
        return
    draws = random.Random(0)
    sequences = ["".join(draws.choices("ACGU", k=length)) for _ in range(int(where))]
    with torch.inference_mode():
        right = model(sequences[0], {})[0][-1][1]
        found = fold(model, betarho.tokens_of(sequences[0]), 16)[0]
        if (found - right).norm() > 1e-4 * right.norm():
            sys.exit("the shortcuts changed the structure")
        rows = max(
            (4, 8, 16, 32, 64, length), key=lambda each: time_on_cpu(model, sequences[:2], each)
        )
        ways = [(sequences, rows), (sequences, length), (sequences[:3], None)]
        print(*(time_on_cpu(model, *each) for each in ways))


if __name__ == "__main__":
    main()
