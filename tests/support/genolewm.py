"""The tiny GenoLeWM model, and running its tasks."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np

from harness import DATA, succeed
from variants import FOLDER as CARBON

FOLDER = DATA / "genolewm-tiny"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
PLAN = EXPECTED["plan"]
MODEL = ["--model", FOLDER, "--carbon", CARBON / "tied"]
FILES = ["--vcf", FOLDER / "variants.vcf", "--fasta", "ref.fa", "--window-size", 94]
SCORE = ["score", *MODEL, *FILES]
WINDOW = ["--window-fasta", "window.fa"]
EDITS = ["--edits", ",".join(PLAN["edits"])]


def write_inputs():
    shutil.copy(FOLDER / "genome.fasta", "ref.fa")
    Path("window.fa").write_text(f">w\n{PLAN['window']}\n")
    Path("target.fa").write_text(f">t\n{PLAN['target']}\n")


def json_lines(*arguments, **options):
    done = succeed(*arguments, "--format", "jsonl", **options)
    assert "primitives" not in done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def rollout(*arguments, **options):
    lines = succeed("rollout", *arguments, **options).stdout.splitlines()
    return np.array([line.split("\t")[1:] for line in lines], dtype=float)


def plan(*arguments, **options):
    return json.loads(succeed("plan", *arguments, **options).stdout)


def copy_with(old="", new=""):
    """Copies the model to 'model' with a change to its YAML file, which the manifest allows."""
    shutil.copytree(FOLDER, "model")
    config, manifest = Path("model/config.yaml"), Path("model/manifest.json")
    before = hashlib.sha256(config.read_bytes()).hexdigest()
    config.write_text(config.read_text().replace(old, new))
    after = hashlib.sha256(config.read_bytes()).hexdigest()
    manifest.write_text(manifest.read_text().replace(before, after))
    return ["--model", "model"]
