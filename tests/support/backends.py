"""A test's options for each of the three backends, with the GPU ones on their stand-ins."""

import pytest

from gpu import machine
from harness import PLUGINS, usually
from lavapipe import lavapipe

# The backends have sanitized tests of their own, and a model's code is the same on each.
_ON_A_GPU = pytest.mark.tier("usual", sanitized="never")
on_each_backend = pytest.mark.parametrize(
    "backend", ["cpu", *(pytest.param(name, marks=_ON_A_GPU) for name in ("cuda", "vulkan"))]
)

# For a test whose ops another one runs on each backend.
on_gpus_in_the_full_tier = pytest.mark.parametrize(
    "backend", usually(["cpu"], ["cpu", "cuda", "vulkan"])
)


def each_name_on_each_backend(names, usual_on_gpus):
    """For models that share most ops. The GPUs run the others in the full tier."""
    later = pytest.mark.tier("full")
    cases = [(name, "cpu") for name in names] + [
        pytest.param(name, gpu, marks=_ON_A_GPU if name in usual_on_gpus else later)
        for name in names
        for gpu in ("cuda", "vulkan")
    ]
    return pytest.mark.parametrize(("name", "backend"), cases)


def options_for(backend):
    if not (PLUGINS / f"{backend}.so").exists():
        pytest.skip(f"the {backend} backend was not built")
    environments = {"cpu": lambda: None, "cuda": lambda: machine(devices=1), "vulkan": lavapipe}
    return {"backend": backend, "env": environments[backend](), "self_test": False}
