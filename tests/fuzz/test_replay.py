"""The fuzz targets on their seeds, and on any input that is kept in findings/TARGET."""

from pathlib import Path

import pytest
import seeds

from harness import BUILD, output_of

pytestmark = pytest.mark.tier("quick")

FINDINGS = Path(__file__).with_name("findings")


def replay(target, *paths):
    return output_of(BUILD / f"tests/fuzz/fuzz-{target}", *paths, timeout=300).split()


@pytest.mark.parametrize("target", seeds.TARGETS)
def test_a_target_reads_its_seeds_to_the_end_and_survives_damaged_files(target):
    paths = seeds.write(target, Path())
    assert replay(target, *paths) == ["1"] * len(paths)
    for path in paths:
        whole = path.read_bytes()
        path.write_bytes(whole[: len(whole) // 2] + b"\xff(")
    assert "0" in replay(target, *paths, *FINDINGS.glob(f"{target}/*"))
