"""The model against the reference's outputs, and its checkpoints."""

import json
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from backends import on_each_backend, options_for
from harness import BOUNDS, refuse, relative_error, run
from rna import (
    GOLDENS,
    HAIRPIN,
    TINY,
    features_of,
    folded,
    letters_of,
    weights_of,
    write_fasta,
    write_features,
    write_model,
)

pytestmark = pytest.mark.tier("quick")

EXPECTED = {name: np.array(rows) for name, rows in json.loads(GOLDENS.read_text()).items()}


def worst_error(found, right):
    """Of the coordinates, the confidences and the angles"""
    return max(relative_error(found[:, part], right[:, part]) for part in np.s_[:3, 3:4, 4:])


@on_each_backend
@pytest.mark.parametrize("precision", BOUNDS)
def test_a_chain_with_every_feature_matches_the_reference(backend, precision):
    job = [write_fasta({"a": HAIRPIN}), "--model", write_model(), "--precision", precision]
    found = folded(*job, "--features", write_features("a", features_of(12)), **options_for(backend))
    print(worst_error(found, EXPECTED["short"]))
    assert worst_error(found, EXPECTED["short"]) < BOUNDS[precision]


def test_a_chain_of_several_bands_matches_whatever_the_threads_and_its_neighbours():
    job = ["--model", write_model(), "--threads"]
    found = folded(*job, 1, write_fasta({"a": letters_of(70)}))
    assert worst_error(found, EXPECTED["long"]) < 1e-4
    among = write_fasta({"b": f"{HAIRPIN}\n((((....))))", "a": letters_of(70), "c": "A"})
    assert (folded(*job, 3, among)[12:-1] == found).all()


def test_a_chain_that_does_not_fit_fails_the_job_after_the_rest_are_folded():
    job = ["fold", "--model", write_model(), write_fasta({"a": "ACG" * 400, "b": HAIRPIN})]
    done = run(*job, "--memory-limit", "50MB")
    assert done.returncode == 1
    assert "'a': its 1200 residues need" in done.stderr
    assert [line[:2] for line in done.stdout.splitlines()[1:]] == ["b_"] * 12
    assert run(*job, "--memory-limit", "50MB", "--strict").returncode == 2
    write_fasta({"a": "ACG" * 400})
    assert run(*job, "--memory-limit", "50MB").returncode == 1


def test_the_original_s_checkpoint_has_no_scale_and_a_table_of_positions():
    job = [
        write_fasta({"a": letters_of(70)}),
        "--model",
        write_model({key: TINY[key] for key in list(TINY)[:7]}),
    ]
    extra = {"embedding_module.positional_encoding.pe": np.zeros((1, 500, 12), "f4")}
    save_file(weights_of(TINY) | extra, "model/model.safetensors")
    assert relative_error(10 * folded(*job)[:, :3], EXPECTED["long"][:, :3]) < 1e-4


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"num_ipa_blocks": None}, "its config lacks 'num_ipa_blocks'"),
        ({"num_ipa_blocks": 33}, "num_ipa_blocks"),
        ({"num_blocks": 1}, "tensor 'transformer_blocks.1."),
        ({"num_blocks": 3}, "transformer_blocks.2.residue_attn_norm.weight"),
        ({"residue_embed_dim": 14}, "a width of 14 does not make 4 heads"),
        ({"no_heads": 3}, "ipa_module.ipa.head_weights"),
        ({"format_version": 2}, "from a later version of rt"),
    ],
)
def test_a_config_that_does_not_fit_its_weights_is_refused(change, words):
    Path(write_model(), "config.json").write_text(json.dumps(TINY | change))
    refuse(2, words, "fold", "--model", "model", write_fasta({"a": HAIRPIN}))


def test_weights_that_give_no_numbers_stop_the_run():
    weights = weights_of(TINY)
    weights["ipa_module.bb_update.linear.bias"][4] = np.inf
    save_file(weights, Path(write_model(), "model.safetensors"))
    done = run("fold", "--model", "model", write_fasta({"a": HAIRPIN}), "-o", "a.csv")
    assert (done.returncode, Path("a.csv").exists()) == (1, False)
    assert "the structure of 'a' is not finite" in done.stderr
