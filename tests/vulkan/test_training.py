"""Training on a made-up GPU. tests/training has each family's step on lavapipe as it is."""

import pytest

from lavapipe import shader_bytes, shimmed, was_compiled
from training import ONE_STEP, fragments, gradients, train, worst_error, write_reads

pytestmark = pytest.mark.tier(sanitized="never", reason="slow")


def step_like_the_processor_s(*job, **settings):
    job = [*ONE_STEP, "--layers", 1, *job]
    right = train("cfdna", "right", *job)
    done = train("cfdna", "found", *job, backend="vulkan", env=shimmed(**settings))
    assert done.stdout == right.stdout
    assert "primitives" not in done.stderr
    assert worst_error(gradients("found"), gradients("right")) < 1e-3
    return done


def test_many_tokens_split_the_weights_gradients_along_their_depth():
    job = ["--data", write_reads(fragments(80), "many.fastq"), "--batch", 80]
    done = step_like_the_processor_s(*job, devices="d", trace="trace")
    assert "self-test" not in done.stderr
    assert was_compiled("linear_merge")


@pytest.mark.parametrize(
    ("shader", "part"),
    [
        ("backward_tiled", "attention gradient"),
        pytest.param("attention_tiled", "tiled attention", marks=pytest.mark.tier("full")),
    ],
)
def test_a_shader_that_fails_its_self_test_is_named_and_replaced(shader, part):
    done = step_like_the_processor_s(idle=shader_bytes(shader))
    assert f"the {part} shaders failed their self-test" in done.stderr
