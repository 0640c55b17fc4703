"""The package beside PyTorch, which brings its own OpenMP and BLAS."""

import pytest

from harness import TINY, reads
from package import run_script

pytestmark = pytest.mark.tier("full")


@pytest.mark.parametrize("first", ["import torch", "rt.generate(1, model=TINY, length=5, **CPU)"])
def test_either_may_load_first(first):
    done = run_script(f"""
        {first}
        import numpy, torch
        from rt_runtime.cfdna_gen import CfDNACausalLM, CfDNAGenerator
        torch.set_num_threads(2)
        square = torch.ones(300, 300)
        assert (square @ square)[0, 0] == 300
        print(*rt.generate(3, model=TINY, length=30, seed=1, backend="cpu", threads=2).sequences)
        model = DATA + "/protein-tiny/esm2-hub"
        rt.embed(["MKTAYIAKQR"], model=model, include="contacts", backend="cpu", threads=2)
        assert ((square @ square)[0, 0], torch.get_num_threads()) == (300, 2)

        generator = CfDNAGenerator.from_pretrained(TINY, torch.device("cpu"))
        def draw(seed):
            torch.manual_seed(seed)
            return [generator.generate(4, torch.tensor([30] * 4), allow_short=False) for _ in "ab"]
        once = draw(1)
        assert once == draw(1) != draw(2) and once[0] != once[1]

        decoder = CfDNACausalLM.from_pretrained(TINY, "cpu")
        given = [[18, 35, 52]], [4], [0.42], [0.1]
        ids = decoder.generate(*map(torch.tensor, given), max_length=8, seed=1)
        assert ids.dtype == torch.int64
        assert ids.tolist() == decoder.generate(*given, max_length=8, seed=1).tolist()
    """)
    assert done.stdout.split() == reads("--model", TINY, "-n", 3, "--length", 30, "--seed", 1)
