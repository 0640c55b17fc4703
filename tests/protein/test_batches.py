"""Packing, duplicates, long proteins and memory."""

import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest

from harness import LEVELS, at_level, command, refuse, relative_error, run, succeed
from proteins import (
    ESM2,
    ESMC,
    FOLDER,
    PROTEINS,
    T5,
    embed,
    expected,
    ids_of,
    numbers_of,
    random_protein,
    rows,
    write,
)
from reports import report_of

pytestmark = pytest.mark.tier(sanitized="full")

LENGTHS = [1, 2, 22, 23, 47, 62, 63, 64, 127, 200, 5, 5, 640, 31]
MIXED = {f"p{i}": random_protein(length, i) for i, length in enumerate(LENGTHS)}


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("model", [ESM2, FOLDER / "esmc-original", T5])
def test_each_level_gives_the_original_s_rows(model, level):
    for precision, bound in {"f32": 1e-4, "bf16": 3e-2}.items():
        job = ["--include", "per_tok", "--precision", precision, *at_level(level)]
        found = numbers_of(succeed("embed", "--model", model, PROTEINS, *job).stdout, skip=2)
        assert relative_error(found[24:], expected(model)["long/per_tok/2"]) < bound


@pytest.mark.parametrize(
    ("model", "precision", "level"),
    [
        *((model, "bf16", "avx2") for model in (ESM2, ESMC, T5)),
        *((ESM2, "bf16", level) for level in ("portable", "avx512vnni", "avx512", "amx")),
        *((ESM2, "int8", level) for level in ("avx2", "avx512bw", "avx512")),
        *((ESM2, "bf16", level) for level in ("avx512_emulated", "amx_emulated")),
        (ESM2, "f32", "portable"),
    ],
)
def test_a_protein_s_bytes_are_the_same_alone_and_in_any_batch(model, precision, level):
    def result(proteins, *options):
        job = ["--include", "mean,per_tok", "--precision", precision, *at_level(level), *options]
        embed(proteins, *job, "-o", "out.h5", model=model)
        with h5py.File("out.h5") as file:
            assert list(file) == list(proteins)
            return {name: [part[:].tobytes() for part in file[name].values()] for name in file}

    alone = result(MIXED, "--batch", 1, "--threads", 1)
    assert result(MIXED, "--batch", 333, "--threads", 3) == alone
    assert result(dict(reversed(MIXED.items())), "--batch", 5000, "--threads", 7) == alone


def test_contacts_do_not_depend_on_threads_or_mates():
    embed(MIXED, "--include", "contacts", "--threads", 3, "-o", "all.h5")
    embed({"p9": MIXED["p9"]}, "--include", "contacts", "--threads", 1, "-o", "one.h5")
    with h5py.File("all.h5") as together, h5py.File("one.h5") as alone:
        assert together["p9"][:].tobytes() == alone["p9"][:].tobytes()


def work(proteins, *options):
    return report_of("embed", "--model", ESM2, write(proteins), *options)


def test_duplicates_are_computed_once_and_batches_are_full():
    letters = [random_protein(length) for length in (58, 68, 38, 28)]
    found = work({f"p{i}": letters[i % 4] for i in range(40)}, "--batch", 100)
    weights = 2 * 48 * (4 * 48 + 2 * 40)
    flops = sum(tokens * (2 * weights + 4 * 2 * 48 * tokens) for tokens in (60, 70, 40, 30))
    assert (found["flops"], found["weight_bytes"]) == (flops, 2 * 2 * weights)
    assert (found["unit"], found["records"], found["expansions"]) == ("residues", 1920, 0)
    lines = embed({"a": letters[0], "b": letters[1], "c": letters[0].lower()}).stdout.splitlines()
    assert (lines[0][1:] == lines[2][1:], lines[0][1:] == lines[1][1:]) == (True, False)


def test_a_long_protein_runs_whole_with_a_warning():
    done = embed({"fits": random_protein(1022), "a": random_protein(1023)}, "--include", "per_tok")
    assert ids_of(done.stdout) == ["fits"] * 1022 + ["a"] * 1023
    assert "warning: in.fasta: 1 protein over 1022 residues is run whole" in done.stderr
    assert "over 2046 residues" in embed({"a": random_protein(2047)}, model=ESMC).stderr


def test_truncating_and_skipping_are_counted():
    proteins = {"a": random_protein(30), "b": "MK", "c": random_protein(21)}
    cut = embed({name: letters[:20] for name, letters in proteins.items()}).stdout
    for options in (["--long", "truncate", "--max-length", 20], ["--truncation_seq_length", 20]):
        done = embed(proteins, "--quiet", *options)
        assert done.stdout == cut
        assert "2 proteins over 20 residues are truncated" in done.stderr
    done = embed(proteins, "--long", "skip", "--max-length", 21)
    assert ids_of(done.stdout) == ["b", "c"]
    assert "in.fasta:1: 'a' has 30 residues, over 21; skipped" in done.stderr


@pytest.mark.parametrize("model", [ESM2, T5])
def test_a_residue_s_row_comes_from_the_window_whose_middle_is_nearest(model):
    letters = random_protein(50)
    windows = [rows(letters[start : start + 20], model=model) for start in (0, 10, 20, 30)]
    stitched = np.vstack([windows[0][:15], windows[1][5:15], windows[2][5:15], windows[3][5:]])
    options = ["--long", "window", "--max-length", 20]
    assert np.array_equal(rows(letters, *options, model=model), stitched)
    mean = numbers_of(embed({"p": letters}, "--precision", "f32", *options, model=model).stdout)
    assert relative_error(mean[0], stitched.mean(0)) < 1e-6


@pytest.mark.parametrize(("length", "size"), [(3, 2), (21, 20), (22, 7), (100, 3)])
def test_windows_cover_each_residue_once(length, size):
    letters = random_protein(length)
    found = rows(letters, "--layers", 0, "--long", "window", "--max-length", size)
    assert np.array_equal(found, rows(letters, "--layers", 0))


def test_little_memory_makes_smaller_batches_and_what_cannot_fit_fails_alone():
    proteins = {f"p{i}": random_protein(100, i) for i in range(40)}
    tight = ["--memory-limit", "2M", "--batch", 4000, "--threads", 1]
    assert work(proteins, *tight)["batch"] < 2000
    done = run("embed", "--model", ESM2, write({"titin": random_protein(5000)} | proteins), *tight)
    assert (done.returncode, done.stdout) == (1, embed(proteins).stdout)
    assert "in.fasta:1: 'titin' is too long at 5000 residues: it needs" in done.stderr
    assert "the output lacks 1 of 41 proteins" in done.stderr
    write({"titin": random_protein(5000)})
    refuse(
        2,
        "'titin' is too long",
        "embed",
        "--model",
        ESM2,
        "in.fasta",
        "--strict",
        *tight,
        warnings=1,
    )


def test_weights_that_cannot_fit_are_refused_before_loading():
    job = ["embed", "--model", "random:esm2-15b", "--memory-limit", "24G", PROTEINS]
    refuse(1, "the weights would take 30.3 GB", *job)


def peak_bytes(*arguments):
    words = ["/usr/bin/time", "-o", "peak", "-f", "%M", *command("embed", "--quiet", *arguments)]
    subprocess.run(words, check=True)
    return 1024 * int(Path("peak").read_text())


@pytest.mark.tier(sanitized="never", reason="the sanitizers take memory of their own")
def test_memory_is_linear_in_length_and_flat_in_the_number_of_records():
    job = ["--model", T5, "in.fasta", "--include", "per_tok", "-o", "out.npy"]
    write({"long": random_protein(12_000)})
    # One head's scores alone would take 576 MB.
    assert peak_bytes(*job) < 100e6
    write({f"p{i}": random_protein(100, i) for i in range(20_000)})
    assert peak_bytes(*job) < 150e6 < Path("out.npy").stat().st_size
