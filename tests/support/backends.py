"""A test's options for each of the three backends, with the GPU ones on their stand-ins."""

import pytest

from gpu import machine
from harness import BUILD, SANITIZED, usually
from lavapipe import lavapipe

# The backends have sanitized tests of their own, and a model's code is the same on each.
on_each_backend = pytest.mark.parametrize(
    "backend", ["cpu"] if SANITIZED else ["cpu", "cuda", "vulkan"]
)


# For a test whose ops another one runs on each backend.
on_gpus_if_exhaustive = pytest.mark.parametrize(
    "backend", usually(["cpu"], ["cpu", "cuda", "vulkan"])
)


def options_for(backend):
    if not (BUILD / f"lib/rt/plugins/{backend}.so").exists():
        pytest.skip("it was not built")
    environments = {"cpu": lambda: None, "cuda": lambda: machine(devices=1), "vulkan": lavapipe}
    return {"backend": backend, "env": environments[backend](), "self_test": False}
