"""Embedding and continuing DNA."""

from pathlib import Path

import h5py
import numpy as np
import pytest

from backends import on_each_backend, on_gpus_in_the_full_tier, options_for
from harness import BOUNDS, chi_square_passes, logits, refuse, relative_error, succeed
from variants import EXPECTED, FOLDER

pytestmark = pytest.mark.tier("quick")

ROWS = {bases: np.array(rows) for bases, rows in EXPECTED["rows"].items()}
EMBED = ["embed", "in.fa", "--model", FOLDER / "tied", "--precision", "f32"]
GENERATE = ["generate", "--model", FOLDER / "untied", "--precision", "f32"]


@pytest.fixture(autouse=True)
def _inputs(_in_an_empty_folder):
    Path("in.fa").write_text("".join(f">{bases} x\n{bases.lower()}\n" for bases in ROWS))


def table(*arguments):
    lines = succeed(*EMBED, *arguments).stdout.splitlines()
    return np.array([line.split("\t")[1:] for line in lines], dtype=float)


@on_each_backend
def test_embeddings_match_transformers(backend):
    kinds = ["--include", "mean,per_tok,bos", "--layers", "0,2,-1"]
    succeed(*EMBED, *kinds, "-o", "out.h5", **options_for(backend))
    with h5py.File("out.h5") as file:
        for bases, layers in ROWS.items():
            for layer, rows in zip((0, 2, 3), layers, strict=True):
                for kind, right in {
                    "mean": rows.mean(0),
                    "per_tok": rows[1:-1],
                    "bos": rows[0],
                }.items():
                    assert relative_error(file[f"{bases}/{kind}/{layer}"][:], right) < BOUNDS["f32"]


def test_a_locus_gives_the_state_round_it():
    def states(first, end):
        return np.array([layers[2][first:end].mean(0) for layers in ROWS.values()])

    locus = ["--locus", 13, "--radius", 1]
    assert relative_error(table(*locus), states(2, 5)) < BOUNDS["f32"]
    assert relative_error(table(*locus, "--state", "as_released"), states(1, 4)) < BOUNDS["f32"]
    assert np.array_equal(table("--batch", 1), table())


def test_a_record_that_is_no_dna_or_too_long_is_skipped():
    Path("in.fa").write_text(f">p\nMKLV\n>long\n{'A' * 12600}\n>empty\n>a\nACGTRN\n>a\nAC\n")
    done = succeed(*EMBED)
    assert [line.split("\t")[0] for line in done.stdout.splitlines()] == ["a", "a__2"]
    for words in ["in.fa:2: in 'p', character 3 is no letter", "over 12588 bases", "no bases"]:
        assert words in done.stderr
    refuse(2, "no letter of DNA", *EMBED, "--strict")
    refuse(2, "has no contacts", *EMBED, "--include", "contacts")


@on_gpus_in_the_full_tier
def test_greedy_continuations_match_transformers(backend):
    job, options = [*GENERATE, "--temperature", 0, "--length", 28], options_for(backend)
    right = {prompt: bases[:28] for prompt, bases in EXPECTED["continuations"].items()}
    assert succeed(*job, **options).stdout == f">generated_0\n{right.pop('')}\n"
    done = succeed(*job, "--prompts", "in.fa", "-n", 2, "--batch", 3, **options)
    assert done.stdout == "".join(f">{each}_{i}\n{right[each]}\n" for each in right for i in (0, 1))
    assert "primitives" not in done.stderr


def test_samples_follow_the_model_and_do_not_depend_on_the_batch():
    job = [*GENERATE, "--prompt", "GATCGAT", "--length", 6, "--temperature", 0.3, "--seed", 1]
    drawn = succeed(*job, "-n", 1000).stdout.split()[1::2]
    words = [int(each.translate(str.maketrans("ATCG", "0123")), 4) for each in drawn]
    probabilities = np.exp(
        logits([5, 8 + int("012301", 4)], "--model", FOLDER / "untied")[1, 8:] / 0.3
    )
    assert chi_square_passes(np.bincount(words, minlength=4096), probabilities)
    job = [*job, "--length", 30, "-n", 7, "--precision", "bf16"]
    assert succeed(*job, "--batch", 2, "--threads", 1).stdout == succeed(*job).stdout


def test_prompts_wait_for_a_slot_when_the_kv_cache_does_not_fit():
    """A cache of 16 slots for the longest prompt would take over 1 MB."""
    lengths = [6, 600, 30, 12, 1800, 6, 60, 900]
    Path("in.fa").write_text("".join(f">s{n}\n{'GATCCA' * (n // 6)}\n" for n in lengths))
    job = [*GENERATE, "--prompts", "in.fa", "--length", 18, "--seed", 1, "-n", 3, "--batch", 16]
    assert succeed(*job, "--memory-limit", "1200K").stdout == succeed(*job).stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--prompt", "in.fa"], "--prompts takes a file"),
        (["--prompt", "A", "--prompts", "in.fa"], "not both"),
        (["--length", 12595], "may have 12594 bases together"),
        (["-o", "out.fastq"], "rt writes FASTA here; end it in .fasta"),
        (["--prompts", "in.fa", "-o", "in.fa"], "would replace the input"),
    ],
)
def test_bad_requests_to_generate_are_refused(arguments, words):
    refuse(2, words, *GENERATE, *arguments)
