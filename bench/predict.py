"""rt predict beside transformers, on trained ESM-2 with a new head of each kind."""

import math
import sys

from embed import LONGEST, TRAINED, TRIAL, all_proteins, write_fasta
from timing import ROOT, WHOLE_PROCESS, Part, output_of, whole_process

MOST_DIFFERENCE = 3e-2  # the bound of bf16


def measure(part: Part) -> None:
    """rt's time is that of the whole process, and the peer's only that of its forward passes."""
    base, count = part.size(TRAINED["esm2-35m"], TRIAL["esm2-8m"])
    proteins = [each for each in all_proteins(part.proteins) if len(each) <= LONGEST][:count]
    fasta, residues = write_fasta(part.folder / "in.fasta", proteins), sum(map(len, proteins))
    pulled = output_of(*part.rt("pull", "--model", base)).strip()
    for level in "Sequence", "Token":
        column, model, logits = f"{level} classifier", part.folder / level, part.folder / "out.tsv"
        if not model.exists():
            script = ROOT / "bench/predict_peer.py"
            output_of(sys.executable, "-B", script, "save", level, model, pulled)
        job = part.rt("predict", fasta, "--model", model, "--logits", "-o", logits)
        ours = residues / whole_process(*job, folder=part.folder).seconds
        difference, *rates = part.peer(
            "predict_peer.py", "time", level, model, fasta, logits, part.threads
        )
        if difference > MOST_DIFFERENCE:
            raise ValueError(f"rt's logits differ from transformers' by {difference:.3g}")
        part.add("Residues", residues, column)
        part.add("rt's whole process, residues a second", ours, column)
        for precision, rate in zip(["f32", "bf16"], rates, strict=False):
            part.add(f"transformers in {precision}", rate, column)
        ratio = math.nan if math.isnan(difference) else ours / max(rates)
        part.add_ratio("Ratio to the faster", ratio, column, at_least=1.7)
        if level == "Sequence":
            peers = {"transformers": max(rates)}
            part.compare("Classify, ESM-2 35M", "residues", WHOLE_PROCESS, ours, peers)
