"""The superconductor VAE and its loss in plain PyTorch: an oracle for rt, and its speed peer.

Parameter names are the checkpoint's. As in rt, attention's weights have no dropout.
"""

import math
import re
from dataclasses import dataclass
from fractions import Fraction

import torch
import torch.nn.functional as F
from torch import Tensor, nn

PAD, START, END, ZERO, TOKENS, POSITIONS, SLOTS, FEATURES = 0, 1, 2, 138, 148, 60, 12, 145
SIGNS = {"(": 4, ")": 5, "/": 16}
SYMBOLS = re.findall(
    "[A-Z][a-z]?",
    "HHeLiBeBCNOFNeNaMgAlSiPSClArKCaScTiVCrMnFeCoNiCuZnGaGeAsSeBrKrRbSrYZrNbMoTcRuRhPdAgCdInSnSbTe"
    "IXeCsBaLaCePrNdPmSmEuGdTbDyHoErTmYbLuHfTaWReOsIrPtAuHgTlPbBiPoAtRnFrRaAcThPaUNpPuAmCmBkCf",
)


@dataclass
class Batch:
    tokens: Tensor  # [materials, the longest]
    numbers: Tensor  # [materials, SLOTS]
    fractions: Tensor
    features: Tensor  # [materials, FEATURES + 1], normalised, with Tc last


def batch_of(formulas: list[str], features: Tensor) -> Batch:
    """The formulas are in the model's spelling."""
    rows = []
    numbers = torch.zeros(len(formulas), SLOTS, dtype=torch.long)
    amounts = torch.zeros(len(formulas), SLOTS)
    for row, formula in enumerate(formulas):
        tokens = [START]
        for slot, (symbol, amount) in enumerate(re.findall(r"([A-Z][a-z]?)([\d(/)]*)", formula)):
            numbers[row, slot] = number = SYMBOLS.index(symbol) + 1
            amounts[row, slot] = float(Fraction(amount.strip("()") or 1))
            tokens += [19 + number, *(SIGNS.get(each) or ZERO + int(each) for each in amount)]
        rows.append(torch.tensor([*tokens, END]))
    padded = nn.utils.rnn.pad_sequence(rows, batch_first=True)
    return Batch(padded, numbers, amounts / amounts.sum(1, keepdim=True), features)


def chain(inputs: int, plan: str, dropout: float = 0) -> nn.Sequential:
    """A number is a linear layer to that width; N is a norm, G a GELU and D dropout."""
    layers: list[nn.Module] = []
    for word in plan.split():
        if word.isdigit():
            layers.append(nn.Linear(inputs, inputs := int(word)))
        else:
            layers.append(
                {"N": nn.LayerNorm(inputs), "G": nn.GELU(), "D": nn.Dropout(dropout)}[word]
            )
    return nn.Sequential(*layers)


def group(**members: nn.Module | nn.Parameter) -> nn.Module:
    made = nn.Module()
    for name, member in members.items():
        setattr(made, name, member)
    return made


class Encoder(nn.Module):
    def __init__(self, width: int, latent: int, dropout: float) -> None:
        super().__init__()
        small, half = width // 4, width // 2
        self.element_encoder = group(
            element_embedding=group(
                element_embed=nn.Embedding(119, small),
                property_encoder=chain(11, f"{small} N"),
                combiner=nn.Linear(2 * small, small),
            ),
            element_attention=group(
                query=nn.Parameter(torch.randn(8, small // 8)),
                layer_norm=nn.LayerNorm(small),
                **{f"{name}_proj": nn.Linear(small, small) for name in ("key", "value", "output")},
            ),
            output_projection=chain(small, f"{half} N G"),
        )
        self.magpie_encoder = chain(FEATURES, f"{width} N G D {half} N G", dropout)
        self.tc_encoder = chain(1, f"{small} G {half} N G")
        self.fusion = chain(3 * half, f"{3 * half} N G")
        self.vae_encoder = group(
            encoder=chain(3 * half, f"{width} N G {half} N G"),
            fc_mean=nn.Linear(half, latent),
            fc_logvar=nn.Linear(half, latent),
        )
        self.decoder_backbone = chain(latent, f"{half} N G D {width} N G", dropout)
        self.tc_head = chain(width, f"{half} G 1")
        self.magpie_head = chain(width, f"{width} G {FEATURES}")
        self.attended_head = chain(width, f"{half} N")
        self.competence_head = chain(latent, f"{width} G 1")
        self.fraction_head = chain(latent, f"256 N G D 128 G {SLOTS + 1}", dropout)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        own = self.element_encoder
        pool = own.element_attention
        slots = own.element_embedding.element_embed(batch.numbers) * batch.fractions[..., None]
        keys, values = (
            each(slots).unflatten(2, (8, -1)) for each in (pool.key_proj, pool.value_proj)
        )
        scores = (keys * pool.query).sum(3) / math.sqrt(keys.shape[3])
        weights = scores.masked_fill(batch.numbers[..., None] == 0, -math.inf).softmax(1)
        pooled = pool.layer_norm(pool.output_proj((weights[..., None] * values).sum(1).flatten(1)))
        features, tc = batch.features.split(FEATURES, 1)
        branches = [
            own.output_projection(pooled),
            self.magpie_encoder(features),
            self.tc_encoder(tc),
        ]
        top = self.vae_encoder.encoder(self.fusion(torch.cat(branches, 1)))
        return self.vae_encoder.fc_mean(top), self.vae_encoder.fc_logvar(top)


class Decoder(nn.Module):
    def __init__(self, width: int, layers: int, inner: int, latent: int, dropout: float) -> None:
        super().__init__()
        self.token_embedding = nn.Embedding(TOKENS, width)
        angles = torch.outer(torch.arange(POSITIONS), 10000 ** (-torch.arange(0, width, 2) / width))
        self.pos_encoding = nn.Dropout(dropout)
        self.pos_encoding.register_buffer(
            "pe", torch.stack([angles.sin(), angles.cos()], 2).flatten(1)[None]
        )
        self.latent_to_memory = chain(latent, f"{8 * width} G {16 * width}")
        self.skip_to_memory = chain(width // 2, f"{4 * width} G {8 * width}")
        self.stoich_to_memory = chain(SLOTS + 1, f"{width} N G {4 * width}")
        layer = nn.TransformerDecoderLayer(
            width, 8, inner, dropout, "gelu", batch_first=True, norm_first=True
        )
        layer.self_attn.dropout = layer.multihead_attn.dropout = 0
        self.transformer_decoder = nn.TransformerDecoder(layer, layers)
        self.output_proj = chain(width, f"N {width} G D {TOKENS}", dropout)

    def memory(self, latent: Tensor, skip: Tensor, stoich: Tensor) -> Tensor:
        rows = [
            self.latent_to_memory(latent),
            self.skip_to_memory(skip),
            self.stoich_to_memory(stoich),
        ]
        return torch.cat(rows, 1).unflatten(1, (28, -1))

    def forward(self, tokens: Tensor, memory: Tensor) -> Tensor:
        x = self.pos_encoding(
            self.token_embedding(tokens) + self.pos_encoding.pe[:, : tokens.shape[1]]
        )
        later = nn.Transformer.generate_square_subsequent_mask(tokens.shape[1], tokens.device)
        return self.output_proj(self.transformer_decoder(x, memory, later, tgt_is_causal=True))


class Model(nn.Module):
    def __init__(
        self,
        width: int = 512,
        layers: int = 12,
        inner: int = 2048,
        latent: int = 2048,
        dropout: float = 0,
    ) -> None:
        super().__init__()
        self.encoder_state_dict = Encoder(width, latent, dropout)
        self.decoder_state_dict = Decoder(width, layers, inner, latent, dropout)

    def forward(
        self, batch: Batch, noise: Tensor, epoch: int, is_guessed: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The supervised loss, the share of exact formulas, and the memory."""
        encoder, decoder = self.encoder_state_dict, self.decoder_state_dict
        mean, log_variance = encoder(batch)
        latent = mean + (log_variance / 2).exp() * noise
        shared, stoich = encoder.decoder_backbone(latent), encoder.fraction_head(latent)
        memory = decoder.memory(latent, encoder.attended_head(shared), stoich)
        tokens, targets = batch.tokens[:, :-1], batch.tokens[:, 1:]
        if is_guessed is not None:
            with torch.no_grad():
                tokens = torch.where(
                    is_guessed, decoder(tokens, memory).argmax(2).roll(1, 1), tokens
                )
        logits = decoder(tokens, memory).float()
        log_probabilities = logits[targets != PAD].log_softmax(1)
        right = log_probabilities.gather(1, targets[targets != PAD][:, None])[:, 0]
        loss = ((1 - right.exp()) ** 2 * (-0.9 * right - 0.1 * log_probabilities.mean(1))).mean()

        ramp = 1 + min(epoch / 30, 1)
        features, tc = batch.features.split(FEATURES, 1)
        loss += 5 * ramp * F.mse_loss(encoder.tc_head(shared).float(), tc)
        loss += ramp * F.mse_loss(encoder.magpie_head(shared).float(), features)
        loss += 1e-4 * -0.5 * (1 + log_variance - mean**2 - log_variance.exp()).mean()
        used = (batch.numbers > 0).float()
        loss += (
            2 * (((stoich[:, :SLOTS] - batch.fractions) ** 2 * used).sum(1) / used.sum(1)).mean()
        )
        loss += 0.5 * F.mse_loss(stoich[:, SLOTS].float(), used.sum(1))
        return (
            loss,
            ((logits.argmax(2) == targets) | (targets == PAD)).all(1).float().mean(),
            memory,
        )


def reward(sample: list[int], target: list[int]) -> float:
    """Both are without START, and the sample stops at any END."""
    wanted = (target + [PAD] * POSITIONS)[: len(sample)]
    misses, fine = 0, 0.0
    for at, (found, right) in enumerate(zip(sample, wanted, strict=True)):
        misses += found != right
        if (
            found != right
            and right >= ZERO
            and wanted[:at].count(SIGNS["("]) > wanted[:at].count(SIGNS[")"])
        ):
            fine -= 10 * (1 + 2 * abs(min(max(found - ZERO, 0), 9) - (right - ZERO)) / 9)
        elif found != right and right in SIGNS.values():
            fine -= 5
    if misses <= 3:
        return (100, 50, 25, 10)[misses] + fine
    gap = abs([*sample, END].index(END) - [*wanted, END].index(END))
    return min(max(len(sample) - misses - misses / 2 - 2 * gap + fine, -100), 5)
