"""Writes tests/data/protein-tiny: tiny checkpoints with random weights, each beside what its
original library computes from it in f32.

Usage: make_goldens.py NAME...

esm2-hub, esmc-ported and t5 need transformers (5.27). esm2-original needs fair-esm (2.0),
esmc-original esm 3.2, and esmc-fused esm 3.5. Those three share a module's name, so they need an
environment each.

The weights are rounded to 16 bits, which halves the files and has the readers widen them.
"""

import argparse
import json
import sys
import zlib
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import save_file

FOLDER = Path(__file__).resolve().parents[1] / "data/protein-tiny"
ESM_TOKENS = ["<cls>", "<pad>", "<eos>", "<unk>", *"LAGVSERTIDPKQNFYMHWCXBUZO.-", "|", "<mask>"]
T5_TOKENS = ["<pad>", "</s>", "<unk>", *"ALGVSREDTIPKFQNYMHWCXBOUZ"]


@dataclass
class Result:
    """Rows of all the tokens."""

    layers: list[torch.Tensor]
    logits: torch.Tensor | None = None
    contacts: torch.Tensor | None = None


def randomise(model, dtype):
    """No gain is 1 and no bias 0, and attention is sharp, so that every mistake shows."""
    for name, weight in model.named_parameters():
        if weight.dim() == 1:
            weight.normal_(0 if name.endswith("bias") else 1, 0.2)
        elif "contact" in name:
            weight.normal_(0, 8)
        elif "embed" in name or "shared" in name or "relative" in name:
            weight.normal_(0, 1)
        else:
            # T5 does not scale its scores.
            gain = 0.4 if name.endswith("SelfAttention.q.weight") else 1.3
            weight.normal_(0, gain * weight.shape[1] ** -0.5)
        weight.copy_(weight.to(dtype))
    return model.eval()


def narrowed(model):
    return {name: tensor.bfloat16() for name, tensor in model.state_dict().items()}


def esm2_hub(folder):
    from transformers import EsmConfig, EsmForMaskedLM

    config = EsmConfig(
        vocab_size=33,
        hidden_size=48,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=40,
        position_embedding_type="rotary",
        pad_token_id=1,
        mask_token_id=32,
        token_dropout=True,
        emb_layer_norm_before=False,
        layer_norm_eps=1e-5,
    )
    randomise(EsmForMaskedLM(config), torch.float16).half().save_pretrained(folder)
    model = EsmForMaskedLM.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")

    def run(tokens):
        mask = torch.ones_like(tokens)
        out = model(tokens, attention_mask=mask, output_hidden_states=True)
        return Result(out.hidden_states, out.logits, model.predict_contacts(tokens, mask))

    return run


def esm2_original(folder):
    import esm

    alphabet = esm.data.Alphabet.from_architecture("ESM-1b")
    model = randomise(esm.ESM2(2, 32, 2, alphabet), torch.float16)
    tensors = model.half().state_dict()
    contact = {name: tensors.pop(name) for name in list(tensors) if "contact" in name}
    settings = argparse.Namespace(
        encoder_layers=2, encoder_embed_dim=32, encoder_attention_heads=2, token_dropout=True
    )
    named = {
        ("encoder." if "lm_head" in name else "encoder.sentence_encoder.") + name: tensor
        for name, tensor in tensors.items()
    }
    torch.save({"cfg": {"model": settings}, "model": named}, folder / "esm2_tiny.pt")
    torch.save(
        {"model": contact},
        folder / "esm2_tiny-contact-regression.pt",
        _use_new_zipfile_serialization=False,
    )
    saved = [torch.load(path, weights_only=False) for path in sorted(folder.iterdir())]
    model = esm.pretrained.load_model_and_alphabet_core("esm2_tiny", *saved[::-1])[0].eval()

    def run(tokens):
        out = model(tokens, repr_layers=[0, 1, 2], return_contacts=True)
        return Result(list(out["representations"].values()), out["logits"], out["contacts"])

    return run


def esmc_original(folder):
    from esm.models.esmc import ESMC

    tokenizer = argparse.Namespace(pad_token_id=1)
    model = randomise(ESMC(64, 1, 2, tokenizer, use_flash_attn=False), torch.bfloat16)
    (folder / "data/weights").mkdir(parents=True, exist_ok=True)
    torch.save(narrowed(model), folder / "data/weights/esmc_tiny.pth")
    (folder / "config.json").write_text(json.dumps({"n_heads": 1}))

    def run(tokens):
        out = model(tokens)
        layers = [model.embed(tokens), *out.hidden_states[:-1], out.embeddings]
        return Result(layers, out.sequence_logits)

    return run


def esmc_fused(folder):
    """The library's own state, which it once published, with the config's keys of that time."""
    from esm.models.esmc import EsmcConfig, EsmcForMaskedLM

    config = EsmcConfig(hidden_size=32, num_attention_heads=2, num_hidden_layers=2)
    model = randomise(EsmcForMaskedLM(config), torch.bfloat16)
    extra = {"esmc.transformer.blocks.0.ffn._extra_state": torch.zeros(0, dtype=torch.uint8)}
    save_file(narrowed(model) | extra, folder / "model.safetensors")
    settings = {"model_type": "esmc", "d_model": 32, "n_heads": 2, "n_layers": 2, "vocab_size": 64}
    (folder / "config.json").write_text(json.dumps(settings, indent=2) + "\n")

    def run(tokens):
        out = model(tokens, output_hidden_states=True)
        return Result(list(out.hidden_states), out.logits)

    return run


def esmc_ported(folder):
    from transformers import EsmcConfig, EsmcForMaskedLM

    config = EsmcConfig(
        hidden_size=32, intermediate_size=48, num_hidden_layers=2, num_attention_heads=2
    )
    randomise(EsmcForMaskedLM(config), torch.bfloat16).bfloat16().save_pretrained(folder)
    model = EsmcForMaskedLM.from_pretrained(folder, dtype=torch.float32)

    def run(tokens):
        out = model(tokens, output_hidden_states=True)
        return Result(out.hidden_states, out.logits)

    return run


def t5(folder):
    from transformers import T5Config, T5EncoderModel

    config = T5Config(vocab_size=128, d_model=24, d_kv=32, d_ff=56, num_layers=2, num_heads=3)
    model = randomise(T5EncoderModel(config), torch.float16)
    config.save_pretrained(folder)
    torch.save(model.half().state_dict(), folder / "pytorch_model.bin")
    model = T5EncoderModel.from_pretrained(folder, dtype=torch.float32)
    return lambda tokens: Result(model(tokens, output_hidden_states=True).hidden_states)


def encode(letters, is_t5=False):
    if is_t5:
        return torch.tensor([[*map(T5_TOKENS.index, letters), 1]])
    return torch.tensor([[0, *map(ESM_TOKENS.index, letters), 2]])


def scores(run, letters, masks):
    found = []
    for mutant in (FOLDER / "mutants.csv").read_text().split()[1:]:
        sites = [(int(each[1:-1]), each[0], each[-1]) for each in mutant.split(":")]
        tokens = encode(letters)
        if masks:
            tokens[0, [position for position, _, _ in sites]] = ESM_TOKENS.index("<mask>")
        log_probabilities = run(tokens).logits[0].log_softmax(1)
        found.append(
            sum(
                log_probabilities[position, ESM_TOKENS.index(new)]
                - log_probabilities[position, ESM_TOKENS.index(old)]
                for position, old, new in sites
            )
        )
    return torch.stack(found)


def expectations(run, is_t5):
    """Named as in rt's HDF5 files. The long protein has only its last layer's rows."""
    words = (FOLDER / "proteins.fasta").read_text().replace(">", "").split()
    proteins = dict(zip(words[::2], words[1::2], strict=True))
    expected = {}
    for name, letters in proteins.items():
        result = run(encode(letters, is_t5))
        for layer, rows in enumerate(result.layers):
            residues = rows[0, 0 if is_t5 else 1 : -1]
            expected[f"{name}/mean/{layer}"] = residues.mean(0)
            if name != "long" or layer == 2:
                expected[f"{name}/per_tok/{layer}"] = residues
            if not is_t5:
                expected[f"{name}/bos/{layer}"] = rows[0, 0]
        if result.contacts is not None and name != "long":
            expected[f"{name}/contacts"] = result.contacts[0]
    if not is_t5:
        expected["logits"] = run(torch.tensor([[0, 15, 5, 32, 12, 8, 16, 2]])).logits[0, :, :33]
        expected["masked"] = scores(run, proteins["short"], masks=True)
        expected["wild-type"] = scores(run, proteins["short"], masks=False)
    return {name: tensor.clone() for name, tensor in expected.items()}


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    for name in sys.argv[1:]:
        torch.manual_seed(zlib.crc32(name.encode()))
        (FOLDER / name).mkdir(exist_ok=True)
        run = globals()[name.replace("-", "_")](FOLDER / name)
        save_file(expectations(run, name == "t5"), FOLDER / f"{name}.expected")
