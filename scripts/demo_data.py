"""Writes the genome that the demo model trains on, and the held-out test data.

The input is 22_20-21M.fa from the examples of Debian's hisat2 package. Its called bases are cut
into blocks of 10 kb, and one in twenty is held out.

Usage: python scripts/demo_data.py 22_20-21M.fa > demo.fa
"""

import json
import re
import sys
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BLOCK, SCORED_LENGTH = 10_000, 165


def reverse_complement(bases: str) -> str:
    return bases.translate(str.maketrans("ACGT", "TGCA"))[::-1]


def main() -> None:
    bases = "".join(Path(sys.argv[1]).read_text().splitlines()[1:]).upper()
    blocks = re.findall(f"[ACGT]{{{BLOCK}}}", bases)
    kept = {at: block for at, block in enumerate(blocks) if at % 20 != 15}
    strands = [*kept.values(), *map(reverse_complement, kept.values())]
    triplets = Counter(strand[at : at + 3] for strand in strands for at in range(BLOCK - 2))
    held_out = {
        "training_triplets": dict(sorted(triplets.items())),
        "fragments": re.findall(f"[ACGT]{{{SCORED_LENGTH}}}", " ".join(blocks[15::20])),
    }
    (ROOT / "tests/data/chr22-held-out.json").write_text(json.dumps(held_out, indent=0) + "\n")
    for at, block in kept.items():
        print(f">block{at}\n{block}")


if __name__ == "__main__":
    main()
