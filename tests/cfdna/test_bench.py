"""What rt bench counts. Nothing here depends on how fast the machine is."""

import json

import pytest

from harness import SANITIZED, TINY, refuse, succeed


def report(*arguments):
    return json.loads(succeed("bench", "generate", "--json", *arguments).stdout)


@pytest.mark.skipif(SANITIZED, reason="the full size is slow under the sanitizers")
def test_the_standard_read_costs_what_the_architecture_says():
    found = report("--batch", 1)
    assert (found["model"], found["precision"]) == ("random:cfdna", "bf16")
    assert found["cache_precision"] == "bf16"
    assert (found["records"], found["batch"], found["expansions"]) == (1, 1, 0)
    assert found["flops"] == pytest.approx(44.4e9, rel=1e-3)
    assert found["cache_bytes"] == 43008 * sum(range(1, 169))
    # The bf16 weights, and neither their f32 source nor the buffer that timed the memory.
    assert 264e6 < found["peak_host_bytes"] < 300e6


def test_the_ceiling_is_the_sum_of_the_two_times():
    found = report("--model", TINY, "--length", 3)
    assert (found["records"], found["batch"]) == (128, 128)
    seconds = max(
        found["flops"] / found["ceiling_flops_per_second"],
        found["weight_bytes"] / found["ceiling_bytes_per_second"],
    )
    seconds += found["cache_bytes"] / found["ceiling_bytes_per_second"]
    assert found["ceiling_records_per_second"] == pytest.approx(128 / seconds)
    assert found["share_of_ceiling"] == pytest.approx(seconds / found["run_seconds"])


def test_the_text_gives_speed_share_and_memory_and_no_reads():
    text = succeed("bench", "generate", "--model", TINY, "--length", 3, "--expand", "norm")
    labels = [line[:13].strip() for line in text.stdout.splitlines()]
    assert labels == ["model", "device", "work", "speed", "ceiling", "share", "peak memory"]
    assert "runs 'norm' as primitives" in text.stderr


def test_a_task_with_no_benchmark_is_refused():
    refuse(2, "'logits' has no benchmark", "bench", "logits")
    refuse(2, "bench needs a task", "bench")
