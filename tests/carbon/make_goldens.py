"""Writes tests/data/carbon-tiny: two tiny Llama checkpoints with random weights, a genome, and what
transformers and geno-lewm (0.2.1) give for them on whole windows, in f32.

geno-lewm cuts, edits and pools the windows. Its release pools one token to the left of the later
code that rt follows, so it is given the 6-mers' rows without the tags.

Run it with tests/reference in PYTHONPATH.

"""

import json
import random
from pathlib import Path

import numpy as np
import torch
from geno_lewm.action import EditSpec
from geno_lewm.action.apply import apply_edit
from geno_lewm.encoder import windowing
from geno_lewm.encoder.pooling import pool_hidden_states
from transformers import LlamaConfig, LlamaForCausalLM

from carbon_torch import START, continuation, likelihood, make_alt, rows_of

FOLDER = Path(__file__).resolve().parents[1] / "data/carbon-tiny"
WINDOW, LAYER, RADIUS = 4096, 2, 8
TOKENS = [1, 5, 441, 2738, 7, 4103, 6]
# Contig, position, bases of REF and of ALT: mid-contig, near each end, and on a short contig.
SHAPES = [(1, 1), (1, 4), (5, 1), (3, 3), (2, 7)]
SITES = [("chr1", at, *shape) for at in (2500, 1000, 4900) for shape in SHAPES]
SITES += [("chr1", 1, 1, 1), ("chr1", 1, 2, 1), ("chr1", 5000, 1, 1), ("chr1", 5000, 1, 3)]
SITES += [("chrM", 150, 1, 1), ("chrM", 300, 1, 2), ("chr1", 2500, 1, 1)]


def make_model(name, **settings):
    config = LlamaConfig(vocab_size=START + 4099, max_position_embeddings=2100, **settings)
    model = LlamaForCausalLM(config)
    for part, weight in model.named_parameters():
        if weight.dim() == 1:
            weight.normal_(1, 0.2)
        else:
            weight.normal_(0, (2 if "q_proj" in part else 1) * weight.shape[1] ** -0.5)
    model.bfloat16().save_pretrained(FOLDER / name)
    (FOLDER / name / "generation_config.json").unlink()
    (FOLDER / name / "dna_config.json").write_text(json.dumps({"k": 6, "dna_start_id": START}))
    return LlamaForCausalLM.from_pretrained(FOLDER / name, dtype=torch.float32).eval()


def measure(model, window, locus):
    rows = rows_of(model, window, LAYER)[1:-1].tolist()
    state = pool_hidden_states(rows, edit_locus=locus, pool_radius=RADIUS).vector
    return np.array(state), likelihood(model, window)


def main():
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    letters = random.Random(0)
    genome = {"chr1": "".join(letters.choices("ACGT", k=5000))}
    genome["chrM"] = "".join(letters.choices("ACGT", k=140)) + "N" + genome["chr1"][:159]
    (FOLDER / "genome.fasta").write_text("".join(f">{n}\n{bases}\n" for n, bases in genome.items()))
    grouped = {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 8}
    sizes = {"hidden_size": 12, "intermediate_size": 20, "num_hidden_layers": 3}
    tied = make_model("tied", tie_word_embeddings=True, rope_theta=500000.0, **grouped, **sizes)
    untied = make_model("untied", num_attention_heads=1, **sizes | {"hidden_size": 16})

    variants = []
    for contig, position, refs, alts in SITES:
        ref = genome[contig][position - 1 :][:refs]
        alt = make_alt(ref, alts, letters)
        cut = windowing.extract_window(genome[contig], edit_locus=position - 1, window_bp=WINDOW)
        edit = EditSpec(contig, position, ref, alt).relative_to(cut.start_bp, cut.end_bp - 1)
        edited = apply_edit(cut.sequence, edit, preserve_length=True)
        before, after = (measure(tied, each, edit.rel_pos) for each in (cut.sequence, edited))
        scores = {"displacement": np.linalg.norm(after[0] - before[0])}
        scores["likelihood"] = before[1] - after[1]
        variants.append({"variant": f"{contig}:{position}:{ref}:{alt}"} | scores)
    logits = {
        name: model(torch.tensor([TOKENS])).logits[0, :, ::100].tolist()
        for name, model in {"tied": tied, "untied": untied}.items()
    }
    expected = {"tokens": TOKENS, "every_100th_logit": logits, "variants": variants}
    sequences = [genome["chr1"][:40], genome["chrM"][130:153]]
    expected["rows"] = {
        bases: [rows_of(tied, bases, layer).tolist() for layer in (0, 2, 3)] for bases in sequences
    }
    expected["continuations"] = {each: continuation(untied, each, 5) for each in ["", *sequences]}

    (FOLDER / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
