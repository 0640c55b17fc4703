"""cfDNA-Gen's architecture in plain PyTorch: an oracle for rt.

Parameter names are the checkpoint's, so a state dict moves between this module and rt as it is.
"""

import json
import math
from dataclasses import dataclass
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

BOS, EOS, PAD = 4, 5, 6
FF_EDGES = (
    *(0.02, 0.04, 0.06, 0.08, 0.10, 0.12, 0.14, 0.16),
    *(0.18, 0.20, 0.22, 0.25, 0.28, 0.32, 0.36, 0.40),
)


@dataclass(frozen=True)
class Config:
    vocab_size: int = 64
    hidden_dim: int = 768
    num_layers: int = 14
    num_heads: int = 12
    ffn_dim: int = 3072
    max_seq_len: int = 256
    dropout: float = 0.1
    max_fragment_length: int = 300


def prompt(length: int, gc: float | None, ff: float | None) -> list[int]:
    tokens = [7 + min(max((length - 50) // 10, 0), 19)]
    if gc is not None:
        tokens.append(27 + min(max(int((gc - 0.25) / 0.02), 0), 19))
    if ff is not None:
        tokens.append(47 + sum(edge <= ff for edge in FF_EDGES))
    return [*tokens, BOS]


def conditions(length: int, gc: float | None, ff: float | None) -> list[float]:
    """One row of the model's second input; NaN marks a condition that is left out."""
    return [length, math.nan if gc is None else gc, math.nan if ff is None else ff]


def projections(**shapes: tuple[int, int]) -> nn.ModuleDict:
    return nn.ModuleDict({name: nn.Linear(*shape, bias=False) for name, shape in shapes.items()})


def rotate(x: Tensor) -> Tensor:
    """x: [batch, heads, positions, head size]"""
    half = x.shape[-1] // 2
    angle = torch.outer(torch.arange(x.shape[-2]), 10000 ** (-torch.arange(half) / half))
    low, high = x[..., :half], x[..., half:]
    cos, sin = angle.cos(), angle.sin()
    return torch.cat([low * cos - high * sin, high * cos + low * sin], -1)


class Block(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        width, inner = config.hidden_dim, config.ffn_dim
        self.heads = config.num_heads
        self.attn_norm = nn.RMSNorm(width, eps=1e-6)
        self.attn = projections(**{f"{name}_proj": (width, width) for name in "qkvo"})
        self.ffn_norm = nn.RMSNorm(width, eps=1e-6)
        self.ffn = projections(w1=(width, inner), w2=(inner, width), w3=(width, inner))

    def forward(self, x: Tensor) -> Tensor:
        a = self.attn_norm(x)
        q, k, v = (
            self.attn[f"{name}_proj"](a).unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for name in "qkv"
        )
        mixed = F.scaled_dot_product_attention(rotate(q), rotate(k), v, is_causal=True)
        x = x + self.attn["o_proj"](mixed.transpose(1, 2).flatten(2))
        m = self.ffn_norm(x)
        return x + self.ffn["w2"](F.silu(self.ffn["w1"](m)) * self.ffn["w3"](m))


class Model(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        width = config.hidden_dim

        def perceptron() -> nn.ModuleDict:
            layers = nn.Linear(1, width // 4), nn.SiLU(), nn.Linear(width // 4, width)
            return nn.ModuleDict({"proj": nn.Sequential(*layers)})

        self.config = config
        self.length_embed = nn.ModuleDict({"proj": nn.Linear(1, width)})
        self.gc_embed = perceptron()
        self.ff_embed = perceptron()
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.num_layers))
        self.norm = nn.RMSNorm(width, eps=1e-6)
        self.lm_head = nn.Linear(width, config.vocab_size, bias=False)

    def embed(self, tokens: Tensor, given: Tensor) -> Tensor:
        """tokens: [batch, positions]; given: [batch, 3], rows from conditions()"""
        length, gc, ff = given[:, None].split(1, -1)
        x = F.embedding(tokens, self.lm_head.weight)
        x = x + self.length_embed["proj"](length / self.config.max_fragment_length)
        x = x + self.gc_embed["proj"](5 * (gc.nan_to_num() - 0.42)) * ~gc.isnan()
        return x + self.ff_embed["proj"](10 * (ff.nan_to_num() - 0.10)) * ~ff.isnan()

    def forward(self, tokens: Tensor, given: Tensor) -> Tensor:
        x = self.embed(tokens, given)
        for block in self.blocks:
            x = block(x)
        return self.lm_head(self.norm(x))


def load(folder: Path) -> Model:
    config = json.loads((folder / "config.json").read_text())
    model = Model(Config(**config))
    model.load_state_dict(load_file(folder / "model.safetensors"))
    return model


def save(model: Model, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(vars(model.config), indent=2) + "\n")
    save_file(model.state_dict(), folder / "model.safetensors")
