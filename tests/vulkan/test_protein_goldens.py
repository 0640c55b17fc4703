"""Every protein layout on lavapipe, where opening a device for each takes a minute in all."""

import pytest

from harness import BUILD, PLUGINS, ROOT, output_of
from lavapipe import lavapipe

pytestmark = pytest.mark.tier("full")


def test_the_goldens_hold_with_no_validation_message():
    environment = lavapipe() | {"RT_PLUGIN_PATH": str(PLUGINS)}
    words = [BUILD / "tests/test-protein-goldens", "runtime.backend=vulkan"]
    assert "Validation" not in output_of(*words, env=environment, cwd=ROOT)
