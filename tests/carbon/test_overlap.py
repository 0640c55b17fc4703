"""On a GPU, the host fills a batch and takes the results of another while the device works."""

import itertools
import shutil
from pathlib import Path

import numpy as np
import pytest

from backends import options_for
from gpu import machine, read_trace, values
from harness import BOUNDS, relative_error, rows_of, succeed
from variants import EXPECTED, FOLDER, JOB, write_vcf

pytestmark = pytest.mark.tier(
    sanitized="never", reason="the backend has sanitized tests of its own"
)


def on_a_card(*job):
    """Gives the output, and checks that no batch but the last leaves the device with none."""
    text = succeed(*job, **options_for("cuda") | {"env": machine(devices=1, trace="trace")}).stdout
    calls = values(read_trace(), "call")
    changes = {"cuGraphLaunch": 1, "cuEventSynchronize": -1}
    steps = [changes[call] for call in calls[calls.index("cuGraphLaunch") :] if call in changes]
    unfinished = list(itertools.accumulate(steps))
    assert steps.count(1) >= 3
    assert (min(unfinished[:-1]), max(unfinished), unfinished[-1]) == (1, 2, 0)
    return text


def test_embeddings_come_from_their_own_batches():
    sequences = ["ACGTTGCAAGTC" * 2, "GATTACAGGCTT" * 2, "TTGACCGATAGC" * 2, "CCATGGAACTGA" * 2]
    Path("in.fa").write_text("".join(f">{i}\n{each}\n" for i, each in enumerate(sequences)))
    job = ["embed", "in.fa", "--model", FOLDER / "tied", "--precision", "f32", "--batch", 1]
    found, right = (
        np.loadtxt(text.splitlines()) for text in (on_a_card(*job), succeed(*job).stdout)
    )
    assert relative_error(found[:, 1:], right[:, 1:]) < BOUNDS["f32"]


@pytest.mark.parametrize("method", ["displacement", "likelihood"])
def test_scores_come_from_their_own_batches(method):
    shutil.copy(FOLDER / "genome.fasta", "ref.fa")
    write_vcf(each["variant"] for each in EXPECTED["variants"][::4])
    job = [*JOB, "--window-size", 60, "--method", method, "--format", "tsv", "--batch", 1]
    job += ["--precision", "f32"]
    found, right = (
        [float(row["rt_score"]) for row in rows_of(text)]
        for text in (on_a_card(*job), succeed(*job).stdout)
    )
    assert found == pytest.approx(right, rel=1e-3, abs=1e-4)
