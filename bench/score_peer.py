"""Cold SNVs through transformers' LlamaModel, with Carbon-500M's shape, random weights and SDPA.

On a CPU it runs what GenoLeWM does for a variant: two whole windows, with no output head. On a GPU
it also takes rt's shortcuts, eagerly and with torch.compile. Those stop at the state's layer and at
the last pooled token, and the variant shares the reference's keys and values up to the SNV.

Usage: score_peer.py bf16|f32 THREADS [cuda:N | TOKENS]. It prints variants per second.
"""

import sys
import time
from unittest.mock import patch

import torch
from torch import Tensor
from transformers import LlamaConfig, LlamaModel
from transformers.models.llama import modeling_llama

from peers import open_device, print_fastest, rate_of

TOKENS, STATE_LAYER, RADIUS = 2050, 20, 8
CARBON = {
    "vocab_size": 155776,
    "hidden_size": 1024,
    "intermediate_size": 3072,
    "num_hidden_layers": 28,
    "num_attention_heads": 16,
    "num_key_value_heads": 8,
    "max_position_embeddings": 8192,
}


def cut_at(model: LlamaModel, layer: int) -> None:
    """The state has no final norm."""
    model.layers, model.norm = model.layers[:layer], torch.nn.Identity()
    model.config.num_hidden_layers = layer


def states_of(model: LlamaModel, windows: Tensor, edited: Tensor) -> tuple[Tensor, Tensor]:
    """Of the references, and of the variants, which have the `edited` tokens in their middles."""
    middle = windows.shape[1] // 2
    own = model(windows[:, : middle + RADIUS + 1], use_cache=True)
    own.past_key_values.crop(-RADIUS - 1)
    tail = torch.cat([edited[:, None], windows[:, middle + 1 : middle + RADIUS + 1]], 1)
    after = model(tail, past_key_values=own.past_key_values, use_cache=True).last_hidden_state
    rows = own.last_hidden_state[:, middle - RADIUS :]
    return rows.float().mean(1), torch.cat([rows[:, :RADIUS], after], 1).float().mean(1)


def time_shortcuts(model: LlamaModel, windows: Tensor) -> float:
    return rate_of(lambda: states_of(model, windows, windows[:, 0]), len(windows), 8)


def time_compiled(model: LlamaModel, windows: Tensor) -> float:
    """The cache stays outside, since it would make each layer compile anew."""
    for layer in model.layers:
        for module in layer.mlp, layer.input_layernorm, layer.post_attention_layernorm:
            module.compile(dynamic=False)
    rotate = torch.compile(modeling_llama.apply_rotary_pos_emb, dynamic=False)
    with patch.object(modeling_llama, "apply_rotary_pos_emb", rotate):
        return time_shortcuts(model, windows)


def compare_ways(model: LlamaModel, windows: Tensor) -> None:
    few = windows[: len(windows) // 2]
    whole = rate_of(lambda: model(few, use_cache=False), len(few) / 2, 3)
    cut_at(model, STATE_LAYER)
    print_fastest(
        {
            "with rt's shortcuts": lambda: time_shortcuts(model, windows),
            "compiled too": lambda: time_compiled(model, windows),
            "two whole windows": lambda: whole,
        }
    )


def main() -> None:
    precision, threads, where = [*sys.argv[1:], str(TOKENS)][:3]
    on_gpu = not where.isdigit()
    torch.set_grad_enabled(False)
    with open_device(where if on_gpu else "cpu", int(threads)):
        model = LlamaModel(LlamaConfig(**CARBON, attn_implementation="sdpa")).eval()
        shape = (64, TOKENS) if on_gpu else (2, int(where))
        windows = torch.randint(model.config.vocab_size, shape)
    model.to(torch.bfloat16 if precision == "bf16" else torch.float32)
    if on_gpu:
        compare_ways(model, windows)
        return
    model(windows[:, :64], use_cache=False)
    start = time.perf_counter()
    model(windows, use_cache=False)
    print(1 / (time.perf_counter() - start))


if __name__ == "__main__":
    main()
