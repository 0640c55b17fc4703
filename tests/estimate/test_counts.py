"""An estimate's counts against closed forms, and its memory against what real runs allocate."""

import random
from pathlib import Path

import pytest

import jobs
import training
from estimates import estimate, figures, write_table
from harness import TINY, command, output_of, refuse, run, succeed, usually
from proteins import ESM2, random_protein, write
from reports import report_of

pytestmark = pytest.mark.tier(sanitized="full")

PROMPT = 4  # tokens: a length, a GC share, a fetal fraction and the start
READS = ["--length", 50, "--gc", 0.4, "--ff", 0.1]
large = pytest.mark.tier(sanitized="never", reason="slow, and the smaller jobs run the same code")


def decoder_counts(reads, width, inner, layers, length=50):
    """FLOPs and cache bytes in bf16. A read's last base is never fed back."""
    steps = PROMPT + length - 1
    weights = width * (layers * (4 * width + 3 * inner) + 64)
    keys = layers * width * steps * (steps + 1) / 2
    return reads * (2 * weights * steps + 4 * keys), reads * 2 * 2 * keys


@pytest.mark.parametrize("count", [8, 16_000_000])
def test_generation_at_the_published_size_has_the_closed_form(count):
    job = ["generate", "--model", "random:cfdna", "-n", count, *READS, "--batch", 8]
    result = estimate(*job, card={})
    flops, cache_bytes = decoder_counts(count, 768, 3072, 14)
    assert (result["records"], result["unit"]) == (count, "reads")
    for device in result["devices"].values():
        found = device["estimated"]
        assert found["flops"] == pytest.approx(flops, rel=1e-3)
        assert found["cache_bytes"] == pytest.approx(cache_bytes, rel=1e-6)
        assert found["weight_bytes"] == pytest.approx(count / 8 * 53 * 2 * 132.17e6, rel=2e-3)


def encoder_flops(lengths, width, inner, layers):
    return sum(
        layers * (length + 2) * (2 * width * (4 * width + 2 * inner) + 4 * width * (length + 2))
        for length in lengths
    )


def write_lengths(lengths):
    return write({f"p{i}": random_protein(length, i) for i, length in enumerate(lengths)})


def test_embedding_has_the_closed_form():
    lengths = [254, 510, 126, 126]  # which fill 1,024 rows
    found = figures("embed", "--model", "random:esm2-35m", write_lengths(lengths))
    assert found["flops"] == pytest.approx(encoder_flops(lengths, 480, 1920, 12), rel=1e-4)


def test_a_sample_stands_for_the_whole_input_and_its_last_protein_sets_the_memory():
    """The proteins get longer, so that scaling by their number would be far out."""
    noise = random.Random(1)
    lengths = [*sorted(noise.randint(20, 200) for _ in range(3000)), 9000]
    job = ["embed", "--model", "random:esm2-150m", "--batch", 512]
    result = estimate(*job, write_lengths(lengths))
    found = result["devices"]["cpu"]["estimated"]
    assert result["records"] == len(lengths)
    padding = 32 / 512  # the most rows that the processor adds to a batch
    assert 1 <= found["flops"] / encoder_flops(lengths, 640, 2560, 30) < 1 + padding
    alone = figures(*job, write_lengths(lengths[-1:]))
    assert found["peak_device_bytes"] == alone["peak_device_bytes"]


def train(steps, validation=0):
    reads = training.write_reads([jobs.random_dna(20, seed) for seed in range(8)])
    sizes = ["--width", 24, "--layers", 2, "--heads", 2, "--inner", 40]
    words = ["--data", reads, "--steps", steps, "--batch", 4, "--validation", validation]
    return ["train", "--model", "random:cfdna", *sizes, *words]


def test_a_task_without_the_driver_is_scaled_up_by_its_progress():
    few, many = estimate(*train(4)), estimate(*train(10**9))
    assert (many["records"], many["unit"], many["devices"]["cpu"]["batch"]) == (10**9, "steps", 4)
    flops = [each["devices"]["cpu"]["estimated"]["flops"] for each in (few, many)]
    assert flops[1] == pytest.approx(flops[0] / 4 * 10**9, rel=0.02)


def test_each_validation_is_counted():
    def flops(every):
        return figures(*train(12, 0.5), "--check-every", every)["flops"]

    once, twice, each_step = flops(12), flops(6), flops(1)
    assert twice > once
    assert each_step - once == pytest.approx(11 * (twice - once))


@large
def test_variants_that_share_a_window_do_not_stand_for_those_that_do_not():
    genome = jobs.random_dna(200_000, 1)
    Path("ref.fa").write_text(f">1\n{genome}\n")

    def flops(sites):
        rows = (f"1\t{at + 1}\t.\t{genome[at]}\t{'CA'[genome[at] == 'C']}\n" for at in sites)
        Path("in.vcf").write_text("".join(rows))
        job = ["score", "--model", "random:carbon-500m", "--vcf", "in.vcf", "--fasta", "ref.fa"]
        return figures(*job)["flops"]

    shared, apart = range(6000), range(10_000, 190_000, 30)
    assert flops([*shared, *apart]) == pytest.approx(flops(shared) + flops(apart), rel=0.25)


@large
def test_each_record_takes_the_host_some_time():
    def seconds(count):
        Path("scan.csv").write_text("mutant\n" + "K2A\n" * count)
        job = ["score", "--model", ESM2, "--sequence", write({"a": "MKT"}), "--mutants", "scan.csv"]
        return figures(*job)["host_seconds"]

    assert seconds(20_001) - seconds(1) == pytest.approx(20_000 * 5e-6, rel=0.1)


JOBS = {
    "generate": jobs.reads,
    "speculate": lambda: [*jobs.reads(), "--speculate", 3, "--precision", "int8"],
    "score reads": jobs.read_scores,
    "embed": lambda: [*jobs.proteins(), "--include", "mean,contacts", "-o", "out.h5"],
    "mutants": lambda: [*jobs.mutant_table(), "--heatmap", "out.svg"],
    "embed dna": jobs.dna,
    "continue": jobs.prompts,
    "variants": lambda: [*jobs.calls(), "--cache", "cache"],
    "surprise": jobs.surprises,
    "formulas": jobs.formulas,
    "materials": lambda: jobs.materials("score"),
    "fold": lambda: [*jobs.rnas(), "-o", "out/"],
    "train": lambda: [*train(3), "-o", "out"],
}


@pytest.mark.parametrize("name", usually(["generate", "embed", "variants", "train"], JOBS))
def test_it_writes_nothing_and_counts_the_memory_that_a_run_allocates(name):
    job = JOBS[name]()
    before = {*Path().iterdir()}
    device = estimate(*job, card={})["devices"]["cpu"]
    assert {path.name for path in {*Path().iterdir()} - before} <= {"devices.ini", "ref.fa.fai"}
    outputs = [i for i, word in enumerate(job) if word in ("-o", "--cache")]
    job = [word for i, word in enumerate(job) if i not in outputs and i - 1 not in outputs]
    speculation = ["--speculate", "auto"] if name == "generate" else []
    report = report_of(*job, *speculation, "--threads", 1)
    assert device["estimated"]["peak_device_bytes"] == report["measurements"]["peak_device_bytes"]


def peak_of(*arguments):
    output_of("/usr/bin/time", "-f%M", "-opeak", *command(*arguments, "--threads", 1, "--quiet"))
    return 1024 * int(Path("peak").read_text())


@pytest.mark.tier(sanitized="never", reason="the sanitizer has memory of its own")
@pytest.mark.parametrize("task", ["generate", "embed"])
def test_the_peak_of_memory_is_within_a_tenth_of_the_processs(task):
    job = {
        "generate": ["--model", TINY, "-n", 3000, "--batch", 3000, "--length", 3, "-o", "out.fq"],
        "embed": ["--model", "random:esm2-8m", write_lengths([60, 90]), "-o", "out.h5"],
    }[task]
    assert figures(task, *job)["peak_memory_bytes"] == pytest.approx(peak_of(task, *job), rel=0.1)


@pytest.mark.tier(sanitized="never", reason="the sanitizer has memory of its own")
def test_no_weights_are_allocated():
    job = ["embed", "--model", "random:esm2-15b", write_lengths([500]), *write_table(card={})]
    assert peak_of("estimate", *job) < 60e6


def test_faults_of_the_input_are_told_once_and_a_pipe_is_refused():
    job = [*jobs.proteins(), *write_table(a={}, b={"multiprocessors": 40})]
    assert succeed("estimate", *job).stderr.count("'empty' has no residues") == 1
    assert run("estimate", *job, "--strict").returncode == 2
    assert "whole job" in succeed("estimate", *job, "--shard", "0/2").stderr
    piped = ["estimate", "embed", "--model", ESM2, *write_table()]
    refuse(2, "give a regular file", *piped, input=">a\nMKT\n")
