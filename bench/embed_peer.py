"""What an expert would run in PyTorch to embed proteins with ESM-2.

It has a published shape with random weights, and no output head. Projections are joined and, on a
CPU, prepacked for oneDNN in bf16; where oneDNN has no bf16, everything is f32, which is far faster
there. On a CPU, proteins run one at a time through SDPA, so nothing is padded. On a GPU they are
packed into batches for variable-length flash or cuDNN attention, and torch.compile fuses the rest.
There it also tries transformers' own model, on proteins sorted by length, and gives the fastest.

The proteins have the lengths of `rt bench embed`, or of those in a FASTA file.

Usage: embed_peer.py SHAPE THREADS [cuda:N | IN.fasta]. It prints residues per second.
"""

import importlib
import itertools
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from peers import open_device, print_fastest, rate_of

SHAPES = {
    "esm2-8m": (6, 320, 20),
    "esm2-35m": (12, 480, 20),
    "esm2-150m": (30, 640, 20),
    "esm2-650m": (33, 1280, 20),
}
GPU_BATCH, GPU_BATCHES = 32768, 32

Attention = Callable[..., Tensor]


def projection(inputs: int, outputs: int, then: str = "none") -> Callable[[Tensor], Tensor]:
    weight, bias = torch.randn(outputs, inputs) * inputs**-0.5, torch.zeros(outputs)
    if not weight.is_cpu or weight.dtype != torch.bfloat16:
        plain = functional.gelu if then == "gelu" else torch.positive
        return lambda x: plain(functional.linear(x, weight, bias))
    onednn = torch.ops.mkldnn
    weight = onednn._reorder_linear_weight(weight, 512)
    form = "none" if then == "gelu" else ""
    return lambda x: onednn._linear_pointwise(x, weight, bias, then, [], form)


class Layer:
    def __init__(self, width: int, heads: int) -> None:
        self.heads = heads
        self.gain, self.shift = torch.ones(width), torch.zeros(width)
        self.query_key_value = projection(width, 3 * width)
        self.output = projection(width, width)
        self.up = projection(width, 4 * width, "gelu")
        self.down = projection(4 * width, width)

    def normed(self, x: Tensor) -> Tensor:
        return functional.layer_norm(x, x.shape[1:], self.gain, self.shift)


def before_attention(layer: Layer, x: Tensor, angles: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each is [tokens, heads, size]."""
    joined = layer.query_key_value(layer.normed(x)).unflatten(1, (3, layer.heads, -1))
    pair = joined[:, :2]
    pair = pair * angles[0] + pair.roll(pair.shape[3] // 2, 3) * angles[1]
    return pair[:, 0], pair[:, 1], joined[:, 2]


def after_attention(layer: Layer, x: Tensor, mixed: Tensor) -> Tensor:
    x = x + layer.output(mixed.flatten(1))
    return x + layer.down(layer.up(layer.normed(x)))


class Encoder:
    def __init__(self, shape: str, longest: int, fused: bool) -> None:
        layers, width, heads = SHAPES[shape]
        self.layers = [Layer(width, heads) for _ in range(layers)]
        self.embedding = torch.randn(33, width)
        half = width // heads // 2
        turns = torch.outer(torch.arange(longest).float(), 1e4 ** -(torch.arange(half) / half))
        cosines = torch.hstack([turns.cos(), turns.cos()])
        sines = torch.hstack([-turns.sin(), turns.sin()])
        self.angles = torch.stack([cosines, sines])[:, :, None, None].to(self.embedding.dtype)
        self.before = torch.compile(before_attention, dynamic=False, disable=not fused)
        self.after = torch.compile(after_attention, dynamic=False, disable=not fused)

    def encode(self, positions: Tensor, attend: Attention) -> Tensor:
        x = self.embedding[positions % 20 + 4]
        angles = self.angles[:, positions]
        for layer in self.layers:
            x = self.after(layer, x, attend(*self.before(layer, x, angles)))
        return self.layers[0].normed(x)


def embed_alone(encoder: Encoder, length: int) -> Tensor:
    def attend(*given: Tensor) -> Tensor:
        by_head = [each.transpose(0, 1)[None] for each in given]
        return functional.scaled_dot_product_attention(*by_head)[0].transpose(0, 1)

    return encoder.encode(torch.arange(length + 2), attend)[1:-1].mean(0)


def flash_attention(ends: Tensor, longest: int, *given: Tensor) -> Tensor:
    attend = torch.ops.aten._flash_attention_forward
    return attend(*given, ends, ends, longest, longest, 0.0, False, False)[0]


def cudnn_attention(ends: Tensor, longest: int, *given: Tensor) -> Tensor:
    attend = torch.ops.aten._cudnn_attention_forward
    return attend(*given, None, ends, ends, longest, longest, False)[0]


def packed_job(encoder: Encoder, lengths: list[int]) -> Callable[[Attention], Tensor]:
    """The inputs go to the device ahead, and the spare tokens are one more sequence."""
    counts = [length + 2 for length in lengths]
    counts += [GPU_BATCH - sum(counts)] * (sum(counts) < GPU_BATCH)
    ends = torch.tensor([0, *itertools.accumulate(counts)], dtype=torch.int32)
    positions = torch.cat([torch.arange(count) for count in counts])
    shares = torch.zeros(len(lengths), GPU_BATCH)
    for row, (start, length) in enumerate(zip(ends.tolist(), lengths, strict=False)):
        shares[row, start + 1 : start + 1 + length] = 1 / length
    return lambda attend: shares @ encoder.encode(positions, partial(attend, ends, max(counts)))


def benchmark_lengths(residues: int) -> list[int]:
    lengths: list[int] = []
    while sum(lengths) < residues:
        lengths.append(50 + (len(lengths) + 1) * 587 % 951)
    return lengths


def full_batches() -> list[list[int]]:
    waiting = benchmark_lengths((GPU_BATCHES + 2) * GPU_BATCH)
    batches = []
    for _ in range(GPU_BATCHES):
        room = GPU_BATCH
        taken: list[int] = []
        left: list[int] = []
        for length in waiting:
            (taken if length + 2 <= room else left).append(length)
            room -= length + 2 if length + 2 <= room else 0
        waiting = left
        batches.append(taken)
    return batches


def time_transformers(shape: str, lengths: list[int], device: torch.device) -> float:
    layers, width, heads = SHAPES[shape]
    transformers = importlib.import_module("transformers")
    config = transformers.EsmConfig(
        vocab_size=33,
        pad_token_id=1,
        hidden_size=width,
        intermediate_size=4 * width,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        position_embedding_type="rotary",
        attn_implementation="sdpa",
    )
    waiting, batches = sorted(lengths, reverse=True), []
    with device:
        model = transformers.EsmModel(config, add_pooling_layer=False).eval()
        while waiting:
            count = GPU_BATCH // (waiting[0] + 2)
            mask = torch.arange(waiting[0] + 2) < torch.tensor(waiting[:count])[:, None] + 2
            batches.append((torch.where(mask, torch.randint(4, 24, mask.shape), 1), mask))
            del waiting[:count]

    def embed_all() -> None:
        for tokens, mask in batches:
            rows = model(tokens, attention_mask=mask).last_hidden_state
            (mask[:, None].to(rows.dtype) @ rows).to("cpu", non_blocking=True)

    return rate_of(embed_all, sum(lengths))


def compare_ways(shape: str, device: torch.device) -> None:
    batches = full_batches()
    lengths = [*itertools.chain(*batches)]
    with device:
        encoder = Encoder(shape, GPU_BATCH, fused=True)
        jobs = [packed_job(encoder, each) for each in batches]

    def time_packed(attend: Attention) -> float:
        right = jobs[0](flash_attention)
        if not (jobs[0](attend) - right).norm() < 0.1 * right.norm():
            raise ArithmeticError("the embeddings differ from those with flash attention")
        return rate_of(
            lambda: [job(attend).to("cpu", non_blocking=True) for job in jobs], sum(lengths)
        )

    print_fastest(
        {
            "packed and compiled": lambda: time_packed(flash_attention),
            "transformers": lambda: time_transformers(shape, lengths, device),
            "packed, with cuDNN attention": lambda: time_packed(cudnn_attention),
        }
    )


def time_on_cpu(shape: str, lengths: list[int]) -> float:
    encoder = Encoder(shape, max(lengths) + 2, fused=False)
    embed_alone(encoder, min(lengths))
    start = time.perf_counter()
    for length in lengths:
        embed_alone(encoder, length)
    return sum(lengths) / (time.perf_counter() - start)


def main() -> None:
    shape, threads, where = [*sys.argv[1:], ""][:3]
    on_gpu = where.startswith("cuda")
    device = open_device(where if on_gpu else "cpu", int(threads))
    torch.set_grad_enabled(False)
    if on_gpu or torch.ops.mkldnn._is_mkldnn_bf16_supported():
        torch.set_default_dtype(torch.bfloat16)
    if on_gpu:
        compare_ways(shape, device)
    elif where:
        records = Path(where).read_text().split(">")[1:]
        print(time_on_cpu(shape, [len("".join(each.split("\n")[1:])) for each in records]))
    else:
        print(time_on_cpu(shape, benchmark_lengths(3168)))


if __name__ == "__main__":
    main()
