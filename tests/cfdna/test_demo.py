"""The bundled model has learnt something about human DNA."""

import json
import os
import subprocess

import numpy as np
import pytest

from harness import ROOT, command, logits, succeed, truth, usually

HELD_OUT = json.loads((ROOT / "tests/data/chr22-held-out.json").read_text())
plain_build = pytest.mark.tier(sanitized="never", reason="about the model or memory, not the code")


def test_it_is_the_default_and_says_so_in_one_line():
    done = succeed("generate", "-n", 1, "--seed", 1, "--quiet")
    assert done.stderr.count("\n") == 1
    assert "demo model, not cfDNA-Gen's weights" in done.stderr
    named = succeed("generate", "-n", 1, "--seed", 1, "--model", ROOT / "models/cfdna/demo")
    assert (named.stdout, named.stderr) == (done.stdout, "")
    assert sum(path.stat().st_size for path in (ROOT / "models/cfdna/demo").iterdir()) <= 4e6


@plain_build
def test_it_beats_an_order_2_markov_chain_on_held_out_sequence():
    """Both score each fragment from its third base on, and neither is told its GC content."""
    triplets = HELD_OUT["training_triplets"]
    model, chain = [], []
    for bases in HELD_OUT["fragments"]:
        ids = ["ACGT".index(base) for base in bases]
        rows = logits([18, 4, *ids[:-1]], "--length", 165, "--gc", "none", "--ff", "none")[1:, :4]
        probabilities = np.exp(rows) / np.exp(rows).sum(1, keepdims=True)
        for at in range(2, len(bases)):
            context = bases[at - 2 : at]
            model.append(probabilities[at, ids[at]])
            chain.append(triplets[context + bases[at]] / sum(triplets[context + b] for b in "ACGT"))
    model_bits, chain_bits = -np.log2(model).mean(), -np.log2(chain).mean()
    print(f"bits a base: model {model_bits:.3f}, chain {chain_bits:.3f}")
    assert model_bits < chain_bits < 2


@plain_build
@pytest.mark.parametrize("target", usually([0.60], [0.40, 0.50, 0.60]))
def test_its_reads_have_the_gc_content_asked_for(target):
    rows = truth("-n", 300, "--seed", 1, "--gc", target)
    mean = np.mean([sum(map(row["sequence"].count, "GC")) / len(row["sequence"]) for row in rows])
    print(f"mean GC {mean:.3f} at --gc {target}")
    assert abs(mean - target) < 0.03


@plain_build
def test_memory_is_the_same_for_ten_times_as_many_reads():
    """The longer run writes 2 MB more, so holding its reads would show. The depth is fixed, since
    `auto` goes by the clock, and each depth that it tries touches more memory."""

    def peak_bytes(count):
        job = command("generate", "-q", "--seed", 1, "-n", count, "--length", "normal:2,1")
        job += ["--speculate", "1"]
        timed = ["/usr/bin/time", "-f", "%M", *job, "--batch", "128", "-o", os.devnull]
        return 1024 * int(subprocess.run(timed, capture_output=True, check=True).stderr.split()[-1])

    # The kernel's count varies by 300 kB from run to run, and held reads would show in every one.
    assert any(peak_bytes(70_000) - peak_bytes(7_000) < 5e5 for _ in range(3))
