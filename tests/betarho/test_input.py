"""Sequences, pairs and feature files, as people have them."""

import json
from pathlib import Path

import numpy as np
import pytest

from harness import refuse, succeed
from rna import (
    BRACKETS,
    HAIRPIN,
    TINY,
    features_of,
    folded,
    write_fasta,
    write_features,
    write_model,
)

pytestmark = pytest.mark.tier("quick")


@pytest.fixture(autouse=True)
def _model():
    write_model()


def fold_text(text, *options):
    Path("input").write_text(text, newline="")
    return succeed("fold", "--model", "model", "input", *options)


@pytest.mark.parametrize(
    "text",
    [
        ">a more words\r\ngggca tRcg\r\n\r\nccc\r\n",
        f'target_id,sequence,description,all_sequences\na,{HAIRPIN},"x, y",">a\nACGU\n>b\nAA\n"\n',
        f"My RNA\n\nSequence;Target Id\n{HAIRPIN.lower()};a\n",
    ],
)
def test_each_form_of_a_sequence_gives_the_same_structure(text):
    assert fold_text(text).stdout == fold_text(f">a\n{HAIRPIN}\n").stdout


def test_each_form_of_the_pairs_is_the_matrix_of_ones():
    knot = "((..[[)).]]."
    pairing = np.zeros((12, 12))
    pairing[[0, 1, 4, 5], [7, 6, 10, 9]] = 1
    pairing += pairing.T
    told = {"pairing": pairing, "entropy": np.zeros(12), "accessibility": 1 - pairing.sum(1)}
    plain = f">a\n{HAIRPIN}\n"
    right = fold_text(plain, "--features", write_features("a", told | {"couplings": 0 * pairing}))
    assert right.stdout != fold_text(plain).stdout
    printed = f"{plain}{knot} ( -1.30)\n,{{{knot[2:]} [ -1.52]\n frequency of mfe structure 0.7\n"
    Path("pairs").write_text(f">b\nAAA\n...\n{printed}")
    for done in (
        fold_text(printed),
        fold_text(plain, "--pairs", knot),
        fold_text(plain, "--pairs", "pairs"),
        fold_text(f"id,sequence,structure\na,{HAIRPIN},{knot}\n"),
    ):
        assert (done.stdout, done.stderr) == (right.stdout, "")


@pytest.mark.parametrize(
    ("letters", "words"),
    [
        ("MEFLQ", "a character that is no nucleotide"),
        ("AC-GU", "it has a gap"),
        ("ACG&CGU", "several strands"),
        ("", "it has no sequence"),
        pytest.param("A" * 10_000, "over 9,999 residues", id="long"),
        ("AC.GU", "other marks"),
        ("ACGU\n(.)", "shorter than its sequence"),
        ("ACGU\n(...)", "longer than its sequence"),
        ("ACGU\n(..]", "closes a pair that is not open"),
        ("ACGU\n((.)", "leaves a pair open"),
    ],
)
def test_a_bad_sequence_is_skipped_with_its_line_and_reason(letters, words):
    done = fold_text(f">a\nACGU\n>b\n{letters}\n>c\nGG\n")
    assert "input:3: 'b': " in done.stderr
    assert words in done.stderr
    assert "skipped 1 of 3 sequences" in done.stderr
    assert [line[0] for line in done.stdout.splitlines()] == list("Iaaaacc")


def test_pairs_of_another_sequence_are_not_used():
    Path("pairs").write_text(">a\nGGGG\n(..)\n")
    done = fold_text(">a\nGGGA\n>b\nAA\n", "--pairs", "pairs")
    assert "'a': --pairs has another sequence under that id; skipped" in done.stderr
    refuse(2, "found no dot-bracket", "fold", "--model", "model", "input", "--pairs", "input")
    refuse(2, "no such folder", "fold", "--model", "model", "input", "--features", "input")


def test_features_unlike_those_of_the_training_get_a_warning():
    Path("model/config.json").write_text(json.dumps(TINY | {"uses_pairing": True}))
    done = fold_text(f">a\n{HAIRPIN}\n{BRACKETS}\n>b\nAA\n")
    assert "learnt with pairing, which 1 of 2 sequences lack" in done.stderr
    assert "learnt without accessibility, which 1 of 2 sequences have" in done.stderr
    assert done.stderr.count("\n") == 2


def with_couplings(**arrays):
    Path("flat").mkdir(exist_ok=True)
    np.savez_compressed("flat/a_mi_features.npz", **arrays)
    return ["--model", "model", write_fasta({"a": HAIRPIN, "b": "AA"}), "--features", "flat"]


@pytest.mark.parametrize("kind", [">f8", "<f4", "<f2", ">i2", "i8", "by columns", "nan"])
def test_each_kind_of_array_gives_the_same_numbers(kind):
    values = (features_of(12)["couplings"] * 6 - 2).round()
    right = folded(*with_couplings(coupling_matrix=values))
    special = {"by columns": np.asfortranarray(values), "nan": np.where(values, values, np.nan)}
    other = special[kind] if kind in special else values.astype(kind)
    found = folded(*with_couplings(notes=np.array([{}], object), coupling_matrix=other))
    assert (found == right).all()
    assert (found != folded(*with_couplings(other=values))).any()


def test_the_dihedral_angles_are_never_read_and_the_other_name_of_the_pairs_is():
    job = ["--model", "model", write_fasta({"a": HAIRPIN}), "--features", "features"]
    told = features_of(12) | {"entropy": np.zeros(12), "accessibility": np.zeros(12)}
    write_features("a", told)
    right = folded(*job)
    np.savez("features/thermo_features/a_thermo_features.npz", base_pair_probs=told["pairing"])
    Path("features/dihedral_features").mkdir()
    np.savez("features/dihedral_features/a_dihedral_features.npz", features=np.ones((12, 4)))
    assert (folded(*job) == right).all()


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (np.zeros((12, 11)), "does not have the sequence's length"),
        (np.zeros(144), "does not have the sequence's length"),
        (np.full((12, 12), np.inf), "has a number that is not finite"),
        (np.full((12, 12), None), "is not of plain numbers"),
    ],
)
def test_an_array_that_does_not_fit_skips_its_sequence(values, words):
    done = succeed("fold", *with_couplings(coupling_matrix=values))
    assert "a_mi_features.npz: 'coupling_matrix' " in done.stderr
    assert words in done.stderr
    assert len(done.stdout.splitlines()) == 3


def test_a_damaged_or_cut_feature_file_skips_its_sequence():
    job = with_couplings()
    path = Path("flat/a_mi_features.npz")
    np.savez(path, coupling_matrix=np.zeros((12, 12)))
    whole = path.read_bytes()
    for data in (whole[:600] + b"\1" + whole[601:], whole[:600]):
        path.write_bytes(data)
        assert "skipped 1 of 2" in succeed("fold", *job).stderr
