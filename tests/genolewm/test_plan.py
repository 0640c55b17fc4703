"""The planner's search, and the inputs of plan and rollout."""

import json
import random
from pathlib import Path

import numpy as np
import pytest

from genolewm import EDITS, FOLDER, MODEL, PLAN, WINDOW, plan, rollout, write_inputs
from harness import refuse, succeed

pytestmark = pytest.mark.tier("quick")

STATES = ["--model", FOLDER, "--initial-state", "start.json"]
SEARCH = [*STATES, *WINDOW, "--target-state", "goal.json"]
BASES = "".join(random.Random(1).choices("ACGT", k=600))


@pytest.fixture(autouse=True)
def _inputs(_in_an_empty_folder):
    write_inputs()
    Path("start.json").write_text(json.dumps(PLAN["rollout"][0]))
    Path("goal.json").write_text(json.dumps({"state": PLAN["joint"]}))


def edits_of(report):
    return [each["edit"] for each in report["result"]["best_edits"]]


@pytest.mark.parametrize("seed", range(3))
def test_a_planted_edit_is_recovered(seed):
    Path("window.fa").write_text(f">w\n{BASES}\n")
    planted = f"301:{BASES[300]}:{'C' if BASES[300] == 'A' else 'A'}"
    np.save("goal.npy", rollout(*STATES, "--edits", planted)[1])
    job = [*STATES, *WINDOW, "--target-state", "goal.npy", "--horizon", 1, "--stopping-eps", 1e-4]
    report = plan(*job, "--edit-types", "snv,ins,del", "--seed", seed)
    assert edits_of(report) == [planted]
    assert report["result"]["stopped_reason"] == "distance_threshold"


def test_refitting_improves_the_candidates():
    def last_elite(smoothing):
        job = [*SEARCH, "--edge-margin", 0, "--position-bin-bp", 1, "--patience", 9, "--seed", 1]
        rounds = plan(*job, "--stopping-eps", 0, "--smoothing", smoothing)["result"]["iterations"]
        assert len(rounds) == 5
        return rounds[-1]["elite_mean_distance"]

    assert last_elite(smoothing=0.1) < 0.75 * last_elite(smoothing=1)


@pytest.mark.parametrize("kind", ["snv", "ins", "del", "mnv", "indel"])
def test_edits_are_of_the_kind_within_the_margin_and_on_known_bases(kind):
    window = BASES[:45] + "N" * 10 + BASES[55:100]
    Path("window.fa").write_text(f">w\n{window}\n")
    job = [*SEARCH, "--edge-margin", 35, "--horizon", 6, "--samples", 1, "--edit-types", kind]
    for seed in range(4):
        report = plan(*job, "--seed", seed)
        for edit in report["result"]["best_edits"]:
            start, ref, alt = edit["rel_pos"], edit["ref_bases"], edit["alt_bases"]
            assert 35 <= start <= 65 - len(ref)
            assert window[start:].startswith(ref)
            assert "N" not in ref
            assert ref != alt
            assert edit["edit_type"] == kind.upper()
    again = plan(*SEARCH, "--edits", ",".join(edits_of(report)))
    assert again["result"]["best_objective"] == report["result"]["best_objective"]


def test_one_seed_gives_one_plan_and_patience_stops_it():
    job = [*SEARCH, "--edge-margin", 40, "--samples", 50, "--elite", 5, "--iterations", 200]
    report = plan(*job, "--seed", 5, "--stopping-eps", 0, "--threads", 1)
    assert plan(*job, "--seed", 5, "--stopping-eps", 0, "--threads", 3) == report
    assert edits_of(plan(*job, "--seed", 6)) != edits_of(report)
    result = report["result"]
    assert result["stopped_reason"] == "patience"
    objectives = [each["best_objective"] for each in result["iterations"]]
    assert objectives.index(result["best_objective"]) == len(objectives) - 3


def test_embed_writes_a_state_that_rollout_takes():
    job = ["embed", "window.fa", "--model", MODEL[3], "--layers", 2, "--precision", "f32"]
    succeed(*job, "-o", "state.npy")
    found = rollout("--model", FOLDER, "--initial-state", "state.npy", *EDITS)
    assert np.array_equal(found, rollout(*MODEL, *WINDOW, *EDITS))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--edits", "50:AA"], "expected POS:REF:ALT"),
        (["--edits", "0:A:C"], "POS from 1 to 12288"),
        (["--edits", "50:C:T"], "the window has no C at 50"),
        (["--edits", "500:C:T"], "the window has no C at 500"),
        (["--horizon", 7], "at most 6 edits at once"),
        (["--elite", 2000], "more than --samples"),
        ([], "an --edge-margin of 64 leaves nothing"),
        (["--target-fasta", "target.fa"], "either --target-fasta or --target-state"),
        (["--window-fasta", "ref.fa"], "ref.fa: expected one record"),
        (["--initial-state", "ref.fa"], "ref.fa:1: not valid JSON"),
        (["--initial-state", FOLDER / "manifest.json"], "one state of 12 finite numbers"),
        (["-o", "goal.json"], "would replace the input"),
    ],
)
def test_bad_requests_are_refused(arguments, words):
    refuse(2, words, "plan", *SEARCH, "--seed", 1, *arguments)


@pytest.mark.parametrize(
    "state", [np.ones(13), np.ones(12, int), np.full(12, np.nan), np.ones(12, ">f4")]
)
def test_an_array_that_is_no_state_is_refused(state):
    np.save("state.npy", state)
    refuse(2, "one state of 12", "rollout", *STATES, "--initial-state", "state.npy", *EDITS)
