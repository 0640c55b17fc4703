"""The tiny Carbon models, and running rt score on variants."""

import json
import shutil
from pathlib import Path

from harness import DATA, logits, relative_error, rows_of, succeed

FOLDER = DATA / "carbon-tiny"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
GENOME = dict(
    zip(*[iter((FOLDER / "genome.fasta").read_text().replace(">", "").split())] * 2, strict=True)
)
COLUMNS = "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO"
JOB = ["score", "--model", FOLDER / "tied", "--fasta", "ref.fa", "--vcf", "in.vcf"]


def record(variant, *more):
    chrom, position, ref, alt = variant.split(":", 3)
    return "\t".join([chrom, position, ".", ref, alt, ".", ".", *(more or ".")])


def write_vcf(variants, meta=""):
    lines = "".join(f"{record(each)}\n" for each in variants)
    Path("in.vcf").write_text(f"##fileformat=VCFv4.2\n{meta}{COLUMNS}\n{lines}")


def golden_error(method, *arguments, chosen=slice(None), **options):
    """The worst among the variants, against its score or the median one, whichever is larger."""
    variants = EXPECTED["variants"][chosen]
    shutil.copy(FOLDER / "genome.fasta", "ref.fa")
    write_vcf(each["variant"] for each in variants)
    job = [*JOB, "--window-size", 4096, "--layer", 2, "--format", "tsv", "--method", method]
    done = succeed(*job, "--left-align=false", *arguments, **options)
    assert "primitives" not in done.stderr
    pairs = zip(rows_of(done.stdout), variants, strict=True)
    usual = sorted(abs(each[method]) for each in EXPECTED["variants"])[
        len(EXPECTED["variants"]) // 2
    ]
    return max(
        abs(float(row["rt_score"]) - each[method]) / max(abs(each[method]), usual)
        for row, each in pairs
    )


def logits_error(name, *arguments, **options):
    found = logits(EXPECTED["tokens"], "--model", FOLDER / name, *arguments, **options)
    return relative_error(found[:, ::100], EXPECTED["every_100th_logit"][name])
