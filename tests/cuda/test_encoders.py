"""What an ESM-2 layer costs on CUDA, by the harness's counters."""

import numpy as np
import pytest

import proteins
from gpu import traced
from harness import succeed

pytestmark = pytest.mark.tier(sanitized="never", reason="slow, and the counts are the same")

# ESM-2 650M's proportions: heads of 64, and a batch of three tokens for each channel.
WIDTH, TOKENS = 64, 192
# With no fusion: two norms from f32 to bf16, and RoPE on two widths and GELU on four, in bf16.
UNFUSED_BYTES = TOKENS * WIDTH * (2 * (4 + 2) + 2 * (2 + 2) + 4 * (2 + 2))


def model_of(layers):
    def resized(tensors):
        draw = np.random.default_rng(1)
        sizes = {48: WIDTH, 40: 4 * WIDTH}
        made = {}
        for name, tensor in tensors.items():
            shape = [sizes.get(extent, extent) for extent in tensor.shape]
            if "inv_freq" not in name and "contact" not in name and "layer.1." not in name:
                for layer in range(layers):
                    numbers = draw.normal(size=shape) / np.sqrt(np.prod(shape[1:]))
                    made[name.replace("layer.0.", f"layer.{layer}.")] = numbers.astype("f")
        return made

    sizes = {"hidden_size": WIDTH, "intermediate_size": 4 * WIDTH, "num_attention_heads": 1}
    return proteins.changed_model(resized, num_hidden_layers=layers, **sizes)


def cost_of(layers, *arguments, **settings):
    """The launches, and the bytes that are moved outside the products and attention."""
    records = [proteins.random_protein(TOKENS // 4 - 2, seed) for seed in range(4)]
    fasta = proteins.write("".join(f">{i}\n{each}\n" for i, each in enumerate(records)))
    job = ["embed", fasta, "--model", model_of(layers), "--precision", "bf16"]
    done, events = traced(*job, "--backend", "cuda", *arguments, **settings)
    expected = proteins.numbers_of(succeed(*job).stdout)
    assert np.linalg.norm(proteins.numbers_of(done.stdout) - expected) < 0.01 * np.linalg.norm(
        expected
    )
    launches = [each for each in events if "kernel" in each or "product" in each]
    others = [
        each
        for each in launches
        if not each.get("kernel", "flash").startswith(("flash", "cutlass"))
    ]
    moved = [
        each["read"] - each["read_again"] + each["written"]
        for kernel in others
        for each in kernel["allocations"]
    ]
    return np.array([len(launches), sum(moved)])


def test_on_hopper_a_layer_takes_7_launches_and_moves_under_half_of_the_unfused_bytes():
    launches, moved = cost_of(2) - cost_of(1)
    print(f"{launches} launches, and {moved / UNFUSED_BYTES:.0%} of the unfused bytes")
    assert launches == 7
    assert moved < UNFUSED_BYTES / 2


def test_without_fused_products_it_moves_them_all():
    launches, moved = cost_of(2, architecture=80) - cost_of(1, architecture=80)
    assert moved == pytest.approx(UNFUSED_BYTES, rel=0.15)
    assert launches == 10
