"""Against the original's outputs on all three backends, and matminer's features."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from backends import on_each_backend, on_gpus_in_the_full_tier, options_for
from harness import BOUNDS, refuse, relative_error, succeed
from training import SUPERCON, write_table

pytestmark = pytest.mark.tier("quick")

CASES = json.loads((SUPERCON / "expected.json").read_text())
MODEL = ["--model", "checkpoint_best.pt"]
PARTS = {
    "latent": "mu",
    "log_variance": "logvar",
    "tc": "tc_head",
    "magpie": "magpie_head",
    "skip": "skip",
    "stoich": "stoich",
}


@pytest.fixture(autouse=True)
def _model(_in_an_empty_folder):
    shutil.copy(SUPERCON / "checkpoint_best.pt", ".")


def numbers(done, labels=0):
    assert all("'activate' as primitives" in line for line in done.stderr.splitlines())
    return np.array([line.split("\t")[labels:] for line in done.stdout.splitlines()], float)


def embed(part, *options, **how):
    return numbers(
        succeed(
            "embed", *MODEL, "table.csv", "--part", part, "--precision", "f32", *options, **how
        ),
        1,
    )


def stage(case):
    """Writes the statistics that make the encoder's inputs the case's own."""
    write_table({case["formula"]: 40})
    means = embed("features")[0] - 1000 * np.array(case["magpie_normalised"])
    known = {"magpie_mean": list(means), "magpie_std": [1000] * 145}
    known |= {"tc_mean": 40 - 2 * case["tc_normalised"], "tc_std": 2}
    Path("norm_stats.json").write_text(json.dumps(known))
    return ["logits", *MODEL, "--formula", case["formula"], "--tc", 40]


@on_each_backend
def test_logits_match_with_28_and_24_rows_of_memory(backend):
    for case, rows in zip(
        CASES * 2, (28, 24, 24, 28)[: 4 if backend == "cpu" else 2], strict=False
    ):
        found = numbers(succeed(*stage(case), "--memory-rows", rows, **options_for(backend)))
        print(relative_error(found, case[f"logits_{rows}_rows"]))
        assert relative_error(found, case[f"logits_{rows}_rows"]) < BOUNDS["f32"]


@on_gpus_in_the_full_tier
def test_every_head_matches_and_bf16_is_within_its_bound(backend):
    for case in CASES:
        found = numbers(succeed(*stage(case), "--precision", "bf16", **options_for(backend)))
        assert relative_error(found, case["logits_28_rows"]) < BOUNDS["bf16"]
        for part, key in PARTS.items():
            assert (
                relative_error(embed(part, **options_for(backend))[0], np.ravel(case[key]))
                < BOUNDS["f32"]
            )


@on_gpus_in_the_full_tier
def test_the_cached_decoder_gives_the_cpu_s_formulas(backend):
    job = ["generate", *MODEL, "-n", 3, "--seed", 1, "--precision", "f32"]
    job += ["--top-k", 9, "--temperature", 0.3]
    assert (
        succeed(*job, **options_for(backend)).stdout
        == succeed(*job, "--batch", 1, "--threads", 1).stdout
    )


@on_gpus_in_the_full_tier
def test_a_formula_that_takes_over_a_slot_is_as_it_would_be_alone(backend):
    job = ["generate", *MODEL, "-n", 8, "--seed", 4, "--precision", "f32", "--temperature", 3]
    alone = succeed(*job, "--batch", 1).stdout
    lengths = [len(line.split("\t")[1]) for line in alone.splitlines()[4:7]]
    assert min(lengths) < 80 < max(lengths)  # so one ends while another runs
    assert succeed(*job, "--batch", 3, **options_for(backend)).stdout == alone


def test_a_score_is_the_sum_of_the_logits_log_probabilities():
    case = CASES[0]
    stage(case)
    rows = np.array(case["logits_28_rows"])
    log_probabilities = rows - np.logaddexp.reduce(rows, axis=1, keepdims=True)
    found = succeed("score", *MODEL, "table.csv").stdout.splitlines()[1].split(",")
    assert float(found[-1]) == pytest.approx(
        log_probabilities[range(len(rows)), case["tokens"][1:]].sum(), rel=1e-5
    )
    assert float(found[-3]) == pytest.approx(
        40 + 2 * (case["tc_head"] - case["tc_normalised"]), rel=1e-5
    )


def test_the_features_are_matminer_s():
    right = json.loads((SUPERCON / "features.json").read_text())
    write_table(dict.fromkeys(right, 1))
    np.testing.assert_allclose(embed("features"), list(right.values()), rtol=1e-6, atol=1e-9)


def test_a_checkpoint_without_statistics_needs_its_table():
    write_table()
    refuse(2, "give the table that it was trained on as --known", "embed", *MODEL, "table.csv")
    assert np.isfinite(embed("latent", "--known", "table.csv")).all()
    Path("norm_stats.json").write_text('{"tc_mean": 1}')
    refuse(2, "145 numbers in each of magpie_mean", "embed", *MODEL, "table.csv")
