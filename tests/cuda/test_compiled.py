"""What the compiled kernels cost, by ptxas's report and their disassembly."""

import functools
import os
import re
import sysconfig
from pathlib import Path

import pytest

from gpu import KERNELS, launches
from harness import BUILD, ROOT, output_of

pytestmark = pytest.mark.tier(sanitized="never", reason="that build has no machine code")
TOOLS = Path(sysconfig.get_path("purelib"), "nvidia/cu13/bin")
IMAGE = BUILD / "plugins/cuda/rt-cuda-kernels.fatbin"
CUTLASS = BUILD / "lib/rt/librt-cutlass.so"
MOST_SHARE = 0.6

# The instructions that a card can issue while a byte arrives: four a cycle in each multiprocessor.
# They are the H100 SXM's at 1.755 GHz, which it holds under load, and the A100 SXM's.
BUDGETS = {"sm_90": 4 * 132 * 1.755e9 / 3350e9, "sm_80": 4 * 108 * 1.41e9 / 2039e9}


@functools.cache
def spills():
    """{(kernel, architecture): bytes of local memory and of spills}"""
    pattern = (
        r"entry function '(\w+)' for '(\w+)'\n.*\n"
        r"\s*(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes spill loads"
    )
    found = re.findall(pattern, IMAGE.with_suffix(".log").read_text())
    return {(name, arch): sum(map(int, sizes)) for name, arch, *sizes in found}


def oldest():
    """sm_75, or sm_70 with CUDA 12"""
    return min(architecture for _, architecture in spills())


@functools.cache
def disassembly(path, architecture):
    """{kernel: [(address, instruction)]}"""
    environment = os.environ | {"PATH": f"{TOOLS}:{os.environ['PATH']}"}
    text = output_of(TOOLS / "cuobjdump", "-sass", "-arch", architecture, path, env=environment)
    line = re.compile(r"^\s+/\*([0-9a-f]+)\*/\s+(.*?) ?;", re.M)
    return {
        part.split()[0]: [(int(address, 16), each) for address, each in line.findall(part)]
        for part in text.split("Function : ")[1:]
    }


def loops(code):
    """The instructions of each. What follows the last exit is rare paths, which jump back."""
    end = max(address for address, each in code if "EXIT" in each)
    for last, each in code:
        jump = re.search(r"\bBRA\b.* 0x([0-9a-f]+)$", each)
        if jump and int(jump[1], 16) <= last < end:
            yield [own for address, own in code if int(jump[1], 16) <= address <= last]


def main_loop(kernel, architecture, image=IMAGE):
    """The innermost that streams from memory."""
    found = loops(disassembly(image, architecture)[kernel])
    return min((loop for loop in found if any("LDG.E.EF" in each for each in loop)), key=len)


def share_of_issue_rate(loop, architecture):
    """At full bandwidth. Only the keys' and values' own bytes count, and not their steps."""
    widths = [re.search(r"LDG\.E\.EF(?:\.(\d+))?", each) for each in loop]
    streamed = sum(32 * int(width[1] or 32) // 8 for width in widths if width)
    return len(loop) / streamed / BUDGETS[architecture]


def test_every_kernel_is_built_for_every_architecture_and_no_hot_one_spills():
    names = {name for name, _ in spills()}
    newer = {(name, f"sm_{arch}") for name in names for arch in (80, 86, 89, 90)}
    assert {key for key in spills() if key[1] != oldest()} == newer
    assert {"decode_mma_int8_64", "decode_f32_128_8", "flash_128_biased", "attend_cached"} <= names
    hot = ("decode", "merge", "flash", "attend", "append", "norm", "quantise", "finish", "rope")
    hot += ("activate", "dropout", "accumulate", "adamw", "reduce")
    # These need all of a thread's registers for their sums and their two tiles of scores.
    full = re.compile(r"flash_gradient_\w+_(f32_\d+|128)|flash_f32_128")
    spilling = {name for (name, _), spilt in spills().items() if name.startswith(hot) and spilt}
    assert [name for name in spilling if not full.fullmatch(name)] == []


def test_cards_before_ampere_get_every_kernel_that_needs_none_of_its_instructions():
    portable = {
        name
        for name, code in disassembly(IMAGE, "sm_80").items()
        if not any(re.search("HMMA|LDSM|LDGSTS", each) for _, each in code)
    }
    assert oldest() in ("sm_70", "sm_75")
    assert {name for name, architecture in spills() if architecture == oldest()} == portable


@pytest.mark.parametrize("bits", [16, 8])
@pytest.mark.parametrize("size", [32, 64, 128])
def test_decode_keeps_up_with_memory_for_one_to_eight_queries(size, bits):
    for queries in range(1, 9):
        ran = launches(f"decode 1 17 {queries} {bits} {size}", multiprocessors=1)
        (kernel,) = [each for each in ran if each["kernel"].startswith("decode")]
        # One pass over the cache serves them all.
        held = 12 * 2 * 168 * (2 * size if bits == 16 else size + 4)
        (cache,) = [each for each in kernel["allocations"] if each["bytes"] == held]
        assert (cache["read"], cache["read_again"]) == (held // 168 * 17, 0)
        for architecture in BUDGETS:
            loop = main_loop(kernel["kernel"], architecture)
            assert spills()[kernel["kernel"], architecture] == 0
            assert sum("HMMA" in each for each in loop) == 3 * size // 16
            share = share_of_issue_rate(loop, architecture)
            assert share <= MOST_SHARE
    print(
        f"{kernel['kernel']}: "
        f"{share_of_issue_rate(main_loop(kernel['kernel'], 'sm_90'), 'sm_90'):.0%}"
    )


def test_so_do_the_fallbacks_which_take_one_query_at_a_time():
    for name in [f"decode_{kind}_{size}_1" for kind in ("bf16", "int8") for size in (32, 64, 128)]:
        assert share_of_issue_rate(main_loop(name, "sm_90"), "sm_90") <= MOST_SHARE


def test_four_queries_without_the_tensor_cores_would_not():
    kernel = "KERNEL(slow, cached_arguments, 128, 2) { decode<BYTE_WIDTH, 4, 4>(a); }"
    header = (KERNELS / "decode.cuh").read_text().split("DECODE_KERNELS(32)")[0]
    Path("slow.cu").write_text(f"{header}{kernel}\n#endif\n")
    nvcc = re.search("RT_NVCC:FILEPATH=(.*)", (BUILD / "CMakeCache.txt").read_text())[1]
    folders = [f"-I{each}" for each in (KERNELS, ROOT / "plugins", ROOT / "core/include")]
    output_of(
        nvcc, "-std=c++17", "-fatbin", "-arch=sm_90", *folders, "slow.cu", "-o", "slow.fatbin"
    )
    loop = main_loop("slow", "sm_90", Path("slow.fatbin").resolve())
    assert share_of_issue_rate(loop, "sm_90") > 2 * MOST_SHARE


@pytest.mark.skipif(not CUTLASS.exists(), reason="CUTLASS was not built")
def test_the_fused_products_use_hopper_s_own_instructions_and_spill_nothing_among_them():
    kernels = disassembly(CUTLASS, "sm_90a")
    assert len(kernels) == 6
    for code in kernels.values():
        assert any("UTMALDG" in each for _, each in code)
        loop = min((loop for loop in loops(code) if any("GMMA" in each for each in loop)), key=len)
        assert not any(re.search(r"\b(LDL|STL)\b", each) for each in loop)
    # ptxas says so if it cannot keep several of their products in flight.
    assert "serialized" not in (BUILD / "plugins/cuda/fused/rt-cutlass.log").read_text()
