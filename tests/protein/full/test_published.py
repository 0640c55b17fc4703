"""Trained weights from the Hub, against published values and the original libraries."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import EsmForMaskedLM, T5EncoderModel

from harness import BOUNDS, ONLINE, ROOT, output_of, relative_error, succeed
from proteins import ORIGINAL, PROTEINS, embed, esm_ids, numbers_of, token_rows

# Human ubiquitin
UBIQUITIN = "MQIFVKTLTGKTITLEVEPSDTIENVKAKIQDKEGIPPDQQRLIFAGKQLEDGRTLSDYNIQKESTLHLVLRLRGG"


def pulled(name):
    environment = ONLINE | {"HF_HUB_CACHE": str(ROOT / "build/hub"), "HF_HUB_OFFLINE": "0"}
    return succeed("pull", name, env=environment).stdout.strip()


@pytest.fixture(scope="module")
def esm2():
    return pulled("facebook/esm2_t6_8M_UR50D")


def test_esm2_8m_gives_the_values_in_transformers_tests(esm2):
    text = succeed("logits", "--model", esm2, "--tokens", "0,1,2,3,4,5").stdout
    right = [
        [8.9215, -10.5898, -6.4671],
        [-6.3967, -13.9114, -1.1212],
        [-7.7812, -13.9516, -3.7406],
    ]
    assert np.allclose(numbers_of(text, skip=0)[:3, :3], right, rtol=0, atol=1e-4)
    right = [[0.1444, 0.5413, 0.3248], [0.3034, 0.0053, 0.3108], [0.3228, -0.2499, 0.3415]]
    assert np.allclose(token_rows(esm_ids("GLDALQITV"), esm2)[:3, :3], right, rtol=0, atol=1e-4)


@pytest.mark.parametrize("copies", [1, 14])
@torch.no_grad()
def test_esm2_8m_agrees_with_transformers(esm2, copies):
    """At 1,064 residues, contacts take the heads a few at a time."""
    model = EsmForMaskedLM.from_pretrained(esm2, attn_implementation="eager").eval()
    tokens = torch.tensor([esm_ids(UBIQUITIN * copies)])
    right = model.esm(tokens).last_hidden_state[0, 1:-1].numpy()
    contacts = model.predict_contacts(tokens, torch.ones_like(tokens))[0].numpy()
    for precision, bound in BOUNDS.items():
        job = ["--include", "per_tok,contacts", "--precision", precision, "-o", "out/"]
        embed({"p": UBIQUITIN * copies}, *job, model=esm2)
        saved = torch.load("out/p.pt")
        errors = [
            relative_error(saved["representations"][6].numpy(), right),
            relative_error(saved["contacts"].numpy(), contacts),
        ]
        print(precision, errors)
        assert max(errors) < bound


@torch.no_grad()
def test_t5_small_s_encoder_agrees_with_transformers_on_token_ids():
    folder = pulled("google-t5/t5-small")
    tokens = [*np.random.default_rng(0).integers(3, 32000, 299).tolist(), 1]
    right = T5EncoderModel.from_pretrained(folder).eval()(torch.tensor([tokens]))[0][0].numpy()
    job = ["embed", "--model", folder, "--include", "per_tok", "--tokens", *tokens]
    for precision, bound in BOUNDS.items():
        found = numbers_of(succeed(*job, "--precision", precision).stdout, skip=2)
        print(precision, relative_error(found, right))
        assert relative_error(found, right) < bound


def test_the_folder_matches_what_esm_extract_writes():
    model = ORIGINAL / "esm2_tiny.pt"
    options = ["--repr_layers", 0, -1, "--include", "mean", "per_tok", "bos", "contacts"]
    options += ["--truncation_seq_length", 100, "--nogpu"]
    # The files are our own, and hold a Namespace.
    trusting = os.environ | {"TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"}
    output_of(
        sys.executable,
        "-m",
        "esm.scripts.extract",
        model,
        PROTEINS,
        "theirs",
        *options,
        env=trusting,
    )
    succeed("embed", "--model", model, PROTEINS, "-o", "ours", "--precision", "f32", *options)
    assert sorted(os.listdir("ours")) == sorted(os.listdir("theirs"))
    for path in Path("theirs").iterdir():
        theirs = torch.load(path)
        ours = torch.load(Path("ours", path.name), weights_only=True, mmap=True)
        assert (ours.pop("label"), ours.pop("header")) == (theirs.pop("label"), path.stem)
        torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)
