"""rt embed beside PyTorch at ESM-2 150M's shape, and alone at larger ones."""

import random
from pathlib import Path

from timing import Part, whole_process

COUNT, LONGEST = 24, 1022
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


def measure(part: Part) -> None:
    """rt's time is that of the whole process, and the peer's only that of its forward passes."""
    proteins = [each for each in all_proteins(part.proteins) if len(each) <= LONGEST]
    proteins = proteins[: part.size(COUNT, 1)]
    residues = sum(map(len, proteins))
    fasta = write_fasta(part.folder / "in.fasta", proteins)
    shape = part.size("esm2-150m", "esm2-8m")
    job = ["embed", fasta, "--model", f"random:{shape}"]
    theirs = part.peer("embed_peer.py", shape, part.threads, fasta)[0]
    ours = residues / whole_process(*part.rt(*job, "-o", "out.h5"), folder=part.folder).seconds
    bf16, int8 = (part.bench(*job, "--precision", each) for each in ("bf16", "int8"))
    part.add("Residues", residues, "bf16")
    part.add("rt's whole process, residues a second", ours, "bf16")
    part.add("PyTorch, residues a second", theirs, "bf16")
    chart = "Embed proteins, ESM-2 150M, bf16"
    part.add_ratio("Ratio to PyTorch", ours / theirs, "bf16", at_least=1.8, chart=chart)
    for precision, report in ("bf16", bf16), ("int8", int8):
        part.add("`rt bench`, residues a second", report["records_per_second"], precision)
        part.add_share(report, precision)
    gain = int8["records_per_second"] / bf16["records_per_second"]
    part.add("Gain over bf16", gain, "int8", at_least=1.4)


def measure_call(part: Part) -> None:
    model = "facebook/esm2_t6_8M_UR50D"
    ours, theirs, *_ = part.peer("call_peer.py", model, part.threads, part.size(300, 3))
    part.add("rt, milliseconds a call", ours)
    part.add("transformers, milliseconds a call", theirs)
    part.add_ratio("Ratio to transformers", theirs / ours, at_least=2)


def measure_shapes(part: Part) -> None:
    for shape, parameters in part.size(PARAMETERS, {"esm2-8m": 7.4e6}).items():
        report = part.bench("embed", "--model", f"random:{shape}")
        part.add("Residues a second", report["records_per_second"], shape)
        part.add_share(report, shape)
        part.add_memory(report, shape, 1.25 * 2 * parameters / 1e9 + 0.5)
