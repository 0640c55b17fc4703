"""What rt estimate assumes of a card is what the CUDA backend does."""

import pytest

import jobs
import training
from estimates import estimate
from gpu import machine, read_trace, traced, values
from harness import usually
from reports import report_of

JOBS = {
    "generate": lambda: [*jobs.reads(2)[:-1], 3, "--speculate", 0],
    "int8": lambda: [*jobs.reads(2)[:-1], 3, "--speculate", 0, "--precision", "int8"],
    "embed": lambda: jobs.proteins(3),
}


@pytest.mark.parametrize(
    ("name", "architecture"),
    usually([("generate", 90), ("int8", 80)], [(name, each) for name in JOBS for each in (80, 90)]),
)
def test_the_batch_the_memory_and_the_launches_are_the_backends(name, architecture):
    job = JOBS[name]()
    described = {"multiprocessors": 82, "fused_products": architecture == 90}
    card = estimate(*job, card=described)["devices"]["card"]
    harness = machine(multiprocessors=82, architecture=architecture, trace="trace")
    report = report_of(*job, backend="cuda", env=harness, self_test=False)
    launches = sum("kernel" in event or "product" in event for event in read_trace())
    found = card["estimated"]
    assert name != "embed" or card["batch"] == report["batch"]
    peak = report["measurements"]["peak_device_bytes"]
    assert found["peak_device_bytes"] == pytest.approx(peak, rel=0.02)
    assert found["launches"] == pytest.approx(launches, rel=0.1)


def test_so_are_a_training_step_s():
    reads = training.write_reads(training.fragments(4, 16), "own.fastq")
    job = [*training.job_for("cfdna", "--layers", 2, "--width", 64), *training.ONE_STEP]
    job += ["--data", reads, "--batch", 4, "--precision", "bf16", "-o", "out"]
    card = estimate(*job, card={"multiprocessors": 82, "fused_products": True})["devices"]["card"]
    _, events = traced(*job, "--backend", "cuda", multiprocessors=82)
    # The run also checks the model at its end, which an estimate leaves out.
    graphs = values(events, "graph")
    launches = sum(
        max(len(graph) for graph in graphs if name in graph) for name in ("accumulate", "adamw")
    )
    assert card["estimated"]["launches"] == pytest.approx(launches, rel=0.1)
