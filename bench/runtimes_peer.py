"""ONNX Runtime and OpenVINO on a trained ESM-2, as a user who exports it would run them.

The graph has joined projections, and proteins run one at a time, so nothing is padded. Exporting,
quantising, loading and compiling are not timed. OpenVINO takes bf16 where the processor has it.

Usage: runtimes_peer.py MODEL IN.fasta FOLDER THREADS. It prints the residues per second of ONNX
Runtime in f32, ONNX Runtime in int8 and OpenVINO. FOLDER keeps the exported files.
"""

import importlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from peers import rate_of

os.environ["CI"] = "true"  # OpenVINO then sends no telemetry
onnxruntime, quantization, openvino, transformers = map(
    importlib.import_module, ["onnxruntime", "onnxruntime.quantization", "openvino", "transformers"]
)

Embed = Callable[[Any], Any]


class Block(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, layer: Any, heads: int) -> None:
        super().__init__()
        self.layer, self.heads = layer, heads
        parts = [getattr(layer.attention.self, name) for name in ("query", "key", "value")]
        self.weight = torch.nn.Parameter(torch.cat([each.weight for each in parts]))
        self.bias = torch.nn.Parameter(torch.cat([each.bias for each in parts]))

    def forward(self, x: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
        layer, width = self.layer, self.weight.shape[1]
        size = int(width) // self.heads
        joined = functional.linear(layer.attention.LayerNorm(x), self.weight, self.bias)
        query, key, value = (
            each.reshape(1, -1, self.heads, size).transpose(1, 2) for each in joined.chunk(3, 2)
        )
        query, key = (
            each * cosines + torch.cat([-each[..., size // 2 :], each[..., : size // 2]], 3) * sines
            for each in (query, key)
        )
        mixed = functional.scaled_dot_product_attention(query, key, value)
        x = x + layer.attention.output.dense(mixed.transpose(1, 2).reshape(1, -1, int(width)))
        inner = functional.gelu(layer.intermediate.dense(layer.LayerNorm(x)))
        return torch.add(x, layer.output.dense(inner))


class MeanEmbedding(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, name: str) -> None:
        super().__init__()
        self.model = transformers.EsmModel.from_pretrained(name, add_pooling_layer=False)
        heads = self.model.config.num_attention_heads
        self.blocks = torch.nn.ModuleList(Block(each, heads) for each in self.model.encoder.layer)
        half = self.model.config.hidden_size // heads // 2
        self.rates = (1e4 ** -(torch.arange(half) / half)).repeat(2)

    def forward(self, tokens: Tensor) -> Tensor:
        angles = torch.arange(tokens.shape[1]).unsqueeze(1) * self.rates
        cosines, sines = angles.cos(), angles.sin()
        x = self.model.embeddings.word_embeddings(tokens) * (1 - 0.15 * 0.8)
        for block in self.blocks:
            x = block(x, cosines, sines)
        return torch.mean(self.model.encoder.emb_layer_norm_after(x)[0, 1:-1], 0)


def export(name: str, sample: Tensor, folder: Path) -> None:
    model = MeanEmbedding(name).eval()
    torch.save(model.model(sample).last_hidden_state[0, 1:-1].mean(0), folder / "first.pt")
    axes = {"tokens": {1: "length"}}
    wide = str(folder / "f32.onnx")
    torch.onnx.export(model, (sample,), wide, input_names=[*axes], dynamic_axes=axes, dynamo=False)
    # Seven bits, since AVX2's products would saturate with eight
    quantization.quantize_dynamic(
        wide,
        folder / "int8.onnx",
        op_types_to_quantize=["MatMul"],
        per_channel=True,
        reduce_range=True,
        extra_options={"MatMulConstBOnly": True},
    )


def open_onnxruntime(path: Path, threads: int) -> Embed:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options)
    return lambda tokens: session.run(None, {"tokens": tokens})[0]


def open_openvino(path: Path, threads: int) -> Embed:
    settings = {"INFERENCE_NUM_THREADS": threads, "PERFORMANCE_HINT": "LATENCY"}
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    return lambda tokens: request.infer(tokens)[0]


def time_runtime(embed: Embed, inputs: list[Tensor], first: Tensor) -> float:
    if not torch.cosine_similarity(torch.tensor(embed(inputs[0].numpy())), first, 0) > 0.9:
        raise ArithmeticError("the embedding differs from transformers'")
    residues = sum(each.shape[1] - 2 for each in inputs)
    return rate_of(lambda: [embed(each.numpy()) for each in inputs], residues, untimed=0)


def main() -> None:
    name, fasta, folder, threads = sys.argv[1], *map(Path, sys.argv[2:4]), int(sys.argv[4])
    torch.set_grad_enabled(False)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    inputs = [
        tokenizer("".join(each.split("\n")[1:]), return_tensors="pt").input_ids
        for each in fasta.read_text().split(">")[1:]
    ]
    if not (folder / "int8.onnx").exists():
        folder.mkdir(exist_ok=True)
        export(name, inputs[0], folder)
    first = torch.load(folder / "first.pt")
    ways = (
        (open_onnxruntime, "f32.onnx"),
        (open_onnxruntime, "int8.onnx"),
        (open_openvino, "f32.onnx"),
    )
    for opener, file in ways:
        print(time_runtime(opener(folder / file, threads), inputs, first), flush=True)


if __name__ == "__main__":
    main()
