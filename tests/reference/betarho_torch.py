"""BetaRho in plain PyTorch, formula for formula and for one chain at a time: an oracle for rt."""

import json
import math
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn

KEYS = (
    "residue_embed_dim pair_embed_dim num_blocks num_ipa_blocks no_heads no_qk_points no_v_points"
)
LARGE = dict(zip(KEYS.split(), (128, 64, 4, 4, 4, 4, 8), strict=True))
SMALL = dict(zip(KEYS.split(), (96, 48, 3, 3, 2, 3, 6), strict=True))


def tokens_of(letters: str) -> Tensor:
    return torch.tensor(
        [{"A": 0, "C": 1, "G": 2, "U": 3, "T": 3}.get(x, 4) for x in letters.upper()]
    )


def sinusoids(places: Tensor, width: int) -> Tensor:
    evens = torch.arange(0, width, 2, device=places.device).double()
    angles = places.double()[:, None] * 10000 ** (-evens / width)
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1).float()


def holder(**parts: nn.Module) -> nn.ModuleDict:
    return nn.ModuleDict(parts)


def perceptron(inputs: int, hidden: int, outputs: int, has_dropout: bool = False) -> nn.Sequential:
    between = [nn.ReLU(), nn.Identity()] if has_dropout else [nn.ReLU()]
    return nn.Sequential(nn.Linear(inputs, hidden), *between, nn.Linear(hidden, outputs))


def axes_of(a: Tensor, b: Tensor) -> Tensor:
    """As rows"""
    first = F.normalize(a, dim=-1)
    second = F.normalize(b - (b * first).sum(-1, keepdim=True) * first, dim=-1)
    return torch.stack([first, second, torch.linalg.cross(first, second)], -2)


def rotation_of(quaternion: Tensor) -> Tensor:
    w, x, y, z = quaternion.unbind(-1)
    rows = [
        (w * w + x * x - y * y - z * z, 2 * (x * y - w * z), 2 * (x * z + w * y)),
        (2 * (x * y + w * z), w * w - x * x + y * y - z * z, 2 * (y * z - w * x)),
        (2 * (x * z - w * y), 2 * (y * z + w * x), w * w - x * x - y * y + z * z),
    ]
    return torch.stack([torch.stack(row, -1) for row in rows], -2)


class Embedding(nn.Module):
    def __init__(self, width: int, pair: int) -> None:
        super().__init__()
        self.sequence_embedding = holder(embedding=nn.Embedding(5, 32, padding_idx=4))
        self.relative_pos_encoding = holder(embeddings=nn.Embedding(65, 32))
        self.residue_projection = nn.Linear(39, width)
        self.pair_projection = nn.Linear(34, pair)

    def forward(self, tokens: Tensor, told: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        places, length = torch.arange(len(tokens)), len(tokens)
        own = [told.get(key, torch.zeros(length))[:, None] for key in ("entropy", "accessibility")]
        bases = self.sequence_embedding.embedding(tokens)
        h = self.residue_projection(
            torch.cat([bases, torch.zeros(length, 4), *own, torch.zeros(length, 1)], 1)
        )
        pairs = [
            told.get(key, torch.zeros(length, length))[..., None]
            for key in ("pairing", "couplings")
        ]
        apart = self.relative_pos_encoding.embeddings(
            (places - places[:, None]).clamp(-32, 32) + 32
        )
        return h + sinusoids(places, h.shape[1]), self.pair_projection(
            torch.cat([*pairs, apart], -1)
        )


class Block(nn.Module):
    def __init__(self, width: int, pair: int) -> None:
        super().__init__()
        self.residue_attn_norm, self.residue_ffn_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.residue_attention = nn.MultiheadAttention(width, 4)
        self.residue_ffn = perceptron(width, 4 * width, width, True)
        self.pair_norm = nn.LayerNorm(pair)
        self.pair_update_mlp = perceptron(2 * width + pair, 2 * pair, pair, True)

    def update_residues(self, h: Tensor) -> Tensor:
        x = self.residue_attn_norm(h)
        h = h + self.residue_attention(x, x, x, need_weights=False)[0]
        return h + self.residue_ffn(self.residue_ffn_norm(h))

    def forward(self, h: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
        h = self.update_residues(h)
        own, other = h[:, None].expand(-1, len(h), -1), h[None].expand(len(h), -1, -1)
        return h, z + self.pair_update_mlp(torch.cat([own, other, self.pair_norm(z)], -1))


class PointAttention(nn.Module):
    def __init__(self, heads: int, keys: int, values: int) -> None:
        super().__init__()
        self.heads, self.keys, self.values = heads, keys, values
        self.linear_q, self.linear_kv = nn.Linear(384, 16 * heads), nn.Linear(384, 32 * heads)
        self.linear_q_points = nn.Linear(384, 3 * heads * keys)
        self.linear_kv_points = nn.Linear(384, 3 * heads * (keys + values))
        self.linear_b = nn.Linear(128, heads)
        self.head_weights = nn.Parameter(torch.zeros(heads))
        self.linear_out = nn.Linear(heads * (144 + 4 * values), 384)

    def project(self, s: Tensor, turn: Tensor, shift: Tensor) -> tuple[Tensor, ...]:
        """Scalars [L, H, 16] and points [L, H, P, 3] of queries, keys and values"""

        def moved(layer: nn.Linear) -> Tensor:
            local = layer(s).view(len(s), 3, self.heads, -1)
            return torch.einsum("iab,ibhp->ihpa", turn, local) + shift[:, None, None]

        k, v = self.linear_kv(s).view(len(s), self.heads, 32).split(16, -1)
        points = moved(self.linear_kv_points).split([self.keys, self.values], 2)
        return (
            self.linear_q(s).view(len(s), self.heads, 16),
            k,
            v,
            moved(self.linear_q_points),
            *points,
        )

    def gather(
        self, shares: Tensor, v: Tensor, points: Tensor, pairs: Tensor, turn: Tensor, shift: Tensor
    ) -> Tensor:
        mixed = torch.einsum("hij,jhpa->ihpa", shares, points) - shift[:, None, None]
        local = torch.einsum("iab,ihpa->ibhp", turn, mixed)
        parts = [
            torch.einsum("hij,jhc->ihc", shares, v),
            local,
            ((local**2).sum(1) + 1e-8).sqrt(),
            pairs,
        ]
        return self.linear_out(torch.cat([part.flatten(1) for part in parts], 1))

    def forward(self, s: Tensor, z: Tensor, turn: Tensor, shift: Tensor) -> Tensor:
        q, k, v, query_points, key_points, value_points = self.project(s, turn, shift)
        squares = ((query_points[:, None] - key_points[None]) ** 2).sum((-1, -2))
        scores = torch.einsum("ihc,jhc->ijh", q, k) / math.sqrt(48) + self.linear_b(z) / math.sqrt(
            3
        )
        scores = (
            scores - F.softplus(self.head_weights) / 2 * math.sqrt(2 / (27 * self.keys)) * squares
        )
        shares = scores.softmax(1).permute(2, 0, 1)
        return self.gather(
            shares, v, value_points, torch.einsum("hij,ijc->ihc", shares, z), turn, shift
        )


class Angles(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear_in, self.linear_initial = nn.Linear(384, 128), nn.Linear(384, 128)
        self.layers = nn.ModuleList(
            holder(linear_1=nn.Linear(128, 128), linear_2=nn.Linear(128, 128)) for _ in range(3)
        )
        self.linear_out = nn.Linear(128, 14)

    def forward(self, s: Tensor, first: Tensor) -> Tensor:
        a = self.linear_in(s.relu()) + self.linear_initial(first.relu())
        for layer in self.layers:
            a = a + layer.linear_2(layer.linear_1(a.relu()).relu())
        a = self.linear_out(a.relu()).view(-1, 7, 2)
        return a / (a**2).sum(-1, keepdim=True).clamp(min=1e-8).sqrt()


class Structure(nn.Module):
    def __init__(self, config: dict[str, int]) -> None:
        super().__init__()
        self.passes = config["num_ipa_blocks"]
        self.residue_adapter = nn.Linear(config["residue_embed_dim"], 384)
        self.pair_adapter = nn.Linear(config["pair_embed_dim"], 128)
        self.layer_norm_s, self.layer_norm_ipa = nn.LayerNorm(384), nn.LayerNorm(384)
        self.layer_norm_z = nn.LayerNorm(128)
        self.frame_initializer = holder(
            coord_initializer=perceptron(384, 192, 3),
            orientation_initializer=perceptron(384, 192, 6),
        )
        self.ipa = PointAttention(config["no_heads"], config["no_qk_points"], config["no_v_points"])
        self.bb_update = holder(linear=nn.Linear(384, 6))
        self.angle_resnet = Angles()
        self.confidence_predictor = perceptron(384, 128, 1)

    def first_frames(self, s: Tensor) -> tuple[Tensor, Tensor]:
        turn = axes_of(*self.frame_initializer.orientation_initializer(s).split(3, -1))
        return turn, self.frame_initializer.coord_initializer(s)

    def next_frames(self, s: Tensor, turn: Tensor, shift: Tensor) -> tuple[Tensor, Tensor]:
        vector, step = self.bb_update.linear(s).split(3, -1)
        quaternion = F.normalize(F.pad(vector, (1, 0), value=1), dim=-1)
        return turn @ rotation_of(quaternion), shift + (turn @ step[..., None])[..., 0]

    def forward(self, h: Tensor, z: Tensor) -> tuple[list[tuple[Tensor, Tensor]], Tensor, Tensor]:
        s = first = self.layer_norm_s(self.residue_adapter(h))
        z = self.layer_norm_z(self.pair_adapter(z))
        turn, shift = self.first_frames(s)
        frames = []
        for _ in range(self.passes):
            s = self.layer_norm_ipa(s + self.ipa(s, z, turn, shift))
            turn, shift = self.next_frames(s, turn, shift)
            frames.append((turn, shift))
            turn = turn.detach()
        return frames, self.confidence_predictor(s)[:, 0].sigmoid(), self.angle_resnet(s, first)


class Model(nn.Module):
    def __init__(self, config: dict[str, int]) -> None:
        super().__init__()
        widths = config["residue_embed_dim"], config["pair_embed_dim"]
        self.scale = config.get("coordinate_scale", 10)
        self.embedding_module = Embedding(*widths)
        self.transformer_blocks = nn.ModuleList(Block(*widths) for _ in range(config["num_blocks"]))
        self.ipa_module = Structure(config)

    def forward(
        self, letters: str, told: dict[str, Tensor]
    ) -> tuple[list[tuple[Tensor, Tensor]], Tensor, Tensor]:
        """Each pass's frames in ångströms, the confidences and the angles"""
        h, z = self.embedding_module(tokens_of(letters), told)
        for block in self.transformer_blocks:
            h, z = block(h, z)
        frames, confidences, angles = self.ipa_module(h, z)
        return [(turn, self.scale * shift) for turn, shift in frames], confidences, angles


def load(folder: Path) -> Model:
    model = Model(json.loads((folder / "config.json").read_text()))
    model.load_state_dict(load_file(folder / "model.safetensors"))
    return model


def loss_of(
    frames: list[tuple[Tensor, Tensor]],
    confidences: Tensor,
    truth: Tensor,
    along: Tensor,
    across: Tensor,
) -> Tensor:
    """`along` and `across` are the atoms that give each true frame. What is missing is NaN. Nine
    times in ten the error is clamped at 10 Å, and this is the mean over that."""
    known = ~truth.isnan().any(1)
    # Three atoms in a line give no frame, and neither does a NaN.
    framed = F.cosine_similarity(along - truth, across - truth).abs() < 0.999

    def seen(turn: Tensor, points: Tensor) -> Tensor:
        return torch.einsum("iab,ija->ijb", turn, points[known][None] - points[framed][:, None])

    right = seen(axes_of((along - truth)[framed], (across - truth)[framed]).mT, truth)
    errors = torch.stack(
        [(((seen(turn[framed], x) - right) ** 2).sum(-1) + 1e-4).sqrt() for turn, x in frames]
    )
    fape = (0.9 * errors.clamp(max=10).mean() + 0.1 * errors.mean()) / 10

    found, apart = (
        (x[known][None] - x[known][:, None]).norm(dim=-1) for x in (frames[-1][1].detach(), truth)
    )
    near = (apart < 15) & ~torch.eye(len(apart), dtype=torch.bool)
    kept = sum(((found - apart).abs() < limit) & near for limit in (0.5, 1, 2, 4))
    return fape + 0.1 * F.binary_cross_entropy(confidences[known], kept.sum(1) / near.sum(1) / 4)
