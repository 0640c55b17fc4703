"""Files that torch itself wrote."""

import argparse
import io
import os
from pathlib import Path

import numpy as np
import omegaconf
import pytest
import torch

import cfdna_torch as cfdna
from harness import PROGRAM, output_of, succeed
from inspector import check_tensors, settings, tensors

pytestmark = pytest.mark.tier("full")


def as_arrays(state):
    return {name: tensor.detach().float().numpy() for name, tensor in state.items()}


@pytest.mark.parametrize("is_zip", [True, False])
@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_a_training_checkpoint_is_read_as_torch_reads_it(is_zip, protocol):
    network = torch.nn.Sequential(torch.nn.Linear(5, 7), torch.nn.LayerNorm(7))
    optimiser = torch.optim.AdamW(network.parameters())
    network(torch.randn(2, 5)).sum().backward()
    optimiser.step()
    block = torch.randn(4, 5, 6)
    tagged = torch.randn(3)
    tagged.note = "attributes make torch wrap it"
    state = network.state_dict()
    state |= {
        "half": block.half().permute(2, 0, 1)[1:],
        "brain": block.bfloat16()[:, ::2, 3],
        "row": block[2, 3],
        "expanded": block[1, 1].expand(3, 6),
        "parameter": torch.nn.Parameter(block),
        "tagged": tagged,
        "scalar": block[1, 2, 3],
        "empty": block[:0],
    }
    contents = {
        "model": state | {"_extra_state": io.BytesIO(b"x")},
        "optimizer": optimiser.state_dict(),
        "cfg": omegaconf.OmegaConf.create({"model": {"heads": 20, "drop": True, "list": [1]}}),
        "args": argparse.Namespace(arch="esm", device=torch.device("cpu"), dtype=torch.half),
        "loss": np.float32(0.75),
        "others": [block.to_sparse(), block.bool(), block.cfloat(), block.to(torch.uint16)],
        "random": (torch.get_rng_state(), np.random.default_rng(0), np.ones(3)),
    }
    torch.save(contents, "m.pt", pickle_protocol=protocol, _use_new_zipfile_serialization=is_zip)
    check_tensors("m.pt", as_arrays(state))
    expected = {"cfg.model.heads": 20, "cfg.model.drop": 1, "args.arch": "esm", "loss": 0.75}
    assert settings("m.pt", *expected) == expected


def test_what_is_no_plain_float_tensor_is_never_read_as_one():
    block = torch.ones(4)
    torch.save({"eighth": block.to(torch.float8_e4m3fn), "negated": block._neg_view()}, "m.pt")
    found = tensors("m.pt")
    assert "is another type" in found["eighth"]
    assert "is a negated view" in found["negated"]


@pytest.mark.parametrize("is_zip", [True, False])
def test_a_storage_of_over_4_gb_and_what_follows_it_are_read(is_zip):
    large = torch.empty(2**30 + 2**20)
    large[-5:] = torch.arange(5.0)
    state = {"tail": large[-5:]} | {f"small.{i}": torch.randn(3) for i in range(8)}
    torch.save(state, "m.pt", _use_new_zipfile_serialization=is_zip)
    try:
        assert os.path.getsize("m.pt") > 2**32
        check_tensors("m.pt", as_arrays(state))
    finally:
        os.remove("m.pt")


def test_the_published_size_gives_the_same_logits_in_as_little_memory():
    model = cfdna.Model(cfdna.Config())
    cfdna.save(model, Path("model"))
    torch.save({"model_state_dict": model.state_dict()}, "model/model.pt")
    job = ["logits", "--precision", "bf16", "--model"]
    assert succeed(*job, "model/model.pt").stdout == succeed(*job, "model").stdout
    output_of("/usr/bin/time", "-f%M", "-opeak", PROGRAM, "--backend=cpu", *job, "model/model.pt")
    # The packed weights are half the file's size.
    assert 1024 * int(Path("peak").read_text()) < 0.65 * os.path.getsize("model/model.pt")
