"""rt check-backend on lavapipe."""

import pytest

from harness import SANITIZED, conform, exhaustive, run
from lavapipe import lavapipe, shimmed


@pytest.mark.skipif(SANITIZED, reason="slow, and the test with small limits runs the same code")
def test_every_op_has_a_shader_that_passes_with_no_validation_message():
    assert conform("vulkan", env=lavapipe()) == []


@exhaustive
def test_the_plain_shaders_pass_too():
    ops = "reduce,prefix_sum,scatter,linear,norm,softmax,cached_attention,sample,model"
    assert conform("vulkan", "--ops", ops, "--set", "vulkan.kernels=plain", env=lavapipe()) == []


@pytest.mark.skipif(not SANITIZED, reason="slow, so it runs once")
def test_tensors_that_no_binding_reaches_are_cut_up():
    assert conform("vulkan", env=shimmed(range=256 << 10, allocation=8 << 20, devices="d")) == []


def test_the_validation_layer_would_see_a_missing_barrier():
    done = run("check-backend", "vulkan", "--ops", "model", env=shimmed(no_barriers=1))
    assert "SYNC-HAZARD-READ-AFTER-WRITE" in done.stdout
