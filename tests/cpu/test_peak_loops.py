"""The loops that measure the arithmetic peak hold nothing but multiplies, at every vector level.

A loop that copies or spills its sums reads low, which flatters every share of the ceiling. Most
levels cannot be timed on the machine at hand, so this reads what GCC makes of them.
"""

import platform
import re

import pytest

from harness import ROOT, output_of

pytestmark = [
    pytest.mark.tier("full"),
    pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 host"),
]

AVX512BW = [f"-mavx512{part}" for part in ("f", "bw", "dq", "vl")]
AVX512 = [*AVX512BW, "-mavx512bf16", "-mavx512vnni"]
WITH_VNNI = [["vfmadd"], ["vpdpwssd"], ["vpdpbusd"]]
WITHOUT_VNNI = [["vfmadd"], ["vpmaddwd", "vpaddd"], ["vpmaddubsw", "vpaddw"]]
AMX = [f"-mamx-{part}" for part in ("tile", "bf16", "int8")]
# For each level: how to compile it, and the instructions that each of its loops repeats
LEVELS = {
    "AMX": (["gcc", *AVX512, "-mfma", *AMX], [["vfmadd"], ["tdpbf16ps"], ["tdpbsud"]]),
    "AVX512": (["gcc", *AVX512, "-mfma"], [["vfmadd"], ["vdpbf16ps"], ["vpdpbusd"]]),
    "AVX512VNNI": (["gcc", *AVX512BW, "-mavx512vnni", "-mfma"], WITH_VNNI),
    "AVX512BW": (["gcc", *AVX512BW, "-mfma"], WITHOUT_VNNI),
    "AVXVNNI": (["gcc", "-mavx2", "-mavxvnni", "-mfma"], WITH_VNNI),
    "AVX2": (["gcc", "-mavx2", "-mfma"], WITHOUT_VNNI),
    "NEON": (
        ["aarch64-linux-gnu-gcc", "-march=armv8.2-a+dotprod", "-fno-schedule-insns"],
        [["fmla"], ["sdot"]],
    ),
}
COUNTING = 3  # an increment, a comparison and the branch


def innermost_loops(assembly):
    """The mnemonics from each label to a branch back to it, with no label between."""
    for label, body in re.findall(r"^(\.L\d+):\n(.*?)(?=^\.L\d+:|\Z)", assembly, re.M | re.S):
        if branch := re.search(rf"\s{re.escape(label)}$", body, re.M):
            yield re.findall(r"^\t(?:{vex} )?([a-z]\w*)", body[: branch.end()], re.M)


@pytest.mark.parametrize("optimisation", ["-O2", "-O3"])
@pytest.mark.parametrize("level", LEVELS)
def test_a_peak_loop_only_multiplies(level, optimisation):
    compiler, wanted = LEVELS[level]
    assembly = output_of(
        *(*compiler, optimisation, f"-DCPU_{level}", "-std=gnu11", "-S", "-o", "-"),
        *(f"-I{ROOT}/plugins/cpu", f"-I{ROOT}/core/include", ROOT / "plugins/cpu/kernels/peak.c"),
    )
    loops = list(innermost_loops(assembly))
    for mnemonics in wanted:
        (loop,) = (loop for loop in loops if any(name.startswith(mnemonics[0]) for name in loop))
        others = [name for name in loop if not name.startswith(tuple(mnemonics))]
        assert len(others) <= COUNTING, mnemonics
