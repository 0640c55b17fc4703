"""rt train on a token model: its gradients against peft's, what it holds out, what it reports, and
the folder that it leaves."""

import json
import random
import re
import signal
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from backends import on_each_backend, options_for
from fine_tunes import (
    ALPHA,
    CASES,
    GRADIENTS,
    RANK,
    WILD_TYPE,
    families,
    held_out,
    job,
    mutated,
    numbers_for,
    scan,
    tune,
    write_table,
)
from harness import BOUNDS, DATA, refuse, relative_error, rows_of, run, succeed
from jobs import interrupt
from proteins import ESM2, ESMC, ORIGINAL, T5, write
from training import gradients, saved, worst_error

OF_THE_SCAN = ["--sequence", WILD_TYPE]
ADAPTER = "adapter_model.safetensors"


def column(rows, name):
    return np.array([float(row[name]) for row in rows])


def held_out_of(rows, folder="out"):
    return [rows[int(row["line"]) - 2] for row in held_out(folder)]


def predicted(sequences, folder="out"):
    fasta = write({f"p{i}": each for i, each in enumerate(sequences)})
    return rows_of(succeed("predict", "--model", folder, fasta).stdout)


def spearman(a, b):
    def ranks(x):
        return (x[:, None] > x).sum(1) + (x[:, None] == x).sum(1) / 2

    return np.corrcoef(ranks(a), ranks(b))[0, 1]


def found_and_right(case, *options, **how):
    """A first step makes a state to resume, whose weights are then replaced."""
    model, rows, modules = CASES[case]
    data = write_table("mutant,y" if case == "scan" else "sequence,y", rows.items())
    settings = ["--lora-rank", RANK, "--lora-alpha", ALPHA, "--validation", 0, "--dropout", 0]
    settings += ["--schedule", "constant", "--clip", 0, "--beta1", 0, *options]
    settings += ["--lora-modules", modules] if modules else OF_THE_SCAN
    tune(data, *settings, "--steps", 1, model=model)
    path = "out/state.safetensors"
    with safe_open(path, "numpy") as file:
        metadata = file.metadata()
    state = load_file(path)
    state |= {name: numbers_for(name, state[name].shape) for name in gradients("out")}
    save_file(state, path, metadata)
    tune(data, *settings, "--steps", 2, "--resume", model=model, **how)
    right = {
        name.removeprefix(f"{case}/"): each
        for name, each in load_file(GRADIENTS).items()
        if name.startswith(case)
    }
    return gradients("out"), right


@on_each_backend
@pytest.mark.parametrize("case", CASES)
def test_each_gradient_is_peft_s(case, backend):
    assert worst_error(*found_and_right(case, **options_for(backend))) < BOUNDS["f32"]


@on_each_backend
def test_in_bf16_the_updates_gradient_is_near_peft_s(backend):
    """As a whole, since PyTorch's own autocast moves single tensors here by over 5%."""
    both = found_and_right("classes", "--precision", "bf16", **options_for(backend))
    names = [name for name in both[1] if "lora_" in name]
    found, right = (np.concatenate([each[name].ravel() for name in names]) for each in both)
    assert relative_error(found, right) < BOUNDS["bf16"]


@pytest.mark.parametrize("case", CASES)
def test_small_passes_with_recomputation_have_the_same_gradients(case):
    both = found_and_right(case, "--micro-batch", 2, "--recompute", "yes")
    assert worst_error(*both) < BOUNDS["f32"]


@pytest.mark.parametrize("rank", [0, 4])
def test_a_scan_is_learnt_at_new_positions_in_its_own_units(rank):
    rows = scan()
    options = ["--lora-rank", rank, "--epochs", 12, "--rate", 5e-3]
    report = tune(write_table("mutant,fitness", rows), *OF_THE_SCAN, *options)
    found, tried = held_out(), held_out_of(rows)
    sites = {mutant[1:-1] for mutant, _ in tried}
    assert tried == [row for row in rows if row[0][1:-1] in sites]
    assert 0 < len(tried) < len(rows) / 2
    labels, predictions = np.array([label for _, label in tried]), column(found, "prediction")
    assert np.std(labels) > 1.5 * np.sqrt(np.mean((predictions - labels) ** 2))
    assert float(report["validation_spearman"]) == pytest.approx(
        spearman(predictions, labels), abs=1e-4
    )
    loaded = column(predicted(mutated(mutant) for mutant, _ in tried), "fitness")
    assert relative_error(loaded - labels.mean(), predictions - labels.mean()) < 1e-3


def test_the_zero_shot_figure_is_that_of_the_base_s_scores():
    rows = [*scan(), ("M1A:K2W", 3), ("WT", 510)]
    data = write_table("mutant,fitness", rows)
    report = tune(data, *OF_THE_SCAN, "--lora-rank", 2, "--steps", 3, "--rate", 0.1)
    scoring = ["--mutants", data, "--method", "masked-each", "-o", "scores.tsv"]
    succeed("score", "--model", ESM2, *OF_THE_SCAN, *scoring)
    scored = held_out_of(rows_of(Path("scores.tsv").read_text()))
    scores = column(scored, "rt_score")
    assert relative_error(column(held_out(), "zero_shot"), scores) < 1e-4
    assert float(report["validation_zero_shot_spearman"]) == pytest.approx(
        spearman(scores, column(scored, "fitness")), abs=1e-4
    )


def test_a_scan_s_whole_sequences_give_the_model_that_its_mutants_do():
    rows = scan()
    tune(write_table("mutant,DMS_score", rows), *OF_THE_SCAN, "--lora-rank", 2, "--steps", 2)
    spelt = [(mutant, mutated(mutant), label, int(label > 550)) for mutant, label in rows]
    data = write_table("mutant,mutated_sequence,DMS_score,DMS_score_bin", spelt)
    tune(data, "--lora-rank", 2, "--steps", 2, folder="spelt")
    assert saved("spelt", ADAPTER) == saved("out", ADAPTER)


def test_one_held_out_site_holds_out_a_multiple_mutant():
    rows = [(f"{a[0]}:{b[0]}", a[1] + b[1]) for a in scan("W")[:11] for b in scan("D")[11:]]
    tune(write_table("mutant,y", rows), *OF_THE_SCAN, "--hold-out", "position", "--steps", 1)
    tried = held_out_of(rows)
    trained = {site for row in rows if row not in tried for site in row[0].split(":")}
    assert tried
    assert all(set(mutant.split(":")) - trained for mutant, _ in tried)


def test_indels_are_learnt_as_their_own_sequences():
    rows = [(f"{old}{site}del", site) for site, old in enumerate(WILD_TYPE, 1)]
    options = ["--steps", 2, "--hold-out", "sequence"]
    tune(write_table("mutant,y", [*rows, ("K2A", 0)]), *OF_THE_SCAN, *options)
    spelt = [(WILD_TYPE[: site - 1] + WILD_TYPE[site:], site) for _, site in rows]
    tune(write_table("sequence,y", [*spelt, (mutated("K2A"), 0)]), *options, folder="spelt")
    assert saved("spelt", ADAPTER) == saved("out", ADAPTER)


@pytest.mark.parametrize("is_spelt", [False, True])
def test_an_indel_leaves_a_scan_held_out_by_position(is_spelt):
    rows = [(mutated(name) if is_spelt else name, label) for name, label in scan()]
    options = ["--steps", 1] if is_spelt else [*OF_THE_SCAN, "--steps", 1]
    header = "sequence,y" if is_spelt else "mutant,y"
    tune(write_table(header, rows), *options, folder="plain")
    indel = WILD_TYPE[:1] + WILD_TYPE[2:] if is_spelt else "K2del"
    tune(write_table(header, [*rows, (indel, 0)]), *options)
    lines = [{row["line"] for row in held_out(folder)} for folder in ("plain", "out")]
    assert lines[1] - {str(len(rows) + 2)} == lines[0] != set()


def test_held_out_copies_of_training_rows_get_a_warning():
    data = write("sequence,y,split\nMK,1,train\nWP,2,train\nMK,1,val\nAA,3,val\n", "table.csv")
    assert (
        "1 held-out rows have a training row's"
        in succeed(*job(data, "--steps", 1, "-o", "out")).stderr
    )


ENCODERS = sorted(each for each in (DATA / "encoders-tiny").iterdir() if each.is_dir())


@pytest.mark.parametrize(
    "model", [*ENCODERS, ORIGINAL, DATA / "heads-tiny/esm-sequence"], ids=lambda each: each.name
)
def test_each_encoder_s_merged_adapter_predicts_what_training_did(model):
    draws = random.Random(0)
    rows = [("".join(draws.choices("ACG", k=12 + i)), i / 8) for i in range(16)]
    options = ["--lora-rank", 2, "--steps", 3, "--rate", 0.02, "--keep", "last"]
    tune(write_table("sequence,y", rows), *options, "--validation", 0.5, model=model)
    updates = [each for name, each in load_file(f"out/{ADAPTER}").items() if "lora_B" in name]
    assert all(each.any() for each in updates)
    found = column(held_out(), "prediction")
    loaded = column(predicted(sequence for sequence, _ in held_out_of(rows)), "y")
    assert relative_error(loaded - found.mean(), found - found.mean()) < 1e-3


def test_a_library_of_two_sites_is_held_out_by_sequence():
    rows = [(f"K2{a}:T3{b}", ord(a) + ord(b)) for a in "ADEFGH" for b in "ADEFGH"]
    done = succeed(*job(write_table("mutant,y", rows), *OF_THE_SCAN, "--steps", 1, "-o", "out"))
    assert "positions would not divide" in done.stderr
    assert 0 < len(held_out()) < len(rows) / 2


@pytest.mark.parametrize(
    ("model", "rank", "names"),
    [
        (ESM2, 0, ("soluble", "membrane")),
        (ESMC, 2, ("10", "9", "x")),
        (T5, 2, ("1", "0")),
    ],
    ids=lambda each: getattr(each, "name", None),
)
def test_classes_are_learnt_and_predict_names_them(model, rank, names):
    rows = families(names)
    options = ["--lora-rank", rank, "--rate", 5e-3, "--epochs", 6]
    options += ["--problem", "classification"] if "9" in names else []
    report = tune(write_table("sequence,kind", rows), *options, model=model)
    tried, found = held_out_of(rows), held_out()
    loaded = predicted(sequence for sequence, _ in tried)
    assert [row["label"] for row in found] == [label for _, label in tried]
    areas = []
    for name in names:
        scores = column(found, name)
        assert relative_error(column(loaded, name), scores) < BOUNDS["f32"]
        has = np.array([label == name for _, label in tried])
        areas.append(np.mean(np.sign(scores[has, None] - scores[~has])) / 2 + 0.5)
    assert float(report["validation_auroc"]) == pytest.approx(np.mean(areas), abs=1e-4)
    assert np.mean(areas) > 0.9
    right = np.mean([row["label"] == label for row, (_, label) in zip(loaded, tried, strict=True)])
    assert float(report["validation_accuracy"]) == pytest.approx(right, abs=1e-4)


def test_test_rows_are_reported_and_choose_nothing():
    def table(flips):
        sets = ["train", "Train", "valid", "test"]
        rows = [(row[0], i % 7, sets[i % 4]) for i, row in enumerate(families())]
        return [(a, -b if flips and c == "test" else b, c) for a, b, c in rows]

    first = tune(write_table("sequence,target,set", table(False)), "--rate", 0.01)
    second = tune(write_table("sequence,target,set", table(True)), "--rate", 0.01, folder="flipped")
    assert (first["validation_rows"], first["test_rows"]) == ("15", "15")
    assert float(first["test_spearman"]) == -float(second["test_spearman"]) != 0
    assert saved("flipped", ADAPTER) == saved("out", ADAPTER)


def test_a_run_that_is_interrupted_before_its_first_step_tells_of_resume():
    words = job(write_table("mutant,y", scan()), *OF_THE_SCAN, "--steps", 2, "-o", "out")
    told = interrupt(words, 2, signal.SIGTERM)
    assert told.endswith("--resume keeps any steps that were saved\n"), told
    succeed(*words, "--resume")


def test_a_resumed_run_has_the_same_bytes_and_the_base_has_no_state():
    data = write_table("mutant,y", scan())
    options = [*OF_THE_SCAN, "--lora-rank", 2, "--schedule", "constant", "--keep", "last"]
    tune(data, *options, "--steps", 6, "--threads", 2, folder="whole")
    tune(data, *options, "--steps", 3, "--threads", 1)
    tune(data, *options, "--steps", 6, "--resume")
    assert saved("out", ADAPTER) == saved("whole", ADAPTER)
    names = load_file("out/state.safetensors")
    assert all(re.search(r"\.lora_[AB]\.weight$|classifier\.", name) for name in names)
    assert json.loads(saved("out", "adapter_config.json"))["base_model_name_or_path"] == str(ESM2)
    changes = {"lora_rank": 3, "lora_alpha": 1, "lora_modules": "key", "rate": 1e-4}
    for key, value in changes.items():
        done = run(*job(data, *options, f"--{key}", value, "--resume", "-o", "out"))
        assert (done.returncode, f"another '{key}'" in done.stderr) == (2, True), done.stderr
    done = run(*job(data, *options, "--resume", "-o", "out", model=ORIGINAL))
    assert "another 'model'" in done.stderr


def test_bad_rows_are_named_and_left_out():
    rows = [(sequence, i / 4) for i, (sequence, _) in enumerate(families(count=12))]
    tune(write_table("sequence,y", rows), "--steps", 2, folder="clean")
    bad = [("MKT", "NA"), ("MKT", "n.d."), ("MK1T", 1), ("", 1), ("MKT", "1,2"), ("MKT", 1e39)]
    data = write_table("sequence,y", rows + bad)
    done = succeed(*job(data, "--steps", 2, "-o", "out"))
    assert sorted(re.findall(r"table.csv:(\d+)", done.stderr)) == [str(n) for n in range(14, 20)]
    assert saved("out", ADAPTER) == saved("clean", ADAPTER)
    refuse(2, "table.csv:14: the row has no label", *job(data, "--strict", "-o", "strict"))


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("mutant,y\nK2A,1\n", [], "needs --sequence"),
        ("sequence,a,b\nMK,1,2\n", [], "--label"),
        ("sequence,y\nMK,1\n", ["--label", "z"], "no column 'z'"),
        ("sequence,y\nMK,1\nWP,1\n", ["--validation", 0], "all have one label"),
        ("sequence,y,split\nMK,1,test\nWP,2,test\n", [], "nothing is left to train on"),
        ("sequence,y\nMK,1\nWPT,2\n", ["--hold-out", "position"], "substitutions in one"),
        ("sequence,y\nMK,1\nMK,2\n", ["--validation", 0], "all have one sequence"),
        ("sequence,y\nMK,1\nWP,2\n", ["--lora-alpha", 4], "needs --lora-rank"),
        ("mutant,y\nK3A,1\nT4A,2\nA5G,3\n", OF_THE_SCAN, "--offset 2 would fit"),
    ],
)
def test_bad_input_is_refused(text, options, words):
    refuse(2, words, *job(write(text, "table.csv"), *options, "-o", "out"))


def test_a_layer_that_is_not_there_and_a_base_with_an_adapter_are_refused():
    data = write_table("sequence,y", families())
    wanted = ["--lora-rank", 2, "--lora-modules", "query,alue", "-o", "out"]
    refuse(2, "'alue'; the first are esm.encoder.layer.0.", *job(data, *wanted))
    tune(data, "--steps", 1)
    refuse(2, "cannot start from an adapter", *job(data, "-o", "again", model="out"))
