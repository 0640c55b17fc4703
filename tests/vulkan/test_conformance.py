"""rt check-backend on lavapipe."""

import pytest

from harness import conform, run, usually
from lavapipe import lavapipe, shimmed


@pytest.mark.tier(sanitized="never", reason="slow; the test with small limits stands in")
def test_every_op_has_a_shader_that_passes_with_no_validation_message():
    assert conform("vulkan", env=lavapipe()) == []


@pytest.mark.tier("full")
def test_the_plain_shaders_pass_too():
    ops = "reduce,prefix_sum,scatter,linear,norm,softmax,cached_attention,sample,model"
    ops += ",attention,attention_gradient,log_probability,training"
    assert conform("vulkan", "--ops", ops, "--set", "vulkan.kernels=plain", env=lavapipe()) == []


SOME_OPS = "copy,gather,norm,attention,model"


@pytest.mark.parametrize("ops", usually([SOME_OPS], [SOME_OPS, "all"]))
def test_tensors_that_no_binding_reaches_are_cut_up(ops):
    environment = shimmed(range=256 << 10, allocation=8 << 20, devices="d")
    assert conform("vulkan", "--ops", ops, env=environment) == []


@pytest.mark.tier(sanitized="never", reason="about the layer, not the code")
def test_the_validation_layer_would_see_a_missing_barrier():
    done = run("check-backend", "vulkan", "--ops", "model", env=shimmed(no_barriers=1))
    assert "SYNC-HAZARD-READ-AFTER-WRITE" in done.stdout
