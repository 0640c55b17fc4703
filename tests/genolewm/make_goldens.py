"""Writes tests/data/genolewm-tiny: a model's folder for tests/data/carbon-tiny/tied, a genome, and
what geno-lewm (0.2.1) and transformers give for them on whole windows, in f32.

The release pools as `as_released` does. For the later code's modes, it is given the 6-mers' rows
without the tags. The windows are short, so that the GPU backends' stand-ins can run every case.

Run it with tests/reference in PYTHONPATH.
"""

import json
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from geno_lewm.action import EditSpec
from geno_lewm.action.apply import apply_edit
from geno_lewm.action.encoder import ActionEncoder
from geno_lewm.encoder import windowing
from geno_lewm.encoder.pooling import pool_hidden_states
from geno_lewm.planning import cem, costs
from geno_lewm.predictor import ARPredictor, Predictor
from geno_lewm.surprise.calibration import CalibrationExample, build_calibration_table
from geno_lewm.surprise.score import score_variant
from transformers import LlamaForCausalLM

from carbon_torch import likelihood, make_alt, rows_of
from genolewm_folder import joint_pass, randomise, write_folder

ROOT = Path(__file__).resolve().parents[2]
FOLDER, CARBON = ROOT / "tests/data/genolewm-tiny", ROOT / "tests/data/carbon-tiny/tied"
WINDOW, LAYER, RADIUS = 94, 2, 3
MODES = ["as_released", "legacy_raw_v1", "l2_normalized_v2"]
CONFIG = f"""encoder: {{state_layer: {LAYER}, pool_type: centered_mean, pool_radius: {RADIUS}}}
predictor: {{d_state: 12, n_heads: 2, n_layers: 4}}
action: {{d_action: 8, max_len: 6}}
"""
# Position, and bases of REF and of ALT. The contig's thirds are poor, middling and rich in GC.
SITES = [(150, 1, 1), (151, 1, 4), (152, 16, 1), (153, 3, 3), (154, 7, 13), (50, 1, 1)]
SITES += [(1, 1, 1), (1, 2, 1), (20, 1, 16), (250, 2, 2), (299, 2, 1), (300, 1, 1), (300, 1, 3)]


def state_of(carbon, mode):
    def encode(window, edit_locus=None):
        rows = rows_of(carbon, window, LAYER)
        rows = rows if mode == "as_released" or edit_locus is None else rows[1:-1]
        pooled = pool_hidden_states(rows.tolist(), edit_locus=edit_locus, pool_radius=RADIUS)
        state = np.array(pooled.vector)
        return tuple(state / np.linalg.norm(state) if mode == "l2_normalized_v2" else state)

    return encode


def make_table(letters):
    """One bucket has enough scores, one needs a step back, and one two."""
    counts = {"other|mid|none": 1200, "other|low|none": 50, "other|low|simple": 1000}
    examples = [
        CalibrationExample(bucket, letters.uniform(1.2, 2 + count / 500))
        for bucket, count in (counts | {"other|high|none": 200, "intron|mid|none": 10}).items()
        for _ in range(count)
    ]
    return build_calibration_table(examples, grid_size=9, warn_sparse=False)


def score(carbon, parts, contig, spec):
    cut = windowing.extract_window(contig, edit_locus=spec.pos - 1, window_bp=WINDOW)
    edit = spec.relative_to(cut.start_bp, cut.end_bp - 1)
    edited = apply_edit(cut.sequence, edit, preserve_length=True)
    case = {"variant": f"{spec.chrom}:{spec.pos}:{spec.ref}:{spec.alt}"}
    case["likelihood"] = likelihood(carbon, cut.sequence) - likelihood(carbon, edited)
    for mode in MODES:
        encode = state_of(carbon, mode)
        where = {"reference_window": cut.sequence, "window_start_bp": cut.start_bp}
        before, after = (np.array(encode(each, edit.rel_pos)) for each in (cut.sequence, edited))
        case[mode] = score_variant(spec, encode, *parts, **where).to_dict()
        case[mode]["displacement"] = np.linalg.norm(after - before)
    return case


def plan(carbon, encoder, predictor, contig, specs):
    window, target = contig[100:200], contig[:100]
    edits = [spec.relative_to(100, 199) for spec in specs]
    start, goal = (
        torch.tensor(state_of(carbon, MODES[1])(each)).float() for each in (window, target)
    )
    steps = ARPredictor(predictor).rollout(start[None], encoder(edits))
    reached = joint_pass(encoder, predictor, start, edits).tolist()
    return {
        "window": window,
        "target": target,
        "edits": [f"{each.rel_pos + 1}:{each.ref_bases}:{each.alt_bases}" for each in edits],
        "rollout": [start.tolist(), *(each[0].tolist() for each in steps)],
        "joint": reached,
        "l2": cem.l2_distance(reached, goal.tolist()),
        "cosine": cem.cosine_distance(reached, goal.tolist()),
        "count": costs.count_cost(edits),
        "bp": costs.bp_cost(edits),
        "weighted_type": costs.weighted_type_cost(edits),
    }


def main():
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    letters = random.Random(0)
    windowing.SUPPORTED_WINDOW_BP += (WINDOW,)
    carbon = LlamaForCausalLM.from_pretrained(CARBON, dtype=torch.float32).eval()
    encoder = randomise(ActionEncoder(d_action=8, d_pos=12, d_type=4, d_seq=8))
    sizes = {"d_hidden": 16, "n_heads": 2, "n_cross_layers": 4, "ffn_dim": 20, "max_actions": 6}
    predictor = randomise(Predictor(d_state=12, d_action=8, **sizes))
    table = make_table(letters)
    model_id = write_folder(FOLDER, encoder, predictor, table, CONFIG, CARBON / "model.safetensors")
    subprocess.run([sys.executable, ROOT / "scripts/convert_calibration.py", FOLDER], check=True)

    thirds = ["AATTAATTCG", "ACGT", "GGCCGGCCAT"]
    genome = {"1": "".join("".join(letters.choices(each, k=100)) for each in thirds)}
    genome["short"] = genome["1"][100:130] + "N" + genome["1"][131:160]
    (FOLDER / "genome.fasta").write_text("".join(f">{n}\n{bases}\n" for n, bases in genome.items()))
    specs = []
    for name, position, refs, alts in [*(("1", *each) for each in SITES), ("short", 40, 1, 2)]:
        ref = genome[name][position - 1 :][:refs]
        specs.append(EditSpec(name, position, ref, make_alt(ref, alts, letters)))
    parts = (encoder, predictor, table)
    expected = {
        "model_id": model_id,
        "variants": [score(carbon, parts, genome[spec.chrom], spec) for spec in specs],
        "plan": plan(carbon, encoder, predictor, genome["1"], specs[:5]),
    }
    (FOLDER / "expected.json").write_text(json.dumps(expected) + "\n")
    lines = (
        "\t".join([each.chrom, str(each.pos), ".", each.ref, each.alt, ".", ".", "."])
        for each in specs
    )
    header = "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n"
    (FOLDER / "variants.vcf").write_text(header + "\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
