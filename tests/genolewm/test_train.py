"""rt train for GenoLeWM: its steps, its examples, its report and its folder."""

import json
import random
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from backends import on_each_backend, options_for
from genolewm import FOLDER, json_lines, plan
from harness import chi_square_passes, command, refuse, rows_of, succeed
from jobs import interrupt, steps_of
from predictor_training import (
    CARBON,
    FIXED,
    LORA,
    NEW,
    WINDOW,
    fingerprint,
    job,
    other_than,
    report,
    train,
    write_fixed_edits,
    write_reference,
)
from training import ONE_STEP, gradients, metrics, saved, step_saved, worst_error
from variants import write_vcf

GOLDENS = json.loads((FOLDER / "training.json").read_text())
PHASES = {"frozen": [], "lora": LORA}
for_each_phase = pytest.mark.parametrize("phase", PHASES)
NARROW = ["--width", 8, "--heads", 2, "--layers", 2]
# The loss over the squared distance between two states of the tiny Carbon
FACTOR = 0.5 + 0.1 / 12


def edits_of(folder):
    return rows_of(Path(folder, "edits.tsv").read_text())


def column(rows, key):
    return np.array([row[key] for row in rows], dtype=float)


def snvs_at(bases, positions):
    letters = random.Random(2)
    return [f"1:{at}:{bases[at - 1]}:{other_than(bases[at - 1], letters)}" for at in positions]


def surprises(folder, carbon=CARBON):
    model = ["--model", folder, "--carbon", carbon]
    return json_lines(
        "score", *model, "--vcf", "in.vcf", "--fasta", "ref.fa", "--window-size", WINDOW
    )


@for_each_phase
def test_twenty_steps_match_geno_lewm_s(phase):
    write_fixed_edits()
    train("a", *FIXED, *PHASES[phase], "--steps", 20)
    right, found = GOLDENS[phase], metrics("a")
    for key in ("loss", "rate", "gradient_norm"):
        assert found[key] == pytest.approx(right[key], rel=1e-4)
    means = gradients("a")
    assert means.keys() == right["means"].keys()
    floor = max(norm for norm, _ in right["means"].values()) / 1000
    for name, each in means.items():
        bound = 1e-3 * max(right["means"][name][0], floor)
        assert fingerprint(name, each) == pytest.approx(right["means"][name], abs=bound), name


@on_each_backend
def test_a_step_is_the_same_on_each_backend_and_in_passes(backend):
    """With LoRA it has every op of the first phase too."""
    write_fixed_edits()
    step = [*FIXED, *LORA, *ONE_STEP, "--report-edits", 1]
    train("right", *step)
    done = train("found", *step, "--micro-batch", 1, "--recompute", "yes", **options_for(backend))
    assert "primitives" not in done.stderr
    assert worst_error(gradients("found"), gradients("right")) < 1e-3
    assert metrics("found")["loss"] == pytest.approx(GOLDENS["lora"]["loss"][:1], rel=1e-4)
    assert report("found") == pytest.approx(report("right"), rel=1e-3, abs=1e-6)


@for_each_phase
def test_bf16_gives_nearly_the_same_step(phase):
    write_fixed_edits()
    train("a", *FIXED, *PHASES[phase], *ONE_STEP, "--precision", "bf16")
    for key in ("loss", "gradient_norm"):
        assert 1e-6 < abs(metrics("a")[key][0] / GOLDENS[phase][key][0] - 1) < 3e-2


@for_each_phase
@pytest.mark.tier("usual", sanitized="full")
def test_a_killed_run_resumes_to_the_same_bytes(phase):
    write_reference(12)
    options = [*PHASES[phase], "--steps", 24, "--warm-up", 2, "--check-every", 5]
    options += ["--validation", 0.3, "--report-edits", 8]
    steps = steps_of(job("whole", *options)) - steps_of(job("brief", *options, "--steps", 1))
    again = job("killed", *options, "--resume", "--save-every", 0)
    for share in (3, 4):
        before = step_saved("killed")
        interrupt(again, steps // share)
        assert before < step_saved("killed") < 24
    assert not Path("killed/manifest.json").exists()
    succeed(*again)
    names = [each.relative_to("whole") for each in Path("whole").rglob("*") if each.is_file()]
    assert Path("manifest.json") in names
    assert [name for name in names if saved("killed", name) != saved("whole", name)] == []
    for key, value in {"mix": "4,2,1,1", "steps": 30, "pool_radius": 1, "rate": 1e-4}.items():
        refuse(2, f"another '{key}'", *again, f"--{key.replace('_', '-')}", value)


def test_each_window_has_the_mix_and_random_snvs_stand_in_for_missing_variants():
    bases = write_reference(3)
    write_vcf(snvs_at(bases, [10, WINDOW + 10, WINDOW + 20]))
    Path("in.vcf").rename("clinvar.vcf")
    common = snvs_at(bases, [*range(30, 40), WINDOW + 1, 2 * WINDOW])
    write_vcf([*reversed(common), common[-1]])
    train("a", "--vcf", "in.vcf", "--clinvar", "clinvar.vcf", "--steps", 1, "--validation", 0)
    rows = edits_of("a")
    mixes = [Counter(row["source"] for row in rows[at : at + 8]) for at in (0, 8, 16)]
    assert mixes == [
        {"vcf": 3, "snv": 3, "indel": 1, "clinvar": 1},
        {"vcf": 2, "snv": 4, "indel": 1, "clinvar": 1},
        {"snv": 7, "indel": 1},
    ]
    taken = [":".join([*row.values()][:4]) for row in rows if row["source"] == "vcf"]
    assert len(set(taken) & set(common)) == 5


def test_random_edits_fit_the_reference_and_have_geno_lewm_s_lengths():
    bases = write_reference(40)
    bases = bases[: 3 * WINDOW - 1] + "N" + bases[3 * WINDOW :]
    Path("ref.fa").write_text(f">1\n{bases.lower()}\n")
    train("a", "--mix", "0,12,20,0", "--steps", 1, "--validation", 0, "--pool-radius", 0)
    rows = edits_of("a")
    assert {int(row["window_start"]) for row in rows} == {
        1 + WINDOW * n for n in range(40) if n != 2
    }
    for row in rows:
        locus = int(row["pos"]) - int(row["window_start"])
        assert bases[int(row["pos"]) - 1 :].startswith(row["ref"])
        assert WINDOW // 4 <= locus <= WINDOW - WINDOW // 4 - len(row["ref"])
        assert (row["ref"][0] == row["alt"][0]) == (row["source"] == "indel")
    changes = Counter(len(row["alt"]) - len(row["ref"]) for row in rows)
    sizes = [size for size in range(-15, 16) if size != 0]
    assert chi_square_passes(
        [changes[size] for size in sizes], [0.5 ** abs(size) for size in sizes]
    )


def test_the_report_s_baselines_are_those_of_the_held_out_edits():
    write_reference(30)
    done = train("a", *NARROW, "--steps", 1, "--rate", 0, "--validation", 0.3, model=NEW)
    rows, figures = edits_of("a"), report("a")
    assert f"{30 - len(rows) // 8} examples and {len(rows) // 8} for validation" in done.stderr
    snvs = [row for row in rows if row["source"] == "snv"]
    for group, chosen in {"": rows, "snv_": snvs}.items():
        assert figures[f"validation_{group}edits"] == len(chosen)
        for key in ("predictor_loss", "no_change_loss", "class_loss"):
            assert figures[f"validation_{group}{key}"] == pytest.approx(
                column(chosen, key).mean(), rel=1e-5
            )
    # A new predictor predicts no change.
    assert column(rows, "predictor_loss") == pytest.approx(column(rows, "no_change_loss"), rel=1e-4)
    assert "the predictor is no better than" in done.stderr
    assert metrics("a")["validation_loss"] == pytest.approx(
        [figures["validation_predictor_loss"]], rel=1e-4
    )


def test_the_class_baseline_adds_the_mean_change_of_a_substitution():
    """With one edit in a class the mean is its own change, and with two it is neither's."""
    bases = write_reference(1)
    first, second = [at + 1 for at, base in enumerate(bases) if base == "A"][
        :: bases.count("A") - 1
    ]
    write_vcf([f"1:{first}:A:C", f"1:{first}:A:G", f"1:{second}:A:G"])
    train("a", "--vcf", "in.vcf", "--mix", "3,0,0,0", "--steps", 1, "--validation", 0)
    alone, *shared = column(edits_of("a"), "class_loss")
    assert alone < 1e-10 < 1e-3 < min(shared)


@for_each_phase
def test_score_gives_the_trained_surprise_and_its_rank_in_the_background(phase):
    bases = write_reference(4)
    centres = [WINDOW * n + WINDOW // 2 + 1 for n in range(4)]
    write_vcf(snvs_at(bases, sorted(at + step for at in centres for step in range(-42, 43, 3))))
    options = ["--vcf", "in.vcf", "--mix", "32,0,0,0", "--validation", 0, "--rate", 1e-2]
    train("a", *options, *PHASES[phase], "--steps", 3, "--warm-up", 0)
    lines = surprises("a", "a/adapter" if phase == "lora" else CARBON)
    raw = column(lines, "sigma_raw")
    # A variant at the middle of a training window has that window when it is scored.
    trained = [
        row for row in edits_of("a") if int(row["pos"]) in centres and row["source"] == "vcf"
    ]
    scored = [line for line in lines if line["pos"] in centres]
    assert FACTOR * column(scored, "sigma_raw") ** 2 == pytest.approx(
        column(trained, "predictor_loss"), rel=1e-3
    )
    assert report("a")["calibration_variants"] == len(lines)
    buckets = json.loads(Path("a/calibration.json").read_text())["buckets"]
    (whole,) = (each for each in buckets if each["bucket_id"] == "*")
    assert whole["sigma_grid"] == pytest.approx(np.linspace(raw.min(), raw.max(), 1001), rel=1e-4)
    ranks = (raw[None] <= raw[:, None]).mean(1)
    assert column(lines, "sigma_calibrated") == pytest.approx(ranks, abs=3 / len(lines))


def test_a_surprise_is_taken_as_the_predictor_was_trained():
    write_vcf(snvs_at(write_reference(4), [100, 200]))
    train("a", "--vcf", "in.vcf", "--steps", 1, "--validation", 0)
    assert report("a")["calibration_variants"] > 10
    score = ["score", "--model", "a", "--carbon", CARBON, "--vcf", "in.vcf", "--fasta", "ref.fa"]
    score += ["--method", "surprise"]
    assert succeed(*score).stdout == succeed(*score, "--window-size", WINDOW).stdout
    refuse(2, f"for windows of {WINDOW} bases", *score, "--window-size", WINDOW + 6)
    refuse(2, "for other states", *score, "--state", "legacy_raw_v1")
    options = ["--window-size", 2 * WINDOW, "--steps", 1, "--validation", 0]
    done = train("b", *options, model=["--model", "a", "--carbon", CARBON])
    assert "may have seen the bases that are now held out" in done.stderr


@pytest.mark.tier("usual", sanitized="full")
def test_the_calibration_has_a_bucket_for_each_share_of_gc():
    letters = random.Random(0)
    contigs = {"low": "AAATTTCG", "high": "GGGCCCAT"}
    sizes = {"low": 17000, "high": 1000}
    Path("ref.fa").write_text(
        "".join(f">{n}\n{''.join(letters.choices(contigs[n], k=sizes[n]))}\n" for n in contigs)
    )
    train("a", "--steps", 1, "--validation", 0, "--mix", "0,1,0,0", "--report-edits", 1200)
    buckets = {
        each["bucket_id"]: each
        for each in json.loads(Path("a/calibration.json").read_text())["buckets"]
    }
    counts = {name: each["n_calibration"] for name, each in buckets.items()}
    assert counts["*"] == counts["other"] == sum(n for name, n in counts.items() if "none" in name)
    assert counts["other|low|none"] > 1000 > 100 > counts["other|high|none"] > 40
    assert [buckets[f"other|{name}|none"]["back_off_to"] for name in contigs] == [None, "other"]


def test_a_new_model_starts_as_geno_lewm_s_does_and_plans():
    bases = write_reference(2)
    train(
        "a", "--width", 64, "--layers", 2, "--steps", 1, "--rate", 0, "--validation", 0, model=NEW
    )
    weights = load_file("a/predictor.safetensors") | load_file("a/action_encoder.safetensors")
    spreads = {
        "step_position_embedding.weight": 0.02,
        "self_blocks.0.attn.in_proj_weight": 0.88 * (2 / 64) ** 0.5,
        "seq_encoder.encoder.layers.0.self_attn.in_proj_weight": (2 / 1024) ** 0.5,
        "seq_encoder.token_embedding.weight": 1,
    }
    assert {name: weights[name].std() for name in spreads} == pytest.approx(spreads, rel=0.1)
    assert not weights["output_mlp.3.weight"].any()
    assert not weights["seq_encoder.token_embedding.weight"][4096].any()
    Path("window.fa").write_text(f">w\n{bases}\n")
    windows = ["--window-fasta", "window.fa", "--target-fasta", "window.fa", "--samples", 64]
    result = plan("--model", "a", "--carbon", CARBON, *windows)["result"]
    assert result["best_distance"] < 1e-6


def test_a_trained_folder_says_what_it_must_be_scored_with():
    write_fixed_edits()
    train("a", *FIXED, *LORA, "--steps", 1)
    scoring = ["score", "--model", "a", "--vcf", "in.vcf", "--fasta", "ref.fa", "--format", "jsonl"]
    refuse(2, "give --carbon a/adapter", *scoring, "--carbon", CARBON)
    told = succeed(*scoring, "--carbon", "a/adapter", "--window-size", WINDOW).stderr
    assert "warning" not in told
    shutil.copytree("a/adapter", "other")
    told = succeed(*scoring, "--carbon", "other").stderr
    assert "unless it is Carbon with a/adapter merged into it" in told
    manifest = Path("a/manifest.json")
    manifest.write_text(
        manifest.read_text().replace('"rt_format_version": "1"', '"rt_format_version": "2"')
    )
    refuse(2, "a later version of rt", *scoring, "--carbon", "a/adapter")


@pytest.mark.tier("usual", sanitized="full")
def test_a_long_run_says_that_it_fits_and_how_long_it_will_take():
    write_reference(2)
    words = command(*job("a", "--steps", 2 * 10**9, "--check-every", 10**9, "--validation", 0))
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as running:
        told = next((line for line in running.stderr if "will take" in line), "")
        running.kill()
    assert "the job fits the device" in told
    assert told.endswith(" days\n")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--mix", "3,3,1"], "expected four counts"),
        (["--mix", "0,0,0,0"], "expected four counts"),
        (["--window-size", 500], "no run of 500 known bases"),
        (["--state-layer", 4], "there is no layer 4"),
        (["--lora-alpha", 4], "it needs --lora-rank"),
        (["--lora-rank", 1, "--lora-modules", "query"], "no layer that LoRA can update"),
        (["--precision", "int8"], "f32 or bf16"),
        (["--vcf", "in.vcf"], "try --contigs 7=NAME"),
        (["--data", "-", "--vcf", "in.vcf"], "--data must be a file"),
    ],
)
def test_bad_input_is_refused(options, words):
    write_reference(2)
    write_vcf(["7:5:A:C"])
    Path("ref.fa.fai").write_text(f"1\t{2 * WINDOW}\t3\t{2 * WINDOW}\t{2 * WINDOW + 1}\n")
    refuse(2, words, *job("a", *options), input=Path("ref.fa").read_text())


def test_a_job_that_does_not_fit_is_refused_before_its_first_step():
    write_reference(2)
    words = job("a", "--memory-limit", "20M", "--validation", 0, model=NEW)
    Path("a").mkdir()
    refuse(1, "training would take", *words)
