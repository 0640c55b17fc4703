"""What an expert would run in PyTorch to generate cfDNA-Gen's reads.

It has the published shape with random weights, and makes one batch of 165-base reads. Weights,
activations and cache are bf16; projections are joined and prepacked for oneDNN; the cache is
allocated ahead; attention is SDPA. Where oneDNN has no bf16, products are f32, which is far faster
there than PyTorch's own bf16.

On a GPU, torch.compile fuses the element-wise work, attention takes the fastest of SDPA's kernels,
and each position's step is a CUDA graph.

Usage: decode_peer.py BATCH THREADS [cuda:N]. It prints reads per second.
"""

import math
import sys
import time
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

WIDTH, INNER, LAYERS, HEADS, HEAD_SIZE, TOKENS = 768, 3072, 14, 12, 64, 64
POSITIONS = 4 + 165 - 1


def projection(inputs: int, outputs: int, batch: int) -> Callable[[Tensor], Tensor]:
    weight = (0.02 * torch.randn(outputs, inputs)).bfloat16()
    if not weight.is_cpu:
        return lambda x: functional.linear(x, weight)
    onednn = torch.ops.mkldnn
    if onednn._is_mkldnn_bf16_supported():
        weight = onednn._reorder_linear_weight(weight, batch)
        return lambda x: onednn._linear_pointwise(x, weight, None, "none", [], "")
    weight = weight.float()
    return lambda x: functional.linear(x.float(), weight).bfloat16()


class Layer:
    def __init__(self, batch: int) -> None:
        self.query_key_value = projection(WIDTH, 3 * WIDTH, batch)
        self.output = projection(WIDTH, WIDTH, batch)
        self.gate_up = projection(WIDTH, 2 * INNER, batch)
        self.down = projection(INNER, WIDTH, batch)
        self.cache = torch.zeros(2, batch, HEADS, POSITIONS, HEAD_SIZE, dtype=torch.bfloat16)


def summed(x: Tensor, addend: Tensor, gain: Tensor) -> tuple[Tensor, Tensor]:
    x = x + addend
    return x, functional.rms_norm(x, [WIDTH], gain, eps=1e-6)


def turned(pair: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
    return pair * cosines + pair.roll(HEAD_SIZE // 2, 3) * sines


def gated(joined: Tensor) -> Tensor:
    gate, up = joined.split(INNER, 1)
    return functional.silu(gate) * up


class Decoder:
    def __init__(self, batch: int, fused: bool) -> None:
        self.layers = [Layer(batch) for _ in range(LAYERS)]
        self.embedding = (0.02 * torch.randn(TOKENS, WIDTH)).bfloat16()
        self.conditions = (0.02 * torch.randn(batch, WIDTH)).bfloat16()
        self.gain = torch.ones(WIDTH).bfloat16()
        half = HEAD_SIZE // 2
        angles = torch.outer(torch.arange(POSITIONS), 1e4 ** -(torch.arange(half) / half))
        self.cosines = torch.hstack([angles.cos(), angles.cos()]).bfloat16()
        self.sines = torch.hstack([-angles.sin(), angles.sin()]).bfloat16()
        self.tokens = torch.zeros(batch, dtype=torch.int64)
        self.summed = torch.compile(summed, disable=not fused)
        self.turned = torch.compile(turned, disable=not fused)
        self.gated = torch.compile(gated, disable=not fused)

    def attend(self, layer: Layer, x: Tensor, position: int) -> Tensor:
        joined = layer.query_key_value(x).unflatten(1, (3, HEADS, HEAD_SIZE))
        pair = self.turned(joined[:, :2], self.cosines[position], self.sines[position])
        layer.cache[0, :, :, position] = pair[:, 1]
        layer.cache[1, :, :, position] = joined[:, 2]
        keys, values = layer.cache[:, :, :, : position + 1]
        mixed = functional.scaled_dot_product_attention(pair[:, 0].unsqueeze(2), keys, values)
        return layer.output(mixed.flatten(1))

    def step(self, position: int) -> None:
        x, normed = self.summed(self.embedding[self.tokens], self.conditions, self.gain)
        for layer in self.layers:
            x, normed = self.summed(x, self.attend(layer, normed, position), self.gain)
            x, normed = self.summed(x, layer.down(self.gated(layer.gate_up(normed))), self.gain)
        weights = functional.linear(normed, self.embedding)[:, :4].float().softmax(1)
        # A draw that, unlike multinomial's, never visits the host.
        self.tokens.copy_((weights / torch.empty_like(weights).exponential_()).argmax(1))


def can_compile() -> bool:
    try:
        torch.compile(torch.sin)(torch.ones(2))
    except Exception as error:
        print(f"without torch.compile, which fails here: {type(error).__name__}", file=sys.stderr)
        return False
    return True


def time_eagerly(decoder: Decoder) -> float:
    decoder.step(0)
    start = time.perf_counter()
    for position in range(POSITIONS):
        decoder.step(position)
    return time.perf_counter() - start


def time_attention(decoder: Decoder, backend: SDPBackend) -> float:
    """At the middle position. It is infinite for a kernel that cannot run here."""
    keys, values = decoder.layers[0].cache[:, :, :, : POSITIONS // 2]
    query = torch.randn_like(keys[:, :, :1])
    try:
        with sdpa_kernel(backend):
            for repeats in 2, 20:
                torch.cuda.synchronize()
                start = time.perf_counter()
                for _ in range(repeats):
                    functional.scaled_dot_product_attention(query, keys, values)
                torch.cuda.synchronize()
    except RuntimeError:
        return math.inf
    return time.perf_counter() - start


def time_graphs(decoder: Decoder) -> float:
    """A graph for each position, so that attention reads no key beyond it."""
    time_eagerly(decoder)
    graphs = [torch.cuda.CUDAGraph() for _ in range(POSITIONS)]
    pool = torch.cuda.graph_pool_handle()
    for position, graph in enumerate(graphs):
        with torch.cuda.graph(graph, pool=pool):
            decoder.step(position)
    seconds = []
    for _ in range(2):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for graph in graphs:
            graph.replay()
        torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def main() -> None:
    batch, threads = map(int, sys.argv[1:3])
    on_gpu = len(sys.argv) > 3
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    if on_gpu:
        torch.cuda.set_device(sys.argv[3])
    with torch.device("cuda" if on_gpu else "cpu"):
        decoder = Decoder(batch, fused=on_gpu and can_compile())
    if not on_gpu:
        print(batch / time_eagerly(decoder))
        return
    kernels = SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.CUDNN_ATTENTION
    ranked = sorted(kernels, key=lambda backend: time_attention(decoder, backend))
    # A kernel may refuse some lengths, as cuDNN's does a single key.
    with sdpa_kernel(ranked, set_priority=True):
        print(batch / time_graphs(decoder))


if __name__ == "__main__":
    main()
