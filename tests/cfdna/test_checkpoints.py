"""The forms that a cfDNA-Gen checkpoint may take, and the faults that it may have."""

from pathlib import Path

import numpy as np
import pytest

from harness import GOLDENS, TINY, golden_error, reads, refuse
from models import tiny_tensors, write_model
from torch_files import save

pytestmark = pytest.mark.tier("quick")


def matches(model):
    return golden_error(GOLDENS[0], model=model) < 1e-4


def test_the_tied_matrix_may_have_either_name_or_both():
    tensors = tiny_tensors()
    tensors["token_embed.weight"] = tensors["lm_head.weight"].copy()
    assert matches(write_model(tensors))
    del tensors["lm_head.weight"]
    assert matches(write_model(tensors))


def test_names_from_torch_compile_are_accepted():
    assert matches(write_model({f"_orig_mod.{k}": v for k, v in tiny_tensors().items()}))


@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize("from_training", [False, True])
def test_a_pt_file_gives_the_original_s_logits_and_the_same_reads(old, from_training):
    contents = tiny_tensors()
    contents["token_embed.weight"] = contents["lm_head.weight"]
    if from_training:
        optimiser = {"state": {0: {"exp_avg": np.ones(3, "f4")}}, "param_groups": []}
        weights = {f"_orig_mod.{name}": tensor for name, tensor in contents.items()}
        contents = {"epoch": 3, "model_state_dict": weights, "optimizer_state_dict": optimiser}
    (write_model() / "model.safetensors").unlink()
    save(contents, "model/best_model.pt", old)
    assert matches("model")
    job = ["-n", 3, "--length", 20, "--seed", 1, "--model"]
    assert reads(*job, "model/best_model.pt") == reads(*job, TINY)


def test_weights_that_are_strided_in_their_file_are_packed_rightly():
    turned = {name: tensor.T.copy().T for name, tensor in tiny_tensors().items()}
    (write_model() / "model.safetensors").unlink()
    save(turned, "model/model.pt")
    assert matches("model")


def test_a_tied_matrix_that_is_saved_twice_must_be_the_same():
    tensors = tiny_tensors()
    tensors["token_embed.weight"] = 2 * tensors["lm_head.weight"]
    refuse(2, "'token_embed.weight' differs from", "logits", "--model", write_model(tensors))


def test_sizes_come_from_the_tensors_but_the_heads_are_never_guessed():
    refuse(2, "nothing gives num_heads", "logits", "--model", write_model(config=False))
    Path("model/config.json").write_text('{"num_heads": 2}')
    assert matches("model")
    tensors = tiny_tensors()
    del tensors["blocks.1.attn_norm.weight"]
    incomplete = write_model(tensors, num_layers=None)
    refuse(2, "'blocks.1.attn_norm.weight' is missing", "logits", "--model", incomplete)


def test_the_weight_file_itself_may_be_named_and_head_dim_is_ignored():
    assert matches(write_model(head_dim=7) / "model.safetensors")


@pytest.mark.parametrize("changes", [{"num_heads": 4}, {"max_fragment_length": 200}])
def test_the_config_gives_what_the_tensors_cannot(changes):
    assert not matches(write_model(**changes))


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("blocks.1.ffn.w3.weight", None, "tensor 'blocks.1.ffn.w3.weight' is missing"),
        ("lm_head.weight", None, "tensor 'lm_head.weight' is missing"),
        ("length_embed.proj.weight", None, "tensor 'length_embed.proj.weight' is missing"),
        (
            "blocks.0.attn.k_proj.weight",
            np.zeros((128, 64), "f4"),
            "[128, 64]; expected [128, 128]",
        ),
        (
            "norm.weight",
            np.zeros((1, 128), "f4"),
            "'norm.weight' has shape [1, 128]; expected [128]",
        ),
        ("norm.weight", np.zeros(128, "i4"), "'norm.weight' is I32; expected F32, F16 or BF16"),
        (
            "blocks.0.attn.q_proj.bias",
            np.zeros(128, "f4"),
            "'blocks.0.attn.q_proj.bias' has no place",
        ),
        ("token_embed.weight", np.zeros((3, 128), "f4"), "'token_embed.weight' has shape"),
        ("odd\nname\x1b", np.zeros(1, "f4"), "'odd?name?' has no place"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_a_missing_misshapen_or_extra_tensor_is_named(name, value, words):
    tensors = {k: v for k, v in (tiny_tensors() | {name: value}).items() if v is not None}
    refuse(2, words, "generate", "--model", write_model(tensors), "-o", "a.fastq")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"hidden_dim": 256}, "'lm_head.weight' has shape [64, 128]; expected [64, 256]"),
        ({"num_layers": 3}, "'blocks.2.attn_norm.weight' is missing"),
        ({"num_layers": 1}, "'blocks.1.attn.k_proj.weight' has no place"),
        ({"rope_theta": 500}, "has 'rope_theta', which rt does not know"),
        ({"num_heads": 3}, "a width of 128 does not make 3 heads"),
        ({"num_heads": None}, "a width of 128 does not make 12 heads"),
        ({"num_heads": 0}, "config.json: 'num_heads' must be a whole number from 1"),
        ({"ffn_dim": "160"}, "config.json: 'ffn_dim' must be a whole number"),
        (
            {"max_seq_len": 1e18},
            "config.json: 'max_seq_len' must be a whole number from 5 to 65536",
        ),
    ],
)
def test_a_config_that_disagrees_with_the_tensors_is_refused(changes, words):
    refuse(2, words, "generate", "--model", write_model(**changes), "-o", "a.fastq")


def test_another_kind_of_model_is_not_recognised():
    other = write_model({"wte.weight": np.zeros((4, 4), "f4")})
    refuse(2, "model: not a model of a family that is installed (", "logits", "--model", other)
    refuse(2, "not a model of a family", "logits", "--model", "random:other")


@pytest.mark.parametrize("precision", ["f32", "bf16"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("name", ["blocks.0.attn.k_proj.weight", "blocks.1.ffn.w1.weight"])
def test_weights_that_are_not_finite_stop_the_run(name, value, precision):
    tensors = tiny_tensors()
    tensors[name][5, 5] = value
    given = ["--model", write_model(tensors), "--precision", precision, "-o", "a.txt"]
    refuse(1, "not finite; check the weights", "generate", "--seed", 1, "-n", 2, *given)
    refuse(1, "not finite; check the weights", "logits", *given)
