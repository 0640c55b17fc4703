"""int8 and int4 in whole models, and the cache's own precision."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import proteins
import variants
from harness import (
    BUILD,
    GOLDENS,
    LEVELS,
    SANITIZED,
    TINY,
    at_level,
    conform,
    golden_error,
    logits,
    refuse,
    relative_error,
    succeed,
)
from models import tiny_tensors, write_model
from reports import report_of

pytestmark = pytest.mark.tier(sanitized="full")

QUANTISED = ["int8", "int4"]
PARTIAL = ["--plugin-path", BUILD / "tests/partial"]
TOKENS = GOLDENS[0]["tokens"][:20]


def outputs_of(job, batches):
    ways = [(batch, 1 + index % 3) for index, batch in enumerate(batches)]
    return {succeed(*job, "--batch", batch, "--threads", count).stdout for batch, count in ways}


@pytest.mark.parametrize("precision", QUANTISED)
@pytest.mark.parametrize("level", LEVELS)
def test_reads_are_the_same_at_any_batch_and_thread_count(level, precision):
    is_slow = SANITIZED or level == "avx512_emulated"
    job = ["generate", "--model", TINY, "--seed", 7, "--precision", precision, *at_level(level)]
    job += ["-n", 131, "--length", "normal:2,1" if is_slow else "normal:40,15"]
    (output,) = outputs_of(job, (1, 7, 128, 128, 2))
    assert len(set(output.splitlines()[1::4])) > 5


@pytest.mark.parametrize("precision", QUANTISED)
@pytest.mark.parametrize("model", [proteins.ESM2, proteins.ESMC, proteins.T5], ids=lambda m: m.name)
def test_embeddings_are_the_same_with_any_batch_mates(model, precision):
    records = {f"p{length}": proteins.random_protein(length) for length in (1, 40, 2, 77, 5)}
    job = ["embed", "--model", model, "--precision", precision, "--include", "per_tok"]
    (output,) = outputs_of([*job, proteins.write(records)], (1, 50, 1000))
    alone = succeed(*job, proteins.write({"p77": records["p77"]})).stdout
    assert len(alone.splitlines()) == 77
    assert alone in output


@pytest.mark.parametrize("precision", QUANTISED)
def test_variant_scores_are_the_same_at_any_batch(precision):
    shutil.copy(variants.FOLDER / "genome.fasta", "ref.fa")
    variants.write_vcf(each["variant"] for each in variants.EXPECTED["variants"])
    job = [*variants.JOB, "--window-size", 240, "--format", "tsv", "--precision", precision]
    (output,) = outputs_of(job, (1, 100, 5000))
    assert len({row["rt_score"] for row in variants.rows_of(output)}) > 5


@pytest.mark.parametrize("precision", QUANTISED)
def test_carbon_s_sequences_are_the_same_at_any_batch_and_heed_the_cache_s_precision(precision):
    job = ["generate", "--model", variants.FOLDER / "untied", "--precision", precision]
    job += ["--prompt", "GATCGAT", "--length", 120, "-n", 40, "--seed", 1]
    (output,) = outputs_of(job, (1, 7, 40))
    assert succeed(*job, "--cache-precision", "int8").stdout == output
    assert succeed(*job, "--cache-precision", "f32").stdout != output


@pytest.mark.parametrize("level", LEVELS)
def test_the_goldens_hold_as_far_as_the_bits_allow(level):
    errors = [golden_error(GOLDENS[0], "--precision", p, *at_level(level)) for p in QUANTISED]
    assert errors[0] < 0.05
    assert 2 * errors[0] < errors[1] < 0.4


@pytest.mark.parametrize("precision", QUANTISED)
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_weight_that_is_not_finite_is_not_rounded_away(precision, value):
    tensors = tiny_tensors()
    tensors["blocks.0.attn.v_proj.weight"][3, 5] = value
    refuse(1, "not finite", "logits", "--model", write_model(tensors), "--precision", precision)


@pytest.mark.parametrize("level", ["avx2", "avxvnni", "avx512"])
def test_one_large_channel_of_the_keys_leaves_bits_for_the_others(level):
    def enlarge(tensors):
        (name,) = (name for name in tensors if name.endswith("layer.0.attention.self.key.bias"))
        tensors[name] = tensors[name].copy()
        tensors[name][3] = 100
        return tensors

    job = ["embed", "--model", proteins.changed_model(enlarge), "--include", "per_tok"]
    job += [proteins.write({"a": proteins.random_protein(130)}), *at_level(level), "-o", "x.npy"]
    succeed(*job, "--precision", "f32")
    exact = np.load("x.npy")
    succeed(*job, "--precision", "int8")
    assert relative_error(np.load("x.npy"), exact) < 0.05


def test_the_cache_follows_the_weights_unless_it_is_set():
    def result(*arguments):
        return logits(TOKENS, "--model", TINY, *arguments).tobytes()

    for weights, cache in {"f32": "f32", "bf16": "bf16", "int8": "int8", "int4": "int8"}.items():
        by_cache = {
            each: result("--precision", weights, "--cache-precision", each)
            for each in ("f32", "bf16", "int8")
        }
        assert len(set(by_cache.values())) == 3
        assert result("--precision", weights) == by_cache[cache]
    Path("a.ini").write_text("[runtime]\nprecision = int4\ncache_precision = bf16\n")
    assert result("--conf", "a.ini") == by_cache["bf16"]


def test_bench_counts_each_precision_s_own_bytes():
    def counts(*arguments):
        found = report_of("generate", "--model", TINY, "--length", 3, *arguments)
        return np.array([found["weight_bytes"], found["cache_bytes"]])

    narrow = counts("--precision", "int4", "--cache-precision", "bf16")
    assert (counts("--precision", "int8") / narrow).tolist() == [2, 0.5]


def test_a_backend_may_have_int8_weights_and_no_int8_cache():
    job = ["logits", "--model", TINY, "--precision", "int8", *PARTIAL]
    done = succeed(*job, backend="weights")
    assert "backend weights has no int8 KV cache; using bf16" in done.stderr
    assert done.stdout == succeed(*job, "--cache-precision", "bf16").stdout
    words = "--cache-precision: backend weights has no int8 KV cache; it has f32, bf16"
    refuse(2, words, *job, "--cache-precision", "int8", backend="weights")
    assert conform("weights", "--ops", "cached_attention,model", *PARTIAL) == []


def test_a_backend_may_have_an_int8_cache_and_no_int8_weights():
    job = ["logits", "--model", TINY, "--cache-precision", "int8", *PARTIAL]
    assert succeed(*job, backend="cache").stdout == succeed(*job).stdout
    for precision in QUANTISED:
        words = f"--precision: backend cache has no {precision}; it has f32, bf16"
        refuse(2, words, *job, "--precision", precision, backend="cache")
    assert conform("cache", "--ops", "cached_attention,model", *PARTIAL) == []


def test_an_op_that_runs_as_primitives_is_held_in_bf16():
    job = ["logits", "--model", TINY, "--expand", "linear,cached_attention", "--precision"]
    assert succeed(*job, "int8").stdout == succeed(*job, "bf16").stdout
