"""Pseudo-log-likelihoods with trained ESM-2 35M, beside transformers."""

import csv

from embed import random_proteins, write_fasta
from timing import WHOLE_PROCESS, Part, whole_process

MODEL, TRIAL = "facebook/esm2_t12_35M_UR50D", "facebook/esm2_t6_8M_UR50D"


def measure(part: Part) -> None:
    """rt's time is that of the whole process, and the peer's only that of its forward passes."""
    model, lengths = part.size((MODEL, [250, 120, 60]), (TRIAL, [20]))
    fasta = write_fasta(part.folder / "designs.fasta", random_proteins(lengths))
    peer_rate, peer_sum = part.peer("likelihood_peer.py", model, fasta, part.threads)[:2]
    for precision, target in ("bf16", 2), ("f32", None):
        job = part.rt("score", fasta, "--model", model, "--precision", precision, "-o", "out.csv")
        rate = sum(lengths) / whole_process(*job, folder=part.folder).seconds
        with (part.folder / "out.csv").open() as file:
            total = sum(float(row["rt_score"]) for row in csv.DictReader(file))
        if abs(total / peer_sum - 1) > 3e-2:
            raise ValueError(f"the scores add up to {total} in rt, but {peer_sum} in transformers")
        column = f"ESM-2 35M, {precision}"
        part.add("rt's whole process, masked copies a second", rate, column)
        part.add("transformers in its fastest precision", peer_rate, column)
        part.add_ratio("Ratio to transformers", rate / peer_rate, column, at_least=target)
        if precision == "bf16":
            peers = {"transformers": peer_rate}
            part.compare("Pseudo-likelihood, ESM-2 35M", "residues", WHOLE_PROCESS, rate, peers)
