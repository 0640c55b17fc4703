"""rt generate --fasta beside wgsim and ART, and on a reference of a human's size."""

import random
import subprocess
from pathlib import Path

from timing import Part, Process, whole_process

# hg19's chromosomes, in Mb
HUMAN = [249, 243, 198, 191, 181, 171, 159, 146, 141, 135, 135, 134]
HUMAN += [115, 107, 102, 90, 81, 78, 59, 63, 48, 51, 155, 59]
# 41% GC
LETTERS = (b"A" * 76 + b"C" * 52 + b"G" * 53 + b"T" * 75).ljust(256)


def write_reference(path: Path, lengths: list[int]) -> None:
    """Random bases in lines of 60, with a gap at each contig's start."""
    noise = random.Random(1)
    with path.open("wb") as file:
        for name, length in zip([*range(1, 23), "X", "Y"], lengths, strict=False):
            file.write(f">chr{name}\n{'N' * 60}\n".encode())
            for done in range(0, length, 600_000):
                lines = min(length - done, 600_000) // 60
                text = bytearray(noise.randbytes(61 * lines).translate(LETTERS))
                text[60::61] = b"\n" * lines
                file.write(text)


def timed(part: Part, *words: object) -> Process:
    """Its messages are dropped, and so is what it wrote."""
    spent = whole_process("sh", "-c", 'exec "$@" >/dev/null 2>&1', "-", *words, folder=part.folder)
    for path in part.folder.glob("out*"):
        path.unlink()
    return spent


def measure_rates(part: Part) -> None:
    count = part.size(2_000_000, 4000)
    art = ["art_illumina", "-ss", "NS50", "-i", "small.fa", "-p", "-l", 75, "-m", 166, "-s", 20]
    art += ["-na", "-rs", 1]
    if not (part.folder / "scores1.fq").exists():
        timed(part, *art, "-c", 50_000, "-o", "scores")
    own = part.rt("generate", "--fasta", "small.fa", "--paired", 75, "--seed", 1, "-n", count)
    own += ["-o", "out.fq"]
    scores = ["--quality-profile", "scores1.fq", "--quality-profile2", "scores2.fq"]
    wgsim = ["wgsim", "-N", count, "-1", 75, "-2", 75, "-d", 166, "-s", 20, "-S", 1]
    art += ["-c", count // 2, "-o", "out"]
    wgsim += ["small.fa", "out1.fq", "out2.fq"]
    jobs = {
        "Simulate pairs with qualities": ([*own, *scores], "ART", art, 4),
        "Simulate plain pairs": (own, "wgsim", wgsim, 1),
    }
    for row, (job, name, peer, target) in jobs.items():
        rate, other = (count / timed(part, *words).core_seconds for words in (job, peer))
        part.add(row, rate, "rt, pairs a processor-second")
        part.add(row, other, "The peer")
        part.add(row, rate / other, "Ratio", at_least=target)
        part.compare(row, "pairs", "Processor time", rate, {name: other})


def measure(part: Part) -> None:
    if not (part.folder / "small.fa").exists():
        write_reference(part.folder / "small.fa", [part.size(30_000_000, 60_000)] * 2)
    measure_rates(part)


def measure_human(part: Part) -> None:
    if not (part.folder / "human.fa").exists():
        write_reference(part.folder / "human.fa", [each * part.size(10**6, 600) for each in HUMAN])
        subprocess.run(["bgzip", "-k", "-l", "1", "human.fa"], cwd=part.folder, check=True)
    count = part.size("10M", "4k")
    pairs = f"-n {count} --paired 75 --quality-profile binned --trisomy chr21"
    jobs = {
        "Ten reads": ("human.fa -n 10 -o out.fq", 10),
        "Ten reads, from a bgzipped reference": ("human.fa.gz -n 10 -o out.fq", None),
        "Ten million pairs, compressed FASTQ": (f"human.fa {pairs} -o out.fq.gz", 180),
        "Ten million pairs, BAM, truth and report": (
            f"human.fa {pairs} -o out.bam --truth out.tsv.gz --report out.html",
            None,
        ),
    }
    for row, (options, most) in jobs.items():
        spent = timed(part, *part.rt("generate", "--seed", 1, "--fasta", *options.split()))
        part.add(row, spent.seconds, "Seconds", at_most=most)
        part.add(row, spent.peak_bytes / 1e9, "Peak memory, GB", at_most=1.5)
