"""rt bench quality, against the same figures worked out here from two plain runs."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import proteins
import variants
from harness import GOLDENS, TINY, logits, refuse, succeed

pytestmark = pytest.mark.tier("quick")


def quality(*arguments):
    return json.loads(succeed("bench", "quality", *arguments, "--json").stdout)


def in_both(precision, *job):
    return [succeed(*job, "--precision", each).stdout for each in ("f32", precision)]


def log_probabilities(rows):
    return rows - np.logaddexp.reduce(rows, axis=1, keepdims=True)


def ranks(scores):
    return [np.sum(scores < each) + np.sum(scores == each) / 2 for each in scores]


def test_logits_give_kl_divergence_and_top_tokens_over_a_file_of_inputs():
    inputs = [case["tokens"][:60] for case in GOLDENS[:2]]
    lines = [" ".join(map(str, inputs[0])), "", "# a comment", ",".join(map(str, inputs[1]))]
    Path("tokens.txt").write_text("\r\n".join(lines))
    found = quality("logits", "--model", TINY, "--token-file", "tokens.txt", "--precision", "int4")
    right, rough = (
        log_probabilities(
            np.vstack([logits(each, "--model", TINY, "--precision", p) for each in inputs])
        )
        for p in ("f32", "int4")
    )
    divergences = (np.exp(right) * (right - rough)).sum(axis=1)
    assert (found["compared"], found["cache_precision"]) == (len(right), "int8")
    assert found["mean_kl"] == pytest.approx(divergences.mean(), rel=1e-4)
    assert found["largest_kl"] == pytest.approx(divergences.max(), rel=1e-4)
    assert found["top_1_agreement"] == pytest.approx(np.mean(right.argmax(1) == rough.argmax(1)))
    assert found["top_1_agreement"] < 1


def test_it_takes_int8_unless_told_and_the_reference_has_an_f32_cache():
    job = ["logits", "--model", TINY]
    assert "int8, with any KV cache in int8" in succeed("bench", "quality", *job).stdout
    assert quality(*job, "--precision", "f32")["mean_kl"] == 0
    assert quality(*job, "--precision", "f32", "--cache-precision", "int8")["mean_kl"] > 0


@pytest.mark.parametrize(("kind", "labels"), [("mean", 1), ("per_tok", 2)])
def test_embeddings_give_cosines_whatever_the_ids_and_write_no_file(kind, labels):
    records = {str(1000 * length): proteins.random_protein(length) for length in (9, 30, 14)}
    job = ["embed", "--model", proteins.ESM2, proteins.write(records), "--include", kind]
    right, rough = (proteins.numbers_of(t, labels).astype(float) for t in in_both("int4", *job))
    cosines = (right * rough).sum(1) / np.sqrt((right**2).sum(1) * (rough**2).sum(1))
    found = quality(*job, "--precision", "int4", "-o", "out.h5")
    assert found["compared"] == len(cosines)
    assert 1 - found["mean_cosine"] == pytest.approx(1 - cosines.mean(), rel=1e-4)
    assert 1 - found["least_cosine"] == pytest.approx(1 - cosines.min(), rel=1e-4)
    assert not Path("out.h5").exists()


def check_scores(found, right, rough):
    right, rough = np.array(right, float), np.array(rough, float)
    assert found["compared"] == len(right)
    assert found["spearman"] == pytest.approx(np.corrcoef(ranks(right), ranks(rough))[0, 1])
    assert found["largest_change"] == pytest.approx(np.abs(right - rough).max(), rel=1e-4)


def test_mutants_give_a_rank_correlation_with_ties_and_without_skipped_rows():
    mutants = [f"{old}{at + 1}{new}" for at, old in enumerate("MKTAYI") for new in "CDEFGH"]
    rows = "".join(f"{each};1\n" for each in [*mutants, *mutants[:5], "W1A"])
    Path("scan.csv").write_text(f"Scan;2024\nmutant;fitness\n{rows}")
    job = ["score", "--model", proteins.ESM2, "--sequence", "MKTAYI", "--mutants", "scan.csv"]
    right, rough = (
        [line.split(";")[-1] for line in text.splitlines()[-42:-1]]
        for text in in_both("int4", *job)
    )
    found = quality(*job, "--precision", "int4")
    check_scores(found, right, rough)
    assert found["spearman"] < 1


def test_variants_give_a_rank_correlation_though_their_usual_output_is_vcf():
    shutil.copy(variants.FOLDER / "genome.fasta", "ref.fa")
    variants.write_vcf(each["variant"] for each in variants.EXPECTED["variants"])
    job = [*variants.JOB, "--window-size", 120]
    right, rough = (
        [row["rt_score"] for row in variants.rows_of(text)]
        for text in in_both("int8", *job, "--format", "tsv")
    )
    check_scores(quality(*job), right, rough)


def test_a_number_in_a_quoted_cell_is_no_score_and_no_heat_map_is_written():
    Path("t.csv").write_text('mutant,x\nM1A,"a\n5"\nQ2A,"b"",7\nc"\nI3W,5"\n')
    job = ["score", "--model", proteins.ESM2, "--sequence", "MQIF"]
    found = quality(*job, "--mutants", "t.csv")
    assert (found["compared"], found["backend"]) == (3, "cpu")
    refuse(2, "takes no --heatmap", "bench", "quality", *job, "--heatmap", "h.svg")
    refuse(2, "takes no tokens", "bench", "quality", *job, "--token-file", "t.csv")


def test_what_it_cannot_compare_is_refused():
    refuse(2, "needs logits, embed or score", "bench", "quality")
    refuse(2, "needs logits, embed or score", "bench", "quality", "generate")
    job = ["bench", "quality", "logits", "--model", TINY, "--token-file", "tokens.txt"]
    refuse(2, "tokens.txt", *job)
    Path("tokens.txt").write_text("\n")
    refuse(2, "no results to compare", *job)
    Path("tokens.txt").write_text("4,1\n4,x\n")
    refuse(2, "tokens.txt:2", *job)
    job = ["bench", "quality", "embed", "--model", proteins.ESM2, "-"]
    refuse(2, "cannot take a pipe", *job, input=">a\nMKT\n")
