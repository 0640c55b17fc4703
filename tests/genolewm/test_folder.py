"""The released folder, its calibration table, and geno-lewm-score's command line."""

import hashlib
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors import deserialize
from safetensors.numpy import save_file

from genolewm import EXPECTED, FILES, FOLDER, MODEL, SCORE, copy_with, json_lines, write_inputs
from harness import output_of, refuse, succeed
from variants import FOLDER as CARBON
from variants import rows_of, write_vcf

pytestmark = pytest.mark.tier("quick")

VARIANTS = EXPECTED["variants"]


@pytest.fixture(autouse=True)
def _inputs(_in_an_empty_folder):
    write_inputs()


def column(key, mode="legacy_raw_v1"):
    return pytest.approx([case[mode][key] for case in VARIANTS], rel=1e-4)


def change_json(path, change):
    whole = json.loads(Path(path).read_text())
    change(whole)
    Path(path).write_text(json.dumps(whole))


def test_a_vcf_gets_the_displacement_unless_the_surprise_is_asked_for():
    def query(key):
        return output_of("bcftools", "query", "-f", f"%{key}\n", "out.vcf").split()

    succeed(*SCORE, "-o", "out.vcf")
    assert [*map(float, query("RT_SCORE"))] == column("displacement")
    succeed(*SCORE, "-o", "out.vcf", "--method", "surprise")
    assert [*map(float, query("RT_SCORE"))] == column("sigma_raw")
    assert [*map(float, query("RT_CALIBRATED"))] == column("sigma_calibrated")
    assert query("RT_BUCKET") == [case["legacy_raw_v1"]["bucket_id"] for case in VARIANTS]
    rows = rows_of(succeed(*SCORE, "--format", "tsv", "--method", "surprise").stdout)
    assert [float(row["rt_calibrated"]) for row in rows] == column("sigma_calibrated")


def test_the_original_s_command_lines_work():
    theirs = ["score", "--model-dir", FOLDER, *MODEL[2:], "--batch-size", 64, "--no-progress"]
    succeed(*theirs, *FILES, "--output", "scores.jsonl")
    lines = [json.loads(line) for line in Path("scores.jsonl").read_text().splitlines()]
    assert [line["sigma_raw"] for line in lines] == column("sigma_raw")
    window = Path("ref.fa").read_text().split()[1][102:196].lower()
    one = [*theirs, "--variant", VARIANTS[0]["variant"], "--window", window]
    assert json_lines(*one, "--window-start-bp", 102) == lines[:1]
    refuse(2, "1 outside_contig", *one, "--window-start-bp", 150, "-o", "out.tsv")


def test_the_yaml_file_chooses_the_state():
    model = copy_with("{state_layer", "{state_contract_version: l2_normalized_v2, state_layer")
    found = [line["sigma_raw"] for line in json_lines(*SCORE, *model)]
    assert found == column("sigma_raw", "l2_normalized_v2")


def test_a_line_says_if_the_alleles_were_trimmed_or_the_window_clamped():
    write_vcf(["1:150:AT:TT", "1:1:T:A"])
    trimmed, clamped = json_lines(*SCORE, "--vcf", "in.vcf")
    assert (trimmed["rt_form"], clamped["rt_flags"]) == ("150:A:T", "clamped")
    assert trimmed["sigma_raw"] == json_lines(*SCORE)[0]["sigma_raw"]


def test_an_allele_that_the_predictor_cannot_take_is_skipped_and_counted():
    write_vcf([f"1:150:A:T,A{'C' * 16},*", "short:31:N:C"])
    lines = json_lines(*SCORE, "--vcf", "in.vcf")
    reasons = [None, "not_encodable", "overlapping_deletion", "not_encodable"]
    assert [line.get("rt_skip") for line in lines] == reasons
    assert [line["sigma_raw"] is None for line in lines] == [False, True, True, True]
    assert "scored 3 of 4" in succeed(*SCORE, "--vcf", "in.vcf").stderr


def test_without_the_converted_table_the_scores_are_raw_and_rt_says_so():
    model = copy_with()
    os.rename("model/calibration.json", "table.json")
    assert "the scores are raw" in succeed(*SCORE, *model, "--method", "surprise").stderr
    lines = json_lines(*SCORE, *model)
    assert [line["sigma_raw"] for line in lines] == column("sigma_raw")
    assert {line["sigma_calibrated"] for line in lines} == {None}
    assert json_lines(*SCORE, *model, "--calibration", "table.json") == json_lines(*SCORE)


def test_sparse_buckets_back_off_to_the_last_and_lower_the_confidence():
    def thin_out(table):
        curve = {"n_calibration": 80, "sigma_grid": [2, 3], "cdf": [0.25, 0.75]}
        table["buckets"] = [bucket | curve for bucket in table["buckets"]]

    model = copy_with()
    change_json("model/calibration.json", thin_out)
    for line in json_lines(*SCORE, *model):
        assert (line["bucket_id"], line["confidence"], line["low_confidence"]) == ("*", 0.08, True)
        right = min(0.75, max(0.25, 0.25 + (line["sigma_raw"] - 2) / 2))
        assert line["sigma_calibrated"] == pytest.approx(right, rel=1e-6)


@pytest.mark.parametrize(
    "file",
    ["predictor.safetensors", "action_encoder.safetensors", "calibration.parquet", "config.yaml"],
)
def test_a_changed_file_is_refused(file):
    model = copy_with()
    path = Path("model", file)
    data = path.read_bytes()
    path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    refuse(2, f"{file}: its SHA-256 is not the manifest's", *SCORE, *model)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("n_layers: 4", "n_layers: 2", "'cross_blocks.2.attn.in_proj_bias' has no place"),
        ("n_layers: 4", "n_layers: 5", "'cross_blocks.4.attn_norm.weight' is missing"),
        ("n_heads: 2", "n_heads: 3", "cannot be cut in 3 heads"),
        ("d_state: 12", "d_state: 13", "expected [16, 13]"),
        ("state_layer: 2", "state_layer: 4", "there is no layer 4"),
        ("pool_radius: 3", "pool_radius: wide", "config.yaml:1: encoder.pool_radius must be"),
        ("centered_mean", "attention", "pool_type must be centered_mean or global_mean"),
        ("action: {", "action: [", "config.yaml:3: not valid YAML"),
    ],
)
def test_settings_that_would_give_wrong_numbers_are_refused(old, new, words):
    refuse(2, words, *SCORE, *copy_with(old, new))


@pytest.mark.parametrize(
    ("file", "change", "words"),
    [
        ("manifest", lambda all: all.update(schema_version="2.0.0"), "rt reads 1.0.0"),
        ("manifest", lambda all: all["predictor"].pop("hash"), "has no predictor.hash"),
        ("manifest", lambda all: all["training"].update(config_file="../x"), "not in the folder"),
        ("calibration", lambda all: all.update(source_sha256="0"), "another model's table"),
        ("calibration", lambda all: all.update(format_version=2), "in format version 1"),
        ("calibration", lambda all: all.update(buckets=[]), "bucket '*' is missing"),
    ],
)
def test_a_faulty_manifest_or_table_is_refused(file, change, words):
    model = copy_with()
    change_json(f"model/{file}.json", change)
    refuse(2, words, *SCORE, *model)


def test_carbon_must_be_named_and_fit():
    refuse(2, "give --carbon PATH", "score", "--model", FOLDER, *FILES)
    refuse(2, "but the predictor takes 12", *SCORE, "--carbon", CARBON / "untied")
    shutil.copytree(CARBON / "tied", "carbon")
    change_json("carbon/config.json", lambda config: config.update(num_hidden_layers=2))
    refuse(2, "has no place in a Llama model of 2 layers", *SCORE, "--carbon", "carbon")
    assert "SHA-256" not in succeed(*SCORE).stderr
    model = copy_with()
    change_json("model/manifest.json", lambda all: all["encoder"].update(hash="sha256:0"))
    assert "may have been trained on other weights" in succeed(*SCORE, *model).stderr


def alarms(*options, **encoder):
    change_json("model/manifest.json", lambda all: all["encoder"].update(encoder))
    said = succeed(*SCORE, *options).stderr
    return [words for words in ("other weights", "cannot tell whether") if words in said]


def test_under_the_later_contract_carbon_is_checked_by_its_revision():
    model = copy_with("encoder: {", "encoder: {state_contract_version: l2_normalized_v2, ")
    pinned = "5d31d59b3c845b288a13aedb1358934196852eec"
    assert alarms(*model, hash="sha256:0", revision=pinned) == ["other weights"]
    snapshot = ["--carbon", shutil.copytree(CARBON / "tied", f"cache/snapshots/{'a' * 40}")]
    assert alarms(*model, *snapshot, revision="a" * 40) == []
    assert alarms(*model, *snapshot, revision="b" * 40) == ["cannot tell whether"]


def test_a_carbon_in_shards_is_checked_by_geno_lewm_s_hash_of_them():
    def hash_of(data):
        return "sha256:" + hashlib.sha256(data).hexdigest()

    def entry(name):
        return {"path": name, "sha256": hash_of(Path("carbon", name).read_bytes())}

    shutil.copytree(CARBON / "tied", "carbon", ignore=shutil.ignore_patterns("*.safetensors"))
    stored = deserialize((CARBON / "tied/model.safetensors").read_bytes())
    tensors = {name: np.ones(each["shape"], "f4") for name, each in stored}
    places = {name: f"model-{2 - i % 2}-of-2.safetensors" for i, name in enumerate(tensors)}
    for file in set(places.values()):
        save_file(
            {name: tensors[name] for name in tensors if places[name] == file}, f"carbon/{file}"
        )
    Path("carbon/model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    bundle = {
        "contract": "geno_lewm.encoder_weight_bundle.v1",
        "index": entry("model.safetensors.index.json"),
        "files": [entry(name) for name in sorted(set(places.values()))],
    }
    right = hash_of(json.dumps(bundle, sort_keys=True, separators=(",", ":")).encode())
    job = [*copy_with(), "--carbon", "carbon"]
    assert alarms(*job, hash=right) == []
    shard = Path("carbon/model-2-of-2.safetensors")
    shard.write_bytes(shard.read_bytes()[:-4] + bytes(4))
    assert alarms(*job) == ["other weights"]


def test_only_the_original_s_json_lines_leave_an_indel_where_it_was_written():
    Path("ref.fa").write_text(f">1\n{'GATTCGGACT' * 5}{'CA' * 6}{'TTGGACCGTG' * 5}\n")
    job = ["score", *MODEL, "--fasta", "ref.fa", "--window-size", 94, "--variant", "1:56:ACA:A"]
    assert "rt_form" not in json_lines(*job)[0]
    assert json_lines(*job, "--left-align")[0]["rt_form"] == "50:TCA:T"
    assert json_lines(*job, "--method", "displacement")[0]["rt_form"] == "50:TCA:T"
    assert "50:TCA:T" in succeed(*job, "--method", "surprise").stdout
    succeed(*job, "-o", "out.jsonl")
    assert (
        json.loads(Path("out.jsonl.rt.json").read_text())["job"]["settings"]["left_align"] is False
    )


def test_the_vcf_s_header_has_the_hash_of_carbon():
    weights = hashlib.sha256((CARBON / "tied/model.safetensors").read_bytes()).hexdigest()
    assert f" carbon_sha256={weights}" in succeed(*SCORE).stdout
