"""What an expert would run in PyTorch to embed proteins with ESM-2.

It has a published shape with random weights, and no output head. Projections are joined and, on a
CPU, prepacked for oneDNN in bf16; where oneDNN has no bf16, everything is f32, which is far faster
there. On a CPU, proteins run one at a time through SDPA, so nothing is padded. On a GPU they are
packed into batches for variable-length flash attention, and torch.compile fuses the rest.

The proteins have the lengths of `rt bench embed`, or of those in a FASTA file.

Usage: embed_peer.py SHAPE THREADS [cuda:N | IN.fasta]. It prints residues per second.
"""

import itertools
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

SHAPES = {"esm2-8m": (6, 320, 20), "esm2-150m": (30, 640, 20), "esm2-650m": (33, 1280, 20)}
GPU_BATCH, GPU_BATCHES = 32768, 32


def projection(inputs: int, outputs: int, then: str = "none") -> Callable[[Tensor], Tensor]:
    weight, bias = torch.normal(0, inputs**-0.5, (outputs, inputs)), torch.zeros(outputs)
    if weight.is_cuda or weight.dtype != torch.bfloat16:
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
        self.embedding = torch.normal(0, 1, (33, width))
        half = width // heads // 2
        turns = torch.outer(torch.arange(longest).float(), 1e4 ** -(torch.arange(half) / half))
        cosines = torch.hstack([turns.cos(), turns.cos()])
        sines = torch.hstack([-turns.sin(), turns.sin()])
        self.angles = torch.stack([cosines, sines])[:, :, None, None].to(self.embedding.dtype)
        self.before = torch.compile(before_attention, dynamic=False, disable=not fused)
        self.after = torch.compile(after_attention, dynamic=False, disable=not fused)

    def encode(self, positions: Tensor, attend: Callable[..., Tensor]) -> Tensor:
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


def packed_job(encoder: Encoder, lengths: list[int]) -> Callable[[], Tensor]:
    """The inputs go to the device ahead, and the spare tokens are one more sequence."""
    counts = [length + 2 for length in lengths]
    counts += [GPU_BATCH - sum(counts)] * (sum(counts) < GPU_BATCH)
    ends = torch.tensor([0, *itertools.accumulate(counts)], dtype=torch.int32)
    positions = torch.cat([torch.arange(count) for count in counts])
    shares = torch.zeros(len(lengths), GPU_BATCH)
    for row, (start, length) in enumerate(zip(ends.tolist(), lengths, strict=False)):
        shares[row, start + 1 : start + 1 + length] = 1 / length
    flash = torch.ops.aten._flash_attention_forward

    def attend(*given: Tensor) -> Tensor:
        return flash(*given, ends, ends, max(counts), max(counts), 0.0, False, False)[0]

    return lambda: (shares @ encoder.encode(positions, attend)).to("cpu", non_blocking=True)


def benchmark_lengths(residues: int) -> list[int]:
    lengths: list[int] = []
    while sum(lengths) < residues:
        lengths.append(50 + (len(lengths) + 1) * 587 % 951)
    return lengths


def time_on_gpu(shape: str) -> float:
    """Only full batches are timed."""
    waiting = benchmark_lengths((GPU_BATCHES + 2) * GPU_BATCH)
    encoder = Encoder(shape, GPU_BATCH, fused=True)
    jobs, residues = [], 0
    for _ in range(GPU_BATCHES):
        room = GPU_BATCH
        taken: list[int] = []
        left: list[int] = []
        for length in waiting:
            (taken if length + 2 <= room else left).append(length)
            room -= length + 2 if length + 2 <= room else 0
        waiting, residues = left, residues + sum(taken)
        jobs.append(packed_job(encoder, taken))
    jobs[0]()
    torch.cuda.synchronize()
    start = time.perf_counter()
    for job in jobs:
        job()
    torch.cuda.synchronize()
    return residues / (time.perf_counter() - start)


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
    torch.set_num_threads(int(threads))
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    if on_gpu or torch.ops.mkldnn._is_mkldnn_bf16_supported():
        torch.set_default_dtype(torch.bfloat16)
    if on_gpu:
        torch.cuda.set_device(where)
        torch.set_default_device("cuda")
        print(time_on_gpu(shape))
    elif where:
        records = Path(where).read_text().split(">")[1:]
        print(time_on_cpu(shape, [len("".join(each.split("\n")[1:])) for each in records]))
    else:
        print(time_on_cpu(shape, benchmark_lengths(3168)))


if __name__ == "__main__":
    main()
