"""Protein models on lavapipe. test_protein_goldens.py has every layout."""

import h5py
import pytest

from backends import options_for
from harness import BOUNDS, relative_error, succeed
from proteins import ESM2, PROTEINS, T5, expected


@pytest.mark.tier(sanitized="never", reason="slow")
@pytest.mark.parametrize(
    ("model", "precision", "kinds"),
    [(ESM2, "f32", "mean,per_tok,contacts"), (T5, "bf16", "mean,per_tok")],
)
def test_embeddings_match_the_original_s_with_nothing_expanded(model, precision, kinds):
    job = ["embed", "--model", model, PROTEINS, "--include", kinds, "--precision", precision]
    done = succeed(*job, "--layers", "1,2", "--batch", 30, "-o", "o.h5", **options_for("vulkan"))
    assert done.stdout == ""
    assert "primitives" not in done.stderr
    with h5py.File("o.h5") as file:
        shared = {name: right for name, right in expected(model).items() if name in file}
        assert len(shared) >= 11
        for name, right in shared.items():
            assert relative_error(file[name][:], right) < BOUNDS[precision]
