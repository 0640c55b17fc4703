"""Both levels on Arm, and the choice of level on older x86 processors, under qemu."""

import json
import os
import platform

import numpy as np
import pytest

from harness import (
    BOUNDS,
    BUILD,
    GOLDENS,
    ROOT,
    TINY,
    command,
    conditions,
    output_of,
    relative_error,
)

pytestmark = [
    pytest.mark.tier("full"),
    pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 host"),
]


def check_goldens(*program):
    case = GOLDENS[0]
    job = ["logits", "--model", TINY, "--tokens", ",".join(map(str, case["tokens"]))]
    for precision, bound in BOUNDS.items():
        text = output_of(*program, *job, *conditions(**case), "--precision", precision)
        assert relative_error(np.loadtxt(text.splitlines()), case["logits"]) < bound
    job = ["generate", "--model", TINY, "-n1", "--seed=1", "--temperature=0", "--precision=f32"]
    assert output_of(*program, *job, *conditions(**GOLDENS[1])).split()[1] == GOLDENS[1]["greedy"]


@pytest.mark.parametrize(("processor", "level"), [("Nehalem", "portable"), ("Haswell", "avx2")])
def test_an_older_x86_gets_a_level_that_it_can_run(processor, level):
    program = ["qemu-x86_64", "-cpu", processor, *command()]
    assert f"({level}, " in output_of(*program, "plugins")
    check_goldens(*program)


def test_the_whole_project_builds_for_arm_and_each_level_passes():
    sysroot = BUILD / "arm-root"
    headers = f"{sysroot}/usr/include"
    libraries = f"{sysroot}/usr/lib/aarch64-linux-gnu"
    search = f"{libraries}:{libraries}/openblas-pthread:{sysroot}/lib/aarch64-linux-gnu"
    output_of(
        *("cmake", "-S", ROOT, "-B", "arm", "-G", "Ninja", "-DRT_WERROR=ON"),
        *("-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_SYSTEM_PROCESSOR=aarch64"),
        *("-DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc", f"-DCMAKE_FIND_ROOT_PATH={sysroot}"),
        f"-DCMAKE_EXE_LINKER_FLAGS=-Wl,-rpath-link,{search}",
        f"-DCMAKE_C_FLAGS=-isystem {headers} -isystem {headers}/aarch64-linux-gnu",
        env=os.environ
        | {
            "PKG_CONFIG_SYSROOT_DIR": str(sysroot),
            "PKG_CONFIG_LIBDIR": f"{libraries}/pkgconfig:{libraries}/openblas-pthread/pkgconfig",
        },
    )
    output_of("cmake", "--build", "arm")
    qemu = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-E", f"LD_LIBRARY_PATH={search}"]
    for processor, level in (("cortex-a72", "portable"), ("neoverse-n1", "neon")):
        program = [*qemu, "-cpu", processor, "arm/bin/rt", "--backend", "cpu"]
        report = json.loads(output_of(*program, "check-backend", "cpu", "--json"))
        assert report["detail"].startswith(f"{level}, ")
        assert report["passed"]
        assert not any(check["expanded"] for check in report["checks"])
        check_goldens(*program)
        job = ["generate", "--model", TINY, "--seed=1", "-n20", "--length=9", "--precision=int8"]
        assert len({output_of(*program, *job, "--batch", batch) for batch in (1, 3, 20)}) == 1
