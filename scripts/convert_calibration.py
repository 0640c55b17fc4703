#!/usr/bin/env python3
"""Converts GenoLeWM's calibration.parquet to the JSON that rt reads. It needs pyarrow."""

import argparse
import hashlib
import json
import sys
from pathlib import Path

COLUMNS = ["bucket_id", "n_calibration", "cdf", "sigma_grid"]


def convert(folder: Path, output: Path) -> None:
    from pyarrow import parquet

    part = json.loads((folder / "manifest.json").read_bytes())["calibration"]
    source = folder / part["file"]
    digest = hashlib.sha256(source.read_bytes()).hexdigest()
    if part["hash"] != f"sha256:{digest}":
        raise ValueError(f"the SHA-256 of {source} is not the manifest's")
    buckets = parquet.read_table(source, columns=COLUMNS).to_pylist()
    table = {"format_version": 1, "source_sha256": digest, "buckets": buckets}
    partial = output.with_name(f"{output.name}.part")
    partial.write_text(json.dumps(table, allow_nan=False) + "\n")
    partial.replace(output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the model's, with manifest.json")
    parser.add_argument("-o", "--output", type=Path, help="by default FOLDER/calibration.json")
    given = parser.parse_args()
    output = given.output or given.folder / "calibration.json"
    try:
        convert(given.folder, output)
    except ImportError:
        sys.exit("This needs pyarrow: pip install pyarrow")
    except (OSError, ValueError, KeyError, TypeError) as fault:
        sys.exit(f"{given.folder}: cannot convert its table: {fault!r}")
    print(output)


if __name__ == "__main__":
    main()
