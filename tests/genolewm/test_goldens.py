"""Against geno-lewm and transformers on whole windows, on all three backends."""

import numpy as np
import pytest

from backends import on_each_backend, on_gpus_in_the_full_tier, options_for
from genolewm import (
    EDITS,
    EXPECTED,
    FILES,
    MODEL,
    PLAN,
    SCORE,
    WINDOW,
    json_lines,
    plan,
    rollout,
    write_inputs,
)
from harness import BOUNDS, relative_error
from variants import FOLDER as CARBON

pytestmark = pytest.mark.tier("quick")

VARIANTS = EXPECTED["variants"]


@pytest.fixture(autouse=True)
def _inputs(_in_an_empty_folder):
    write_inputs()


def close(expected):
    return pytest.approx(expected, rel=BOUNDS["f32"])


@on_gpus_in_the_full_tier
@pytest.mark.parametrize("mode", ["as_released", "legacy_raw_v1", "l2_normalized_v2"])
def test_surprise_and_displacement_match_for_each_kind_of_edit(mode, backend):
    job, options = [*SCORE, "--state", mode], options_for(backend)
    surprises = json_lines(*job, **options)
    displacements = json_lines(*job, "--method", "displacement", **options)
    for surprise, displacement, case in zip(surprises, displacements, VARIANTS, strict=True):
        chrom, position, ref, alt = case["variant"].split(":")
        site = {"chrom": chrom, "pos": int(position), "ref": ref, "alt": alt}
        labels = {"generated_by": "geno-lewm-score", "schema_version": "1.0.0"}
        found = surprise | {"displacement": displacement["rt_score"]}
        right = {
            key: close(each) if type(each) is float else each for key, each in case[mode].items()
        }
        found.pop("rt_flags", None)
        assert found == right | site | labels


@on_each_backend
def test_likelihoods_match(backend):
    job = ["score", "--model", CARBON / "tied", *FILES, "--method", "likelihood"]
    found = [line["rt_score"] for line in json_lines(*job, **options_for(backend))]
    assert found == close([case["likelihood"] for case in VARIANTS])


@on_gpus_in_the_full_tier
def test_bf16_is_within_its_bound(backend):
    lines = json_lines(*SCORE, "--precision", "bf16", **options_for(backend))
    right = [case["legacy_raw_v1"]["sigma_raw"] for case in VARIANTS]
    assert relative_error(np.array([line["sigma_raw"] for line in lines]), right) < BOUNDS["bf16"]


@on_each_backend
def test_the_state_and_its_rollout_match(backend):
    found = rollout(*MODEL, *WINDOW, *EDITS, **options_for(backend))
    for state, right in zip(found, PLAN["rollout"], strict=True):
        assert relative_error(state, right) < BOUNDS["f32"]


@on_gpus_in_the_full_tier
@pytest.mark.parametrize(
    ("distance", "cost"), [("l2", "count"), ("cosine", "bp"), ("l2", "weighted_type")]
)
def test_the_objective_of_given_edits_matches(distance, cost, backend):
    rules = ["--distance", distance, "--cost", cost, "--cost-weight", 0.01]
    job = [*MODEL, *WINDOW, *EDITS, "--target-fasta", "target.fa", *rules]
    report = plan(*job, **options_for(backend))
    result = report["result"]
    assert relative_error(np.array(result["best_predicted_state"]), PLAN["joint"]) < BOUNDS["f32"]
    assert result["best_objective"] == close(PLAN[distance] + 0.01 * PLAN[cost])
    assert (result["best_distance"], result["best_cost"]) == (close(PLAN[distance]), PLAN[cost])
    assert report["runtime"]["model_id"] == EXPECTED["model_id"]
