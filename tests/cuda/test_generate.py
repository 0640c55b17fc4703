"""The main job on the harness: its reads, and how it uses the driver."""

import gzip
import json
from collections import Counter
from pathlib import Path

import pytest

from gpu import DEMO, H100, decoding_kernels, machine, traced, values
from harness import (
    BOUNDS,
    GOLDENS,
    ROOT,
    TINY,
    golden_error,
    reads,
    run,
    succeed,
    untested,
    usually,
)
from models import tiny_tensors, write_constant_model, write_model

pytestmark = pytest.mark.tier(sanitized="full")

JOB = ["generate", "-n", 11, "--length", "normal:14,6", "--seed", 3]
PLAIN = ["--speculate", 0]


@pytest.mark.tier("quick")
def test_the_h100_file_replays_graphs_and_refills_slots_with_no_expansion():
    done, events = traced(*H100, *JOB, *PLAIN, "--batch", 4, "-o", "reads.fastq.gz")
    assert done.stderr == ""
    found = gzip.decompress(Path("reads.fastq.gz").read_bytes()).decode().splitlines()[1::4]
    lengths = [len(read) for read in reads("--model", TINY, *JOB[1:])]
    assert [len(read) for read in found] == lengths
    assert set("".join(found)) == set("ACGT")

    # A read takes 3 steps more than its length, and starts in the step after a slot is freed.
    ends = [0] * 4
    for length in lengths:
        ends[ends.index(min(ends))] += length + 3
    assert values(events, "kernel").count("sample") == max(ends)
    steps = [graph for graph in values(events, "graph") if "sample" in graph]
    assert len(steps) == len([4, 2, 1])
    assert not {"attend_cached", "matmul", "norm_plain", "finish_plain"} & set().union(*steps)


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        ("", {}),
        ("--batch 3", {}),
        ("--batch 1 -n 2", {}),
        ("--batch 4 --allow-short --top-p 1 --temperature 3", {}),
        ("--batch 2 -n 3 --length 70 --gc none", {"multiprocessors": 132}),
        ("--batch 2 -n 3 --set cuda.kernels=plain", {}),
        ("--batch 2 -n 2 --length 3 --expand all", {}),
        ("--batch 3 --speculate 0", {}),
        ("--batch 3 --speculate 2", {}),
        ("--batch 4 --speculate 5 --allow-short --top-p 1 --temperature 3", {}),
        ("--batch 2 -n 3 --length 70 --speculate 11", {"multiprocessors": 132}),
        ("--batch 2 -n 3 --speculate 8 --set cuda.kernels=plain", {}),
        ("--batch 2 -n 2 --length 6 --speculate 3 --expand all", {}),
        ("--batch 8 --speculate 1", {}),
        ("--batch 6 --speculate 3 --acceptance 0.5", {}),
    ],
)
def test_f32_reads_are_the_processor_s(options, settings):
    job = [*H100, *JOB, *untested("cuda"), "--precision", "f32", *options.split()]
    found = succeed(*job, backend=None, env=machine(**settings))
    assert found.stdout == succeed(*job, *PLAIN, "--backend", "cpu").stdout


def test_reads_that_end_while_later_steps_are_queued_are_the_processor_s():
    model = write_constant_model([0] * 4 + [-9, -0.5] + [-9] * 58)
    job = [*JOB, "--model", model, "--allow-short", "-n", 150, "--batch", 70, "--length", 30]
    found = succeed(*job, "--precision", "f32", backend="cuda").stdout
    assert found == succeed(*job, "--precision", "f32").stdout
    assert len({len(read) for read in found.splitlines()[1::4]}) > 10


@pytest.mark.parametrize("precision", BOUNDS)
@pytest.mark.parametrize("case", GOLDENS, ids=range(len(GOLDENS)))
def test_golden_logits_hold(case, precision):
    assert golden_error(case, "--backend", "cuda", "--precision", precision) < BOUNDS[precision]


def test_no_bit_depends_on_the_order_of_blocks_warps_or_lanes():
    job = [*H100, "logits", "--tokens", ",".join(["1,2,0,3"] * 18)]
    orders = ["forward", "reverse", 1, 2]
    found = {
        succeed(*job, backend=None, env=machine(order=order, multiprocessors=132)).stdout
        for order in orders
    }
    assert len(found) == 1


@pytest.mark.parametrize(
    ("precision", "settings", "launches"),
    [
        ("bf16", {"multiprocessors": 1}, 5),
        ("bf16", {"multiprocessors": 132}, 6),
        ("bf16", {"multiprocessors": 1, "architecture": 80}, 8),
        ("int8", {"multiprocessors": 1}, 9),
    ],
)
def test_a_layer_takes_few_launches(precision, settings, launches):
    one_layer = {name: each for name, each in tiny_tensors().items() if "blocks.1." not in name}
    sizes = []
    for model in write_model(one_layer, num_layers=1), TINY:
        job = [*H100, *JOB, *PLAIN, "--model", model, "--length", 70, "-n", 3]
        _, events = traced(*job, "--precision", precision, **settings)
        sizes += [len(graph) for graph in values(events, "graph") if "sample" in graph]
    assert sizes[1] - sizes[0] == launches


@pytest.mark.parametrize(("depth", "group"), [(0, 8), (3, 2), (7, 1), ("auto", 1)])
def test_steps_neither_allocate_nor_synchronise_and_the_queue_never_runs_dry(depth, group):
    job = [*H100, *JOB, "-n", 20, "--batch", 8, "--length", "normal:30,8", "--speculate", depth]
    done, events = traced(*job)
    assert done.stderr == ""
    calls = [event.get("call") for event in events]
    first, last = calls.index("cuGraphLaunch"), len(calls) - calls[::-1].index("cuGraphLaunch")
    running = Counter(calls[first:last])
    forbidden = {"cuMemAlloc_v2", "cuMemHostAlloc", "cuStreamSynchronize"}
    assert forbidden <= set(calls)
    assert not forbidden & set(running)

    # The host waits once for each group of old steps, and a newer group keeps the device busy.
    steps = sum(name.startswith("decode") for name in values(events, "kernel")) / 2  # layers
    assert 0 < running["cuEventSynchronize"] <= steps / group
    assert min(values(events[first:last], "still_queued")) >= group


def test_speculation_records_a_graph_for_each_size_and_no_more():
    """The made-up card is busy at 8 rows, so the sizes are 8, 4 and 2 reads."""
    _, events = traced(*H100, *JOB, "-n", 40, "--batch", 8, "--speculate", 3)
    assert sum("sample" in graph for graph in values(events, "graph")) <= 3


@pytest.mark.parametrize("depth", [0, 3])
def test_a_step_that_is_not_finite_stops_the_run(depth):
    model = write_constant_model([float("nan")] * 64)
    done = run(*JOB, "--model", model, "--speculate", depth, "-o", "a.fastq", backend="cuda")
    assert (done.returncode, list(Path().glob("a.*"))) == (1, [])
    assert "are not finite" in done.stderr


@pytest.mark.parametrize("card", ["h100", "a100", "rtx4090"])
def test_each_card_s_file_names_the_published_model(card):
    Path("eabhaseq").mkdir()
    write_model(name="eabhaseq/cfdna-gen")
    job = ["generate", "-n", 2, "--length", 5, "--seed", 1]
    done, events = traced("--conf", ROOT / f"conf/{card}.ini", *job)
    assert done.stdout == succeed(*job, "--model", TINY, backend="cuda").stdout
    assert "decode_mma_bf16_64" in values(events, "kernel")


@pytest.mark.parametrize("depth", [0, 3])
@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_the_headline_runs_the_trained_model_through_the_tuned_kernels(precision, depth):
    """Rounding changes a few reads, from some base on. A fault leaves a quarter of the bases."""
    job = ["generate", "--model", DEMO, "-n", 8, "--length", 48, "--seed", 1, "--speculate", depth]
    job += ["--precision", precision]
    done, events = traced(*H100[:2], *job, self_test=True)
    assert done.stderr == ""
    kernels = decoding_kernels(events)
    assert {f"decode_mma_{precision}_32", "embed", "cutlass.64x256"} <= kernels
    assert any(name.startswith("quantise") for name in kernels) == (precision == "int8")
    assert not [
        name for name in kernels if name.startswith(("finish", "widen", "attend", "matmul"))
    ]
    found, expected = done.stdout.splitlines()[1::4], reads(*job[1:], "--precision", "f32")
    assert sum(ours == theirs for ours, theirs in zip(found, expected, strict=True)) >= 6


@pytest.mark.parametrize("count", usually([2], [2, 32]))
def test_int8_keeps_the_trained_model_s_logits_close(count):
    """With the products in 8 bits and the cache too, over whole reads."""
    made = reads("--model", DEMO, "-n", count, "--length", 165, "--seed", 1, "--precision", "f32")
    lines = ["18,35,52,4," + ",".join(str("ACGT".index(base)) for base in read) for read in made]
    Path("reads.txt").write_text("\n".join(lines))
    job = ["bench", "quality", "logits", "--model", DEMO, "--token-file", "reads.txt", "--json"]
    done, events = traced(*H100[:2], *job, "--precision", "int8")
    assert {"quantise_warp_short", "decode_mma_int8_32"} <= set(values(events, "kernel"))
    print(done.stdout)
    assert 1e-6 < json.loads(done.stdout)["mean_kl"] < 0.002


def test_a_large_batch_scatters_with_a_thread_an_entry():
    job = ["generate", "--model", write_constant_model([0] * 64), "-n", 300, "--batch", 300]
    _, events = traced(*H100, *job, "--length", 2, "--seed", 1, "--speculate", 1)
    kernels = set(values(events, "kernel"))
    assert "scatter_winners" in kernels
    assert not {"scatter_lines", "scatter_entries"} & kernels
