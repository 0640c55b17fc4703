"""The shortcuts against transformers and geno-lewm on whole windows."""

import itertools
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors import deserialize
from safetensors.numpy import save_file

from harness import BOUNDS, SANITIZED, refuse, succeed
from variants import EXPECTED, FOLDER, JOB, golden_error, logits_error, write_vcf

pytestmark = pytest.mark.tier("quick")


def dna_ids(letters):
    words = ["".join(word) for word in itertools.product(letters, repeat=6)]
    return {token: 5 + i for i, token in enumerate(["<dna>", "</dna>", "<oov>", *words])}


def dna_names(letters):
    return {str(number): token for token, number in dna_ids(letters).items()}


def changed(name, file, change):
    path = Path(shutil.copytree(FOLDER / name, "model"), f"{file}.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    return "model"


@pytest.mark.parametrize("precision", BOUNDS)
@pytest.mark.parametrize("name", ["tied", "untied"])
def test_logits_match(name, precision):
    assert logits_error(name, "--precision", precision) < BOUNDS[precision]


@pytest.mark.parametrize("has_dna_config", [True, False])
def test_the_published_tokenizer_s_ids_hold(has_dna_config):
    """ATCGAT, CCCCCC and the tail AT, in a model whose embedding of each token is its id."""
    model = changed("tied", "config", {"vocab_size": 155776})
    Path(model, "dna_config.json").write_text('{"k": 6, "dna_start_id": 151669}')
    if not has_dna_config:
        Path(model, "dna_config.json").unlink()
    shapes = {
        name: each["shape"]
        for name, each in deserialize(Path(model, "model.safetensors").read_bytes())
    }
    tensors = {name: np.ones(shape, "f4") for name, shape in shapes.items()}
    tensors["model.embed_tokens.weight"] = np.arange(155776, dtype="f4")[:, None].repeat(12, 1)
    save_file(tensors, Path(model, "model.safetensors"))
    job = ["embed", "--model", model, "--layers", 0, "--include", "per_tok", "--precision", "f32"]
    rows = succeed(*job, input=">a\nATCGATCCCCCCAT\n").stdout.splitlines()
    assert [float(row.split("\t")[-1]) for row in rows] == [152105, 154402, 151928]


@pytest.mark.parametrize("method", ["displacement", "likelihood"])
def test_scores_match_for_each_kind_of_edit_and_at_contig_ends(method):
    chosen = slice(None, None, 7 if SANITIZED else 1)
    assert golden_error(method, "--batch", 8000, chosen=chosen) < BOUNDS["f32"]


@pytest.mark.parametrize("method", ["displacement", "likelihood"])
def test_a_score_s_bytes_do_not_depend_on_its_batch(method):
    shutil.copy(FOLDER / "genome.fasta", "ref.fa")
    variants = [each["variant"] for each in EXPECTED["variants"]]
    job = [*JOB, "--window-size", 400, "--method", method, "--format", "tsv", "--precision", "bf16"]
    write_vcf(variants)
    together = succeed(*job, "--batch", 5000, "--threads", 3).stdout.splitlines()
    write_vcf(variants[::2] + variants[1::2])
    apart = succeed(*job, "--batch", 1, "--threads", 1).stdout.splitlines()
    assert sorted(together) == sorted(apart)


@pytest.mark.parametrize(
    ("file", "change", "words"),
    [
        (
            "config",
            {"num_hidden_layers": 2},
            "'model.layers.2.input_layernorm.weight' has no place",
        ),
        ("config", {"tie_word_embeddings": False}, "'lm_head.weight' is missing"),
        ("config", {"num_key_value_heads": 3}, "cannot be in 3 groups"),
        ("config", {"rope_scaling": {"rope_type": "llama3"}}, "rt runs only 'default'"),
        ("config", {"rope_parameters": {"type": "linear"}}, "rope_parameters.type is 'linear'"),
        ("config", {"is_causal": False}, "is_causal is false"),
        ("config", {"sliding_window": 4}, "has 'sliding_window', which rt does not know"),
        ("dna_config", {"dna_special_tokens": ["<oov>", "<dna>"]}, "dna_special_tokens is"),
        ("config", {"hidden_size": None}, "config.json has no hidden_size"),
        ("config", {"max_position_embeddings": 100}, "--window: this model takes at most 588"),
        ("dna_config", {"dna_start_id": 6}, "leaves room for 4099 tokens"),
        ("dna_config", {"k": 3}, "a k of 6"),
        ("dna_config", {"dna_token_to_id": dna_ids("ACGT")}, "6-mers in another order"),
        ("dna_config", {"dna_id_to_token": dna_names("ACGT")}, "6-mers in another order"),
    ],
)
def test_a_model_that_would_give_wrong_numbers_is_refused(file, change, words):
    model = changed("tied", file, change)
    refuse(2, words, *JOB[:-4], "--model", model, "--variant", "1:1:A:C", "--window", "A" * 600)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("untied", {"tie_word_embeddings": True}),
        ("tied", {"rope_parameters": None, "rope_theta": 500000}),
        ("tied", {"rope_parameters": None, "rope_scaling": {"rope_theta": 500000}}),
    ],
)
def test_a_config_that_means_the_same_to_transformers_gives_the_same_logits(name, change):
    job = ["logits", "--tokens", "7,8,9", "--model"]
    assert (
        succeed(*job, changed(name, "config", change)).stdout == succeed(*job, FOLDER / name).stdout
    )


def test_the_dna_config_of_carbon_s_first_tokenizer_loads():
    lists = {"dna_token_to_id": dna_ids("ATCG"), "dna_id_to_token": dna_names("ATCG")}
    settings = {"vocab_size": 4104, "model_max_length": 8192, "padding_side": "right"}
    model = changed("tied", "dna_config", lists | {"config": settings})
    job = ["generate", "--prompt", "ACGTAC", "--length", 12, "--seed", 1, "--model"]
    assert succeed(*job, model).stdout == succeed(*job, FOLDER / "tied").stdout
