"""Trained Llama weights against transformers, and the tiny model on the GPU backends' stand-ins."""

import pytest
import torch
from transformers import LlamaForCausalLM

from backends import on_each_backend, options_for
from harness import BOUNDS, logits, pulled, relative_error
from variants import golden_error, logits_error

pytestmark = pytest.mark.tier("full")


@torch.no_grad()
def test_smollm2_agrees_with_transformers_on_token_ids():
    folder = pulled("HuggingFaceTB/SmolLM2-135M-Instruct")
    tokens = [1, 4093, 198, 1780, 314, 260, 3575, 282, 4649, 47, 2, 198, 1, 520, 9531, 198]
    model = LlamaForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()
    right = model(torch.tensor([tokens])).logits[0].numpy()
    for precision, bound in BOUNDS.items():
        error = relative_error(logits(tokens, "--model", folder, "--precision", precision), right)
        print(precision, error)
        assert error < bound


@on_each_backend
def test_the_goldens_hold_at_a_long_window(backend):
    options = options_for(backend)
    assert logits_error("tied", "--precision", "bf16", **options) < BOUNDS["bf16"]
    assert golden_error("displacement", chosen=slice(5, 8), **options) < BOUNDS["f32"]
    assert golden_error("likelihood", chosen=slice(10, 11), **options) < BOUNDS["f32"]
