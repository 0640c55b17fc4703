"""The model on lavapipe: its results, and what it asks of the device."""

import json
from pathlib import Path

import pytest

from harness import (
    BOUNDS,
    GOLDENS,
    ROOT,
    TINY,
    golden_error,
    succeed,
    untested,
    usually,
)
from lavapipe import (
    after_the_probe,
    dispatches_a_layer,
    lavapipe,
    read_trace,
    shimmed,
    was_compiled,
)
from models import write_constant_model, write_model
from reports import ONCE

pytestmark = pytest.mark.tier(sanitized="full")

VULKAN = ["--conf", ROOT / "conf/vulkan.ini", "--model", TINY, *untested("vulkan")]
JOB = [*VULKAN, "generate", "-n", 30, "--length", "normal:14,6", "--seed", 3, "--precision", "f32"]


def same_as_the_processor(*job, env):
    done = succeed(*job, backend=None, env=env)
    assert done.stdout == succeed(*job, "--backend", "cpu", "--speculate", 0).stdout
    assert done.stderr == ""


@pytest.mark.tier("quick")
@pytest.mark.parametrize("precision", BOUNDS)
@pytest.mark.parametrize("case", usually([0], range(len(GOLDENS))))
def test_golden_logits_hold(case, precision):
    job = ["--backend", "vulkan", "--precision", precision, *untested("vulkan")]
    assert golden_error(GOLDENS[case], *job, env=lavapipe()) < BOUNDS[precision]


@pytest.mark.parametrize(
    "options",
    [
        "--batch 20",
        "--batch 3 --allow-short --temperature 3",
        pytest.param("--batch 20 --speculate 0", marks=pytest.mark.tier("full")),
        pytest.param("--batch 7 --speculate 2", marks=pytest.mark.tier("full")),
        pytest.param("--batch 2 -n 3 --length 70 --speculate 11", marks=pytest.mark.tier("full")),
        "--batch 2 -n 3 --speculate 3 --set vulkan.kernels=plain",
    ],
)
def test_f32_reads_are_the_processor_s_and_nothing_is_expanded(options):
    same_as_the_processor(*JOB, *options.split(), env=lavapipe())


def test_a_benchmark_in_bf16_expands_nothing_and_has_a_ceiling():
    job = [*VULKAN, "bench", "generate", *ONCE, "--json", "-n", 20, "--length", 3]
    report = json.loads(succeed(*job, backend=None, env=lavapipe()).stdout)
    assert (report["backend"], report["precision"], report["expansions"]) == ("vulkan", "bf16", 0)
    measured = report["measurements"]
    assert measured["ceiling_flops_per_second"] > 0 < measured["ceiling_bytes_per_second"]
    assert any("software driver" in each for each in report["limitations"])


@pytest.mark.tier("full")
def test_a_cache_of_over_128_mib_a_layer_gives_the_processor_s_reads():
    """A slot takes 4 MB in each layer, and nearly every read ends within a few dozen bases."""
    job = [*JOB, "--model", write_model(max_seq_len=4096), "--length", 4000, "--allow-short"]
    job += ["--temperature", 9, "--top-p", 1, "-n", 50, "--batch", 40]
    same_as_the_processor(*job, env=shimmed(trace="trace"))
    assert max(size for name, size in read_trace() if name == "allocated") > 2 * (128 << 20)


def test_a_cache_over_the_allocation_limit_is_split():
    job = [*JOB, "--length", 250, "--allow-short", "--temperature", 9, "--top-p", 1, "--batch", 30]
    same_as_the_processor(*job, env=shimmed(range=1 << 20, allocation=4 << 20))


def counts_for(*options, **settings):
    succeed(*JOB, *options, backend=None, env=shimmed(trace="trace", **settings))
    return after_the_probe()


@pytest.mark.parametrize("depth", [0, 3])
def test_steps_are_recorded_once_and_independent_dispatches_share_no_barrier(depth):
    job = ["--set", "vulkan.kernels=plain", "--set", "vulkan.submission_ms=1e6", "-n", 4]
    job += ["--speculate", depth]
    short, long = (counts_for(*job, "--length", length, devices="d") for length in (5, 25))
    assert long["vkQueueSubmit"] >= short["vkQueueSubmit"] + 20
    events = [name for name, _ in read_trace() if name in ("barrier", "dispatch")]
    assert "dispatch dispatch" in " ".join(events)
    assert long["dispatch"] == short["dispatch"]
    assert long["vkAllocateMemory"] == short["vkAllocateMemory"]


@pytest.mark.parametrize(("features", "count"), [(0, 8), (1, 7)])
def test_a_decoder_layer_is_two_norms_four_products_and_attention(features, count):
    """Without subgroups, the append is a dispatch of its own."""
    assert dispatches_a_layer(features=features) == count


def test_a_small_batch_splits_long_keys_and_gives_the_processor_s_reads():
    job = [*JOB, "--model", write_model(max_seq_len=1024, num_heads=4), "--length", 800, "-n", 3]
    job += ["--allow-short", "--temperature", 9, "--top-p", 1, "--batch", 2, "--speculate", 2]
    job += ["--set", "vulkan.self_test=yes"]
    same_as_the_processor(*job, env=shimmed(trace="trace", devices="d", features=1))
    assert was_compiled("decode_merge")


def test_a_card_with_many_multiprocessors_takes_a_larger_batch():
    job = ["--model", write_constant_model(0), "-n", 4096, "--length", 1, "--speculate", 0]
    job += ["--set", "vulkan.kernels=plain", "--set", "vulkan.submission_ms=1e6"]
    small, large = (counts_for(*job, devices="d", units=units) for units in (0, 132))
    assert small["vkQueueSubmit"] > large["vkQueueSubmit"] + 10


def test_long_dispatches_are_cut_into_many_submissions_with_the_same_result():
    job = ["-n", 20, "--length", 2, "--speculate", 0]
    whole = counts_for(*job, "--set", "vulkan.submission_ms=1e6")
    same_as_the_processor(
        *JOB, *job, "--set", "vulkan.submission_ms=0.001", env=shimmed(trace="trace")
    )
    cut = after_the_probe()
    assert cut["dispatch"] > 3 * whole["dispatch"]
    assert cut["vkQueueSubmit"] > 3 * whole["vkQueueSubmit"]


@pytest.mark.parametrize("damage", ["none", "cut", "changed", "newer"])
def test_the_pipeline_cache_is_used_only_if_it_is_whole(damage):
    def bytes_loaded():
        job = ["--set", "vulkan.pipeline_cache=a/b", "--set", "vulkan.kernels=plain", "-n", 1]
        counts_for(*job)
        return dict(read_trace())["cached"]

    assert bytes_loaded() == 0
    (file,) = Path("a/b").iterdir()
    saved = file.read_bytes()
    assert saved.startswith(b"rt-pipe\0\1\0\0\0")
    changes = {
        "cut": saved[:-1],
        "changed": saved[:-1] + b"?",
        "newer": saved.replace(b"\1", b"\2", 1),
    }
    file.write_bytes(changes.get(damage, saved))
    assert bytes_loaded() == (len(saved) - 20 if damage == "none" else 0)
    assert file.read_bytes() == saved


def test_the_pipeline_cache_goes_to_the_user_s_folder_and_may_fail_to():
    job = [*JOB, "--set", "vulkan.kernels=plain", "-n", 1]
    succeed(*job, backend=None, env=lavapipe() | {"XDG_CACHE_HOME": "", "HOME": str(Path.cwd())})
    assert len(list(Path(".cache/rt").iterdir())) == 1
    same_as_the_processor(*job, "--set", "vulkan.pipeline_cache=/dev/null/rt", env=lavapipe())
