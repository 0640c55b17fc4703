"""Outputs and every gradient at both published sizes, against PyTorch."""

from pathlib import Path

import numpy as np
import pytest
import torch

import betarho_torch as betarho
from harness import relative_error, succeed
from rna import (
    chains_of,
    features_of,
    folded,
    letters_of,
    weights_of,
    write_fasta,
    write_features,
    write_labels,
    write_model,
)
from training import ONE_STEP, gradients, metrics, worst_error

pytestmark = pytest.mark.tier("full")

for_each_size = pytest.mark.parametrize(
    "config", [betarho.SMALL, betarho.LARGE], ids=["small", "large"]
)


def tensors_of(told):
    return {name: torch.tensor(each).float() for name, each in told.items()}


def test_the_reference_has_the_published_sizes():
    sizes = [
        sum(p.numel() for p in betarho.Model(each).parameters())
        for each in (betarho.LARGE, betarho.SMALL)
    ]
    assert sizes == [1_880_038, 1_067_338]


@for_each_size
@pytest.mark.parametrize(("length", "has_features"), [(1, False), (90, True), (520, False)])
def test_outputs(config, length, has_features):
    told = features_of(length) if has_features else {}
    model = betarho.load(Path(write_model(config | {"coordinate_scale": 10})))
    with torch.no_grad():
        frames, confidences, angles = model(letters_of(length), tensors_of(told))
    job = ["--model", "model", write_fasta({"a": letters_of(length)})]
    found = folded(*job, *(["--features", write_features("a", told)] if told else []))
    errors = [
        relative_error(found[:, :3], frames[-1][1].numpy()),
        relative_error(found[:, 3], confidences.numpy()),
        relative_error(found[:, 4:], angles.flatten(1).numpy()),
    ]
    print(errors)
    assert max(errors) < 1e-4


def test_a_file_of_the_original_s_trainer_loads():
    weights = {name: torch.tensor(each) for name, each in weights_of(betarho.SMALL).items()}
    torch.save({"epoch": 1, "model_state_dict": weights, "config": betarho.SMALL}, "best.pt")
    fasta = write_fasta({"a": letters_of(9)})
    assert (
        folded("--model", "best.pt", fasta) == folded("--model", write_model(betarho.SMALL), fasta)
    ).all()


@for_each_size
@pytest.mark.parametrize("has_atoms", [True, False])
def test_gradients(config, has_atoms):
    """One chain has features and another a gap, and those two share a padded pass."""
    chains, told = chains_of(12, 45, 48), {"c_45": features_of(45)}
    chains["c_48"][1][20:23] = np.nan
    model = betarho.load(Path(write_model(config | {"coordinate_scale": 10})))
    total = 0
    for key, (letters, coil) in chains.items():
        truth, sugar, base = torch.tensor(coil).float().unbind(1)
        padded = torch.nn.functional.pad(truth, (0, 0, 1, 1), value=np.nan)
        frames, confidences, _ = model(letters, tensors_of(told.get(key, {})))
        atoms = (base, sugar) if has_atoms else (padded[2:], padded[:-2])
        total += betarho.loss_of(frames, confidences, truth, *atoms) / len(chains)
    total.backward()
    job = [
        "train",
        "--model",
        "model",
        "--data",
        write_labels(chains, atoms="atoms.csv"),
        "-o",
        "a",
    ]
    job += ["--features", write_features("c_45", told["c_45"]), "--validation", 0, "--dropout", 0]
    succeed(*job, *ONE_STEP, *(["--frame-atoms", "atoms.csv"] if has_atoms else []))
    right = {name: p.grad.numpy() for name, p in model.named_parameters() if p.grad is not None}
    print(worst_error(gradients("a"), right))
    assert worst_error(gradients("a"), right) < 1e-3
    assert metrics("a")["loss"] == pytest.approx([total.item()], rel=1e-4)
