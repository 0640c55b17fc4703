"""Writes tests/data/bert-tiny: a BertForMaskedLM with ProtBert's vocabulary and random weights, and
what transformers gives for it in f32."""

import re
from pathlib import Path

import torch
from safetensors.torch import save_file
from transformers import BertConfig, BertForMaskedLM, BertTokenizer

FOLDER = Path(__file__).resolve().parents[1] / "data/bert-tiny"
VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"LAGVESIKRDTPNQFYHMCWXUBZO"]
PROTEINS = {"short": "MKTAYIAKQR", "rare": "MUZKOBXLL", "long": "GSHMWCEDNPFVRKLYTQAI" * 3}
MUTANTS = ["M1A", "T3W", "K2E:R10L"]  # of the first protein


def make_model():
    sizes = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 40}
    config = BertConfig(vocab_size=30, num_hidden_layers=2, max_position_embeddings=64, **sizes)
    model = BertForMaskedLM(config).eval()
    for name, weight in model.named_parameters():
        weight.normal_(float(name.endswith("LayerNorm.weight")), 0.2)
    model.save_pretrained(FOLDER)
    return model


def score(model, tokens, mutant):
    sites = [(site[0], int(site[1:-1]), site[-1]) for site in mutant.split(":")]
    masked = tokens.clone()
    masked[0, [position for _, position, _ in sites]] = VOCABULARY.index("[MASK]")
    logs = model(masked).logits[0].log_softmax(-1)
    place = VOCABULARY.index
    return sum(logs[at, place(new)] - logs[at, place(old)] for old, at, new in sites)


@torch.no_grad()
def main():
    torch.manual_seed(0)
    model = make_model()
    (FOLDER / "vocab.txt").write_text("\n".join(VOCABULARY) + "\n")
    (FOLDER / "proteins.fasta").write_text("".join(f">{k}\n{v}\n" for k, v in PROTEINS.items()))
    (FOLDER / "mutants.csv").write_text("\n".join(["mutant", *MUTANTS]) + "\n")
    tokenizer = BertTokenizer.from_pretrained(FOLDER, do_lower_case=False)
    expected = {}
    for name, letters in PROTEINS.items():
        tokens = tokenizer(" ".join(re.sub("[UZOB]", "X", letters)), return_tensors="pt").input_ids
        result = model(tokens, output_hidden_states=True)
        expected[name] = torch.cat(result.hidden_states)[:, 1:-1].contiguous()
        if name == "short":
            expected["logits"] = result.logits[0, 1:-1].contiguous()
            expected["scores"] = torch.stack([score(model, tokens, each) for each in MUTANTS])
    save_file(expected, FOLDER.with_suffix(".expected"))


if __name__ == "__main__":
    main()
