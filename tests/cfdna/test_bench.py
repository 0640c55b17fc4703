"""What rt bench counts for reads. Nothing here depends on how fast the machine is."""

import pytest

from harness import TINY
from reports import report_of


@pytest.mark.tier(sanitized="never", reason="the full size is slow under the sanitizers")
def test_the_standard_read_costs_what_the_architecture_says():
    found = report_of("generate", "--batch", 1, "--timing-only=no")
    assert (found["model_id"], found["precision"]) == ("random:cfdna", "bf16")
    assert found["cache_precision"] == "bf16"
    assert (found["records"], found["batch"], found["expansions"]) == (1, 1, 0)
    assert found["flops"] == pytest.approx(44.4e9, rel=1e-3)
    assert found["cache_bytes"] == 43008 * sum(range(1, 169))
    # The bf16 weights, and neither their f32 source nor the buffer that timed the memory.
    for name in "loaded_bytes", "peak_host_bytes", "peak_device_bytes":
        assert 264e6 < found["measurements"][name] < 300e6


def test_scoring_a_read_and_its_logits_cost_what_generating_it_does():
    """Generating never feeds back the last of 169 tokens."""
    row = report_of("generate", "--model", TINY, "-n", 1)["flops"] / 168
    assert report_of("logits", "--model", TINY)["flops"] == 169 * row
    found = report_of("score", "--model", TINY)
    assert found["flops"] == pytest.approx(found["records"] * 168 * row, rel=0.01)
