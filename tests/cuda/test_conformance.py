"""rt check-backend on the harness."""

import re

import pytest

from gpu import machine, read_trace, values
from harness import BUILD, SANITIZED, conform

pytestmark = pytest.mark.tier(sanitized="full")

UNTESTED = "--set cuda.self_test=no"


def check(options, **settings):
    assert conform("cuda", *options.split(), env=machine(**settings)) == []


def test_every_op_passes_and_between_them_the_cases_run_every_kernel():
    """Of the candidates that pass their self-tests, the suite's own cases get the first."""
    check("", trace="trace")
    ran = set(values(read_trace(), "kernel"))
    assert {"cutlass.64x64", "cutlass.64x256", "cutlass.128x256"} <= ran
    if not SANITIZED:
        log = (BUILD / "plugins/cuda/rt-cuda-kernels.log").read_text()
        assert set(re.findall(r"entry function '(\w+)'", log)) - ran == {"read_all", "make_ragged"}


@pytest.mark.parametrize(
    ("ops", "without"),
    [
        ("blocks,chains,projections", "cutlass.64x256"),
        ("blocks,chains,projections", "cutlass.64x256,cutlass.128"),
        ("linear,blocks,chains,projections,model", "cutlass"),
        ("norm,cached_attention,chains", "norm.warp,decode.mma"),
        ("matmul", "matmul.small,cublaslt"),
        ("blocks", "embed,norm.quantise"),
    ],
)
def test_the_later_candidates_pass_too(ops, without):
    check(f"--ops {ops} {UNTESTED} --set cuda.without={without}")


def test_keys_that_are_split_pass():
    check(f"--ops cached_attention,chains,blocks,model {UNTESTED}", multiprocessors=132)


@pytest.mark.tier("full")
def test_the_plain_kernels_pass():
    ops = "linear,norm,rope,glu,cached_attention,attention_gradient,training,chains,blocks,model"
    check(f"--ops {ops} --set cuda.kernels=plain")
