"""Tiled windows beside centred ones, at Carbon-500M's shape with a variant every 500 bases."""

import random

from timing import RANDOM_WEIGHTS, Part

SPACING = 500


def rate_of(part: Part, genome: str, sites: range, *options: object) -> float:
    """Variants a second. One in eight is an insertion."""
    fasta, vcf = part.folder / "genome.fa", part.folder / "in.vcf"
    fasta.write_text(f">1\n{genome}\n")
    with vcf.open("w") as file:
        for number, at in enumerate(sites, 1):
            alt = genome[at] + "AC" if number % 8 == 0 else "CA"[genome[at] == "C"]
            print(1, at + 1, ".", genome[at], alt, sep="\t", file=file)
    job = ["score", "--model", "random:carbon-500m", "--precision", "bf16", *options]
    report = part.bench(*job, "--vcf", vcf, "--fasta", fasta, ceilings=False)
    return float(report["records_per_second"])


def measure(part: Part) -> None:
    """The sites fill the second and third tiles. A centred window costs the same at any of them,
    so only the first eight get one."""
    size, stride = part.size((12288, 10242), (600, 504))
    genome = "".join(random.Random(0).choices("ACGT", k=2 * size + 2 * stride))
    sites = range(size + SPACING // 2, size + 2 * stride, SPACING)
    centred = rate_of(part, genome, sites[:8], "--window-size", size)
    tiled = rate_of(part, genome, sites, "--window-size", size, "--windows", "tiled")
    part.add("Centred windows, variants a second", centred)
    part.add("Tiled windows, variants a second", tiled)
    part.add("Tiled over centred", tiled / centred, at_least=part.size(5, None))
    job = "Score tiled variants, Carbon-500M"
    part.compare(job, "variants", RANDOM_WEIGHTS, tiled, {"rt untiled": centred})
