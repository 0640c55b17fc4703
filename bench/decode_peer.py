"""What an expert would run in PyTorch to generate cfDNA-Gen's reads on a CPU.

It has the published shape with random weights, and makes one batch of 165-base reads. Weights,
activations and cache are bf16; projections are joined and prepacked for oneDNN; the cache is
allocated ahead; attention is SDPA. Where oneDNN has no bf16, products are f32, which is far faster
there than PyTorch's own bf16.

Usage: decode_peer.py BATCH THREADS. It prints reads per second.
"""

import sys
import time
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

WIDTH, INNER, LAYERS, HEADS, HEAD_SIZE, TOKENS = 768, 3072, 14, 12, 64, 64
POSITIONS = 4 + 165 - 1


def projection(inputs: int, outputs: int, batch: int) -> Callable[[Tensor], Tensor]:
    weight = torch.normal(0, 0.02, (outputs, inputs)).bfloat16()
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


class Decoder:
    def __init__(self, batch: int) -> None:
        self.layers = [Layer(batch) for _ in range(LAYERS)]
        self.embedding = torch.normal(0, 0.02, (TOKENS, WIDTH)).bfloat16()
        self.gain = torch.ones(WIDTH).bfloat16()
        half = HEAD_SIZE // 2
        angles = torch.outer(torch.arange(POSITIONS), 1e4 ** -(torch.arange(half) / half))
        self.cosines = torch.hstack([angles.cos(), angles.cos()]).bfloat16()
        self.sines = torch.hstack([-angles.sin(), angles.sin()]).bfloat16()

    def normed(self, x: Tensor) -> Tensor:
        return functional.rms_norm(x, [WIDTH], self.gain, eps=1e-6)

    def attend(self, layer: Layer, x: Tensor, position: int) -> Tensor:
        joined = layer.query_key_value(x).unflatten(1, (3, HEADS, HEAD_SIZE))
        pair = joined[:, :2]
        pair = pair * self.cosines[position] + pair.roll(HEAD_SIZE // 2, 3) * self.sines[position]
        layer.cache[0, :, :, position] = pair[:, 1]
        layer.cache[1, :, :, position] = joined[:, 2]
        keys, values = layer.cache[:, :, :, : position + 1]
        mixed = functional.scaled_dot_product_attention(pair[:, 0].unsqueeze(2), keys, values)
        return layer.output(mixed.flatten(1))

    def next_tokens(self, tokens: Tensor, position: int) -> Tensor:
        x = self.embedding[tokens]
        for layer in self.layers:
            x = x + self.attend(layer, self.normed(x), position)
            gate, up = layer.gate_up(self.normed(x)).split(INNER, 1)
            x = x + layer.down(functional.silu(gate) * up)
        logits = functional.linear(self.normed(x), self.embedding)[:, :4].float()
        return logits.softmax(1).multinomial(1).squeeze(1)


def main() -> None:
    batch, threads = map(int, sys.argv[1:])
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    decoder = Decoder(batch)
    tokens = torch.zeros(batch, dtype=torch.int64)
    decoder.next_tokens(tokens, 0)
    start = time.perf_counter()
    for position in range(POSITIONS):
        tokens = decoder.next_tokens(tokens, position)
    print(batch / (time.perf_counter() - start))


if __name__ == "__main__":
    main()
