"""Writes the genome for conf/train/cfdna-demo.ini, without the blocks that the tests hold out.

Usage: python scripts/demo_data.py 22_20-21M.fa > demo.fa
"""

import re
import sys
from pathlib import Path

BLOCK = 10_000


def read_blocks(fasta: Path) -> list[str]:
    bases = "".join(fasta.read_text().splitlines()[1:]).upper()
    return re.findall(f"[ACGT]{{{BLOCK}}}", bases)


if __name__ == "__main__":
    for at, block in enumerate(read_blocks(Path(sys.argv[1]))):
        if at % 20 != 15:
            print(f">block{at}\n{block}")
