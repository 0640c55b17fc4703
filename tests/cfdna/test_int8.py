"""int8 weights and the int8 cache on all three backends, with the trained demo model."""

import json

import pytest

from backends import on_each_backend, options_for
from harness import reads, succeed, usually

pytestmark = pytest.mark.tier("quick")


@on_each_backend
@pytest.mark.parametrize(
    ("precision", "cache"),
    usually([("int8", "int8")], [("int8", "int8"), ("int8", "bf16"), ("f32", "int8")]),
)
def test_the_logits_stay_close_to_f32_s(precision, cache, backend):
    (read,) = reads("-n", 1, "--length", 40, "--seed", 1)
    tokens = "18,35,52,4," + ",".join(str("ACGT".index(base)) for base in read)
    job = ["logits", "--tokens", tokens, "--precision", precision, "--cache-precision", cache]
    done = succeed("bench", "quality", *job, "--json", **options_for(backend))
    assert "primitives" not in done.stderr
    assert "warning" not in done.stderr
    report = json.loads(done.stdout)
    assert (report["precision"], report["cache_precision"]) == (precision, cache)
    print(backend, report)
    assert 1e-8 < report["mean_kl"] < 0.002
