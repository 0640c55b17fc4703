"""rt check-backend on the harness."""

import pytest

from gpu import machine
from harness import conform, exhaustive


@pytest.mark.parametrize(
    ("options", "multiprocessors"),
    [
        ("", 2),
        ("--ops cached_attention,chains,model", 132),
        pytest.param(
            "--ops linear,norm,rope,glu,cached_attention,chains,model --set cuda.kernels=plain",
            2,
            marks=exhaustive,
        ),
    ],
    ids=["tuned", "split", "plain"],
)
def test_every_op_has_a_kernel_that_passes(options, multiprocessors):
    assert conform("cuda", *options.split(), env=machine(multiprocessors=multiprocessors)) == []
