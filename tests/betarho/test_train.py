"""Training: the loss, the data's forms, passes, the curriculum and a change of size."""

import json
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from backends import on_gpus_in_the_full_tier, options_for
from harness import ROOT, refuse, succeed
from rna import (
    TINY,
    chains_of,
    features_of,
    pdb_text,
    turned,
    weights_of,
    write_fasta,
    write_features,
    write_labels,
    write_model,
)
from training import ONE_STEP, gradients, metrics, saved, worst_error

pytestmark = pytest.mark.tier(sanitized="full")


def job_for(folder, chains, *options, model=None):
    """Later options win."""
    data = ["--data", write_labels(chains, atoms="atoms.csv")]
    return [
        "train",
        "--model",
        model or write_model(),
        *data,
        "--seed",
        1,
        "--validation",
        0,
        "-o",
        folder,
        *options,
    ]


def train(*arguments, model=None, **how):
    return succeed(*job_for(*arguments, model=model), **how)


@pytest.mark.parametrize("atoms", [[], ["--frame-atoms", "atoms.csv"]])
def test_the_loss_is_unchanged_by_a_rigid_motion_and_not_by_a_mirror(atoms):
    ((letters, coil),) = chains_of(14).values()
    for name, points in (("a", coil), ("b", turned(coil)), ("c", -coil)):
        train(name, {"x": (letters, points)}, *ONE_STEP, *atoms)
    assert metrics("b")["loss"] == pytest.approx(metrics("a")["loss"], rel=1e-5)
    assert worst_error(gradients("b"), gradients("a")) < 1e-3
    assert metrics("c")["loss"] != pytest.approx(metrics("a")["loss"], rel=1e-3)


def test_padding_passes_bands_and_recomputation_leave_the_gradient_alone():
    chains = chains_of(8, 44, 47)
    job = [*ONE_STEP, "--features", write_features("c_44", features_of(44))]
    train("a", chains, *job, "--threads", 1)
    done = train("b", chains, *job, "--threads", 3, "--recompute", "yes")
    assert "primitives" not in done.stderr
    assert "only 1 of 3 chains have couplings" in done.stderr
    assert saved("a", "state.safetensors") == saved("b", "state.safetensors")
    train("c", chains, *job, "--micro-batch", 1)
    assert worst_error(gradients("c"), gradients("a")) < 1e-3
    train("d", chains, *job, "--dropout", 0)
    assert worst_error(gradients("d"), gradients("a")) > 0.1
    assert json.loads(Path("a/config.json").read_text())["uses_couplings"]


@on_gpus_in_the_full_tier
def test_a_step_matches_the_processor_s(backend):
    """On the processor itself, it is a step in primitives."""
    train("right", chains_of(5, 7), *ONE_STEP)
    expands = ["--expand", "all"] if backend == "cpu" else []
    train("found", chains_of(5, 7), *ONE_STEP, *expands, **options_for(backend))
    assert worst_error(gradients("found"), gradients("right")) < 1e-3


def test_pdb_files_teach_what_the_tables_do_with_a_gap_as_unknown_residues():
    chains = chains_of(9, 20)
    letters, coil = chains["c_20"]
    coil[5:9] = np.nan
    coil[12, 2] = np.nan
    chains["c_20"] = (f"{letters[:5]}NNNN{letters[9:]}", coil)
    Path("pdb").mkdir()
    for key, chain in chains.items():
        Path(f"pdb/{key}.pdb").write_text(pdb_text(*chain))
    train("a", chains, *ONE_STEP, "--frame-atoms", "atoms.csv")
    train("b", chains, *ONE_STEP, "--data", "pdb")
    assert saved("a") == saved("b")
    assert "frame comes from its neighbours" in train("c", chains, *ONE_STEP).stderr


def test_the_curriculum_goes_from_short_chains_to_all_and_resumes_within_it():
    chains = chains_of(10, 11, 100, 101, 200, 201)
    job = [
        "--batch",
        1,
        "--short-epochs",
        2,
        "--middle-epochs",
        1,
        "--crop",
        6,
        "--schedule",
        "constant",
    ]
    train("a", chains, *job, "--epochs", 4)
    assert (metrics("a")["step"], metrics("a")["epoch"]) == ([3, 6, 8, 14], [1, 2, 3, 4])
    train("b", chains, *job, "--steps", 7)
    train("b", chains, *job, "--epochs", 4, "--resume")
    assert saved("a") == saved("b")
    # Only the stage's own chains are seen, and a stage with none is passed over.
    train(
        "c",
        chains_of(101, 200),
        *job,
        "--short-epochs",
        5,
        "--epochs",
        1,
        "--dropout",
        0,
        "--crop",
        3,
    )
    assert metrics("c")["step"] == [2]
    train("d", chains, *job, "--epochs", 2)
    train("e", chains_of(10, 11, 100), *job, "--epochs", 2)
    assert saved("d") == saved("e")


@pytest.mark.parametrize(
    ("recipe", "count"),
    [("16gb", 1_067_338), ("40gb", 1_880_038), ("auto", 1_067_338), ("brief", 1_067_338)],
)
def test_each_recipe_makes_a_model_of_its_published_size(recipe, count):
    job = ["--conf", ROOT / f"conf/train/betarho-{recipe}.ini", "--steps", 1, "--validation", 0]
    train("a", chains_of(6), *job, "--memory-limit", "16GB", model="random:betarho")
    weights = load_file("a/model.safetensors")
    assert sum(each.size for each in weights.values()) == count
    assert not weights["embedding_module.sequence_embedding.embedding.weight"][4].any()
    assert len(succeed("fold", "--model", "a", write_fasta({"a": "ACGU"})).stdout.splitlines()) == 5


def test_a_smaller_checkpoint_starts_a_larger_model_head_for_head():
    done = train("a", chains_of(6), "--size", "large", "--steps", 1, "--rate", 0)
    old, new = weights_of(TINY), load_file("a/model.safetensors")
    whole = sum(each.shape == new[name].shape for name, each in old.items())
    assert f"{whole} tensors whole and {len(old) - whole} in part, and 36 start anew" in done.stderr
    assert f"{sum(each.size for each in old.values())} of the 1880038 numbers" in done.stderr

    def views(name, old_shape, new_shape):
        return old[name].reshape(old_shape), new[name].reshape(new_shape)

    assert (
        old["ipa_module.bb_update.linear.weight"] == new["ipa_module.bb_update.linear.weight"]
    ).all()
    a, b = views(
        "transformer_blocks.1.residue_attention.in_proj_weight", (12, 3, 12), (12, 32, 128)
    )
    assert (b[:, :3, :12] == a).all()
    assert not b[:, :3, 12:].any()
    assert b[:, 3:].all()
    a, b = views("transformer_blocks.0.pair_update_mlp.0.weight", (20, 34), (128, 320))
    assert (b[:20, np.r_[:12, 128:140, 256:266]] == a).all()
    a, b = views("ipa_module.ipa.linear_kv_points.bias", (3, 2, 5), (3, 4, 12))
    assert (b[:, :2, [0, 1, 2, 4, 5]] == a).all()
    a, b = views("ipa_module.ipa.linear_out.weight", (384, 304), (384, 704))
    points = [
        64 + 32 * part + 8 * head + at for part in range(4) for head in (0, 1) for at in (0, 1)
    ]
    assert (b[:, np.r_[:32, points, 192:448]] == a).all()


def test_data_that_cannot_be_learnt_from_is_refused():
    job = job_for("a", chains_of(2))
    refuse(2, "no usable chains; the first: 'c_2': no three residues", *job)
    refuse(2, "none of its bases", *job_for("a", {"x": ("X" * 9, chains_of(9)["c_9"][1])}))
    job = job_for("a", chains_of(9))
    Path("pairs").write_text(">other\nGAAC\n(..)\n")
    refuse(2, "pairs: it has nothing under any chain's id", *job, "--pairs", "pairs")
    refuse(2, "it needs the columns ID, c4p_x", *job, "--frame-atoms", "labels.csv")


@pytest.mark.tier(sanitized="never", reason="about the model, not the code")
def test_a_short_chain_is_fitted_and_its_confidence_rises():
    chains = chains_of(10)
    job = ["--steps", 250, "--rate", 5e-4, "--warm-up", 20, "--dropout", 0, "--check-every", 250]
    train("a", chains, *job, "--frame-atoms", "atoms.csv")
    succeed("fold", "--model", "a", write_fasta({"c_10": chains["c_10"][0]}), "-o", "a.pdb")
    row = succeed("score", "a.pdb", "--truth", "labels.csv").stdout.splitlines()[1].split(",")
    assert float(row[4]) < 1
    lines = Path("a.pdb").read_text().splitlines()
    confidence = np.mean([float(line[60:66]) for line in lines if line.startswith("ATOM")])
    assert confidence > 75
