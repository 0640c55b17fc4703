"""Other sizes of the architecture against the PyTorch reference, the published size included."""

import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

import cfdna_torch as cfdna
from harness import BOUNDS, GOLDENS, ROOT, TINY, conditions, logits, relative_error

pytestmark = pytest.mark.tier("full")


@torch.no_grad()
def reference(model, tokens, length, gc, ff, **_):
    given = torch.tensor([cfdna.conditions(length, gc, ff)])
    return model(torch.tensor([tokens]), given)[0].numpy()


def check(model, folder, length=200, gc=0.5, ff=0.2):
    tokens = cfdna.prompt(length, gc, ff) + torch.randint(4, (length,)).tolist()
    expected = reference(model, tokens, length, gc, ff)
    for precision, bound in BOUNDS.items():
        given = ["--model", folder, "--precision", precision, *conditions(length, gc, ff)]
        error = relative_error(logits(tokens, *given), expected)
        print(f"{precision}: {error:.2g}")
        assert error < bound


def test_the_reference_gives_the_original_s_logits():
    for case in GOLDENS:
        assert relative_error(reference(cfdna.load(TINY), **case), case["logits"]) < 1e-5


@pytest.mark.parametrize(
    "config",
    [
        cfdna.Config(),
        cfdna.Config(hidden_dim=6, num_layers=1, num_heads=1, ffn_dim=1),
        cfdna.Config(hidden_dim=90, num_layers=3, num_heads=5, ffn_dim=77, vocab_size=70),
        cfdna.Config(hidden_dim=260, num_layers=1, num_heads=1, max_fragment_length=500),
    ],
    ids=lambda config: str(config.hidden_dim),
)
def test_any_size_matches(config):
    torch.manual_seed(0)
    model = cfdna.Model(config)
    for name, parameter in model.named_parameters():
        if "norm" in name:
            torch.nn.init.uniform_(parameter, 0.5, 1.5)
    cfdna.save(model, Path("model"))
    check(model, "model")


def test_the_demo_model_matches():
    torch.manual_seed(0)
    folder = ROOT / "models/cfdna/demo"
    check(cfdna.load(folder), folder, 252, 0.6, None)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_16_bit_files_written_by_torch_match(dtype):
    torch.manual_seed(0)
    model = cfdna.load(TINY).to(dtype)
    save_file(model.state_dict(), "narrow.safetensors")
    shutil.copy(TINY / "config.json", ".")
    check(model.float(), "narrow.safetensors")
