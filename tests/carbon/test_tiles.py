"""--windows tiled, against transformers and geno-lewm on whole windows."""

import json
import random
from pathlib import Path

import h5py
import numpy as np
import pytest

import genolewm
from backends import on_gpus_in_the_full_tier, options_for
from estimates import figures
from harness import BOUNDS, output_of, refuse, relative_error, rows_of, succeed
from jobs import EAGER, content, interrupt, provenance, saved_records
from reports import report_of
from variants import FOLDER, GENOME, JOB, write_vcf

EXPECTED = json.loads((FOLDER / "tiled.json").read_text())
CONTIGS = EXPECTED["genome"]
TILED = ["--windows", "tiled"]
SMALL = [*TILED, "--window-size", 96, "--overlap", 24]
CASES = {
    "small": [*SMALL, "--radius", 3],
    "no_radius": [*TILED, "--window-size", 100, "--overlap", 5, "--radius", 0],
    "usual": TILED,
}
METHODS = {
    "displacement": [],
    "as_released": ["--state", "as_released"],
    "likelihood": ["--method", "likelihood"],
}
TSV = [*JOB, "--layer", 2, "--format", "tsv", "--left-align=false"]
SCORE = [*TSV, *CASES["small"]]
EMBED = ["embed", "ref.fa", "--model", FOLDER / "tied", "--layers", 2, *SMALL]
VARIANTS = [each["variant"] for each in EXPECTED["small"]]


def write_fasta(contigs):
    Path("ref.fa").write_text("".join(f">{name}\n{bases}\n" for name, bases in contigs.items()))
    output_of("samtools", "faidx", "ref.fa")


def every_snv(name, positions):
    sites = [(at, CONTIGS[name][at - 1]) for at in positions]
    return [
        f"{name}:{at}:{ref}:{alt}" for at, ref in sites for alt in "ACGT" if ref not in f"N{alt}"
    ]


@pytest.fixture(autouse=True)
def _inputs(_in_an_empty_folder):
    write_fasta(CONTIGS)
    write_vcf(VARIANTS)


def worst_error(found, expected):
    """Against each score or the median one, whichever is larger."""
    expected = np.array(expected)
    scale = np.maximum(abs(expected), np.median(abs(expected)))
    return max(abs(np.array(found, float) - expected) / scale)


def error_of(case, method, **options):
    write_vcf(each["variant"] for each in EXPECTED[case])
    done = succeed(*TSV, *CASES[case], *METHODS[method], **options)
    assert "primitives" not in done.stderr
    found = [row["rt_score"] for row in rows_of(done.stdout)]
    return worst_error(found, [each[method] for each in EXPECTED[case]])


@on_gpus_in_the_full_tier
@pytest.mark.parametrize("method", METHODS)
def test_scores_are_those_of_whole_windows(method, backend):
    assert error_of("small", method, **options_for(backend)) < BOUNDS["f32"]


@pytest.mark.parametrize("method", ["displacement", "likelihood"])
@pytest.mark.parametrize("case", ["no_radius", "usual"])
def test_scores_match_with_no_radius_or_overlap_and_with_the_defaults(case, method):
    write_fasta(CONTIGS | {"long": 5 * GENOME["chr1"]})
    assert error_of(case, method) < BOUNDS["f32"]


@on_gpus_in_the_full_tier
def test_the_surprise_is_geno_lewm_s_and_says_that_it_is_tiled(backend):
    expected = [each for each in EXPECTED["small"] if "surprise" in each]
    write_vcf(each["variant"] for each in expected)
    job = ["score", *genolewm.MODEL, *JOB[3:], *SMALL]
    lines = genolewm.json_lines(*job, **options_for(backend))
    found = [each["sigma_raw"] for each in lines]
    assert worst_error(found, [each["surprise"] for each in expected]) < BOUNDS["f32"]
    assert {each["rt_method"] for each in lines} == {"tiled-surprise"}


@pytest.mark.parametrize("precision", ["f32", "bf16"])
@pytest.mark.parametrize("method", ["displacement", "likelihood"])
def test_a_score_s_bytes_do_not_depend_on_neighbours_order_batch_or_cache(method, precision):
    def lines(variants, *arguments):
        write_vcf(variants)
        job = [*SCORE, "--method", method, "--precision", precision]
        return set(succeed(*job, *arguments).stdout.splitlines())

    crowd = sorted(VARIANTS + every_snv("a", range(80, 180)), key=lambda v: int(v.split(":")[1]))
    together = lines(crowd, "--threads", 3)
    assert lines(VARIANTS, "--batch", 1, "--threads", 1) < together
    assert lines(VARIANTS[::2], "--cache", "cache") < together
    assert lines(random.Random(0).sample(crowd, len(crowd)), "--cache", "cache") == together


@pytest.mark.parametrize("method", ["displacement", "likelihood"])
def test_a_window_s_variants_share_one_pass_whatever_their_kind(method):
    def flops(count):
        bases = GENOME["chr1"]
        alts = {at: bases[at] + "AC" * (at % 3 > 0) for at in range(4700, 4700 - count, -1)}
        write_vcf(f"1:{at + 1}:{bases[at]}:{alt}G" for at, alt in alts.items())
        return report_of(*TSV, *TILED, "--radius", 1, "--method", method)["flops"]

    write_fasta({"1": GENOME["chr1"]})
    assert flops(20) < 2 * flops(1)


def test_the_output_names_the_tiles_and_flags_the_contig_s_ends():
    header = succeed(*SCORE, "--format", "vcf", "--method", "likelihood").stdout
    assert "method=tiled-likelihood window_size=96 windows=tiled overlap=24 radius=3" in header
    write_vcf(every_snv("a", [24, 25, 378, 379])[::3])
    rows = rows_of(succeed(*SCORE).stdout)
    assert {row["rt_method"] for row in rows} == {"tiled-displacement"}
    assert [row["rt_flags"] for row in rows] == ["clamped", ".", ".", "clamped"]


def test_tiled_and_centred_work_is_never_joined():
    centred = [*TSV, "--window-size", 96]
    succeed(*centred, "--shard", "0/2", "-o", "0.tsv")
    succeed(*centred, "--shard", "1/2", "-o", "1.tsv", "--windows", "centred")
    succeed("merge", "0.tsv", "1.tsv", "-o", "centred.tsv")
    succeed(*centred, "--shard", "1/2", "-o", "tiled.tsv", *TILED)
    assert provenance("tiled.tsv")["job"]["settings"]["overlap"] == 12
    refuse(2, "its windows is tiled", "merge", "0.tsv", "tiled.tsv", "-o", "mixed.tsv")
    refuse(2, "windows", *centred, "--shard", "1/2", "-o", "tiled.tsv", "--resume")
    succeed(*centred, "--cache", "cache")
    assert succeed(*SCORE, "--cache", "cache").stdout == succeed(*SCORE).stdout


@pytest.mark.parametrize("job", [SCORE, EMBED], ids=["score", "embed"])
def test_a_killed_job_resumes_to_the_same_bytes(job):
    job = [*job, "--batch", 1, *EAGER]
    succeed(*job, "-o", "whole.tsv")
    interrupt([*job, "-o", "out.tsv"], 4)
    assert saved_records("out.tsv.rt-spool.state") > 0
    succeed(*job, "-o", "out.tsv", "--resume")
    assert content("out.tsv") == content("whole.tsv")


@on_gpus_in_the_full_tier
def test_a_reference_s_rows_are_those_of_whole_windows(backend):
    job = [*EMBED, "--precision", "f32"]
    succeed(*job, "--include", "mean,per_tok", "-o", "out.h5", **options_for(backend))
    with h5py.File("out.h5") as file:
        assert set(file) == set(EXPECTED["rows"])
        for name, rows in EXPECTED["rows"].items():
            assert relative_error(file[f"{name}/per_tok"][:], np.array(rows)) < BOUNDS["f32"]
            assert relative_error(file[f"{name}/mean"][:], np.mean(rows, 0)) < BOUNDS["f32"]


def test_windows_come_in_the_file_s_order_and_their_means_may_be_normalised():
    done = succeed(*EMBED, "--precision", "f32", "--state", "l2_normalized_v2")
    table = np.array([line.split("\t") for line in done.stdout.splitlines()])
    assert list(table[:, 0]) == list(EXPECTED["rows"])
    means = np.array([np.mean(rows, 0) for rows in EXPECTED["rows"].values()])
    units = means / np.linalg.norm(means, axis=1, keepdims=True)
    assert relative_error(table[:, 1:].astype(float), units) < BOUNDS["f32"]


@pytest.mark.parametrize("model", [["--model", FOLDER / "tied", "--layer", 2], genolewm.MODEL])
def test_after_embed_has_filled_the_cache_no_snv_needs_a_pass(model):
    for shard in "0/2", "1/2":
        succeed(
            *EMBED, "--radius", 3, "--cache", "cache", "--shard", shard, "-o", f"{shard[0]}.npy"
        )
    write_vcf(every_snv("a", range(1, 402)) + every_snv("short", range(1, 41)))
    radius = ["--radius", 3] if model != genolewm.MODEL else []
    job = ["score", *model, *JOB[3:], *SMALL, *radius, "--format", "tsv"]
    done = succeed(*job, "--cache", "cache")
    hits, _, wanted = done.stderr.split("the variant cache had ")[1].split()[:3]
    assert (hits, done.stdout) == (wanted, succeed(*job).stdout)


def test_an_h100_s_budgets_are_within_reach_with_a_variant_every_500_bases():
    """A fiftieth of 100,000 variants. A human reference has 303,000 windows."""
    bases = "".join(random.Random(0).choices("ACGT", k=1_000_000))
    write_fasta({"1": bases})
    write_vcf(f"1:{at + 1}:{bases[at]}:{'AC'[bases[at] == 'A']}" for at in range(0, 10**6, 500))
    h100 = {"bandwidth_gb_s": 3350, "bf16_tflops": 989.4, "f32_tflops": 66.9}
    table = {"on": "h100", "h100": h100 | {"multiprocessors": 132}}
    job = ["--model", "random:carbon-500m", *TILED, "--precision", "bf16"]
    scoring = figures("score", *JOB[3:], *job, **table)
    encoding = figures("embed", "ref.fa", *job, **table)
    assert scoring["records_per_second"] > 5000
    assert scoring["seconds"] + 49 * scoring["run_seconds"] < 60
    assert 303_000 / encoding["records_per_second"] < 30 * 60
    assert max(scoring["peak_memory_bytes"], encoding["peak_memory_bytes"]) + 0.6e9 < 5e9


@pytest.mark.parametrize(
    ("job", "words"),
    [
        ([*TSV, "--overlap", 6], "goes with --windows tiled"),
        ([*SCORE, "--overlap", 96], "less than a window's 96 bases"),
        ([*TSV, *TILED, "--radius", 100], "12888 bases, but this model takes at most 12588"),
        ([*JOB[:3], *TILED, "--variant", "1:1:A:C", "--window", "A" * 60], "tiles need --fasta"),
        ([*EMBED[:4], "--cache", "cache"], "goes with --windows tiled"),
        ([*EMBED, "--locus", 5], "cannot go with --windows"),
        ([*EMBED, "--include", "bos"], "have mean and per_tok"),
        (["embed", *EMBED[2:]], "name a FASTA file"),
        ([*EMBED, "--cache", "cache", "--layers", "1,2"], "one of --layers"),
        ([*EMBED, "--cache", "cache", "--cache-size", "400K"], "raise --cache-size"),
    ],
)
def test_what_does_not_go_with_tiles_is_refused(job, words):
    refuse(2, words, *job)


def test_a_reference_of_proteins_is_refused():
    write_fasta({"p": "MKLV"})
    refuse(2, "p:3 is no letter of DNA", *EMBED)
