"""rt embed beside the best CPU runtimes on trained ESM-2, and alone at larger shapes."""

import math
import os
import random
from pathlib import Path

from timing import DEMO, PEER_PRECISION, WHOLE_PROCESS, Part, output_of, whole_process

LONGEST = 1022
# By shape: the trained model, and how many proteins it gets
TRAINED = {
    "esm2-35m": ("facebook/esm2_t12_35M_UR50D", 100),
    "esm2-650m": ("facebook/esm2_t33_650M_UR50D", 24),
}
TRIAL = {"esm2-8m": ("facebook/esm2_t6_8M_UR50D", 1)}
RUNTIMES = ["ONNX Runtime in f32", "ONNX Runtime in int8", "OpenVINO"]
PARAMETERS = {"esm2-3b": 2.83e9, "esmc-600m": 5.75e8, "prott5-xl": 1.208e9}  # of the encoders


def random_proteins(lengths: list[int]) -> list[str]:
    letters = random.Random(0)
    return ["".join(letters.choices("ACDEFGHIKLMNPQRSTVWY", k=each)) for each in lengths]


def all_proteins(fasta: Path | None) -> list[str]:
    """Without a file, as many as DisProt has, and one as long as its longest."""
    if fasta is None:
        return random_proteins([*(50 + i * 587 % 601 for i in range(1161)), 34350])
    return ["".join(each.split("\n")[1:]) for each in fasta.read_text().split("\n>")]


def write_fasta(path: Path, proteins: list[str]) -> Path:
    path.write_text("".join(f">{i}\n{each}\n" for i, each in enumerate(proteins)))
    return path


def compare(part: Part, shape: str, model: str, fasta: Path, residues: int) -> None:
    """rt's time is that of the whole process, and a peer's only that of its forward passes."""

    def rt(precision: str) -> float:
        job = part.rt("embed", fasta, "--model", model, "--precision", precision, "-o", "out.h5")
        return residues / whole_process(*job, folder=part.folder).seconds

    rates = part.peer("runtimes_peer.py", model, fasta, part.folder / shape, part.threads)
    ours = {"bf16": rt("bf16"), "int8": rt("int8")}
    peers = {"PyTorch": part.peer("embed_peer.py", shape, part.threads, fasta)[0]}
    peers |= dict(zip(RUNTIMES, rates, strict=True))
    name = f"ESM-2 {shape.removeprefix('esm2-').upper()}"
    for precision, target in ("bf16", 1.7), ("int8", 2):
        column = f"{name}, {precision}"
        rivals = {
            each: rate for each, rate in peers.items() if precision == "int8" or "int8" not in each
        }
        part.add("Residues", residues, column)
        part.add("rt's whole process, residues a second", ours[precision], column)
        for each, rate in rivals.items():
            part.add(each, rate, column)
        part.add("Ratio to PyTorch", ours[precision] / peers["PyTorch"], column)
        # A peer that multiplies in bf16 too has rt's own ceiling.
        is_level = precision == PEER_PRECISION
        ratio = ours[precision] / max(rivals.values(), key=lambda rate: (math.isnan(rate), rate))
        part.add("Ratio to the best", ratio, column, at_least=1 if is_level else target)
        report = part.bench("embed", fasta, "--model", model, "--precision", precision)
        part.add_share(report, column, 80 if is_level else None)
        if shape == part.size("esm2-650m", "esm2-8m"):
            job = f"Embed, {column.removesuffix(', bf16')}"
            part.compare(job, "residues", WHOLE_PROCESS, ours[precision], rivals)


def measure(part: Part) -> None:
    proteins = [each for each in all_proteins(part.proteins) if len(each) <= LONGEST]
    for shape, (model, count) in part.size(TRAINED, TRIAL).items():
        output_of(*part.rt("pull", "--model", model))
        fasta = write_fasta(part.folder / "in.fasta", proteins[:count])
        compare(part, shape, model, fasta, sum(map(len, proteins[:count])))


def measure_small(part: Part) -> None:
    """The least of a few runs, as these are short."""

    def seconds(*words: object) -> float:
        return min(
            whole_process(*words, folder=part.folder).seconds for _ in range(part.size(3, 1))
        )

    model = part.size(TRAINED["esm2-650m"], TRIAL["esm2-8m"])[0]
    fasta = write_fasta(part.folder / "in.fasta", random_proteins([100]))
    job = part.rt("embed", fasta, "--model", model)
    piped = seconds("sh", "-c", '"$@" | cat >/dev/null', "sh", *job)
    filed = seconds(*job, "-o", "out.h5")
    part.add("ESM-2 650M on 100 residues to a pipe, seconds", piped)
    part.add("The same to a file, as a ratio", filed / piped, at_most=1.2)
    core = ["taskset", "-c", min(os.sched_getaffinity(0))]
    job = part.rt(
        "generate", "--model", DEMO, "-n", part.size(150, 1), "--seed=1", "-o", "/dev/null"
    )
    alone, crowded = (seconds(*core, *job, "--threads", each) for each in (1, 2))
    part.add("150 of the demo's reads on one core, seconds", alone)
    part.add("The same with two threads on that core, as a ratio", crowded / alone, at_most=1.3)


def measure_call(part: Part) -> None:
    model = "facebook/esm2_t6_8M_UR50D"
    ours, theirs, *_ = part.peer("call_peer.py", model, part.threads, part.size(300, 3))
    part.add("rt, milliseconds a call", ours)
    part.add("transformers, milliseconds a call", theirs)
    part.add_ratio("Ratio to transformers", theirs / ours, at_least=2)
    job, peers = "Embed 20 residues, ESM-2 8M", {"transformers": 1000 / theirs}
    part.compare(job, "calls", "From Python", 1000 / ours, peers)


def measure_shapes(part: Part) -> None:
    for shape, parameters in part.size(PARAMETERS, {"esm2-8m": 7.4e6}).items():
        report = part.bench("embed", "--model", f"random:{shape}")
        part.add("Residues a second", report["records_per_second"], shape)
        part.add_share(report, shape)
        part.add_memory(report, shape, 1.25 * 2 * parameters / 1e9 + 0.5)
