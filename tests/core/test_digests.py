"""A large model's hash is remembered, but never for other bytes."""

import hashlib
import json
import mmap
import os
import shutil
import time
from pathlib import Path

import pytest

import proteins
from harness import output_of, succeed

SETTLING_SECONDS = 3.1


@pytest.fixture
def weights():
    """Spaces after the header make the file large."""
    if output_of("stat", "--file-system", "--format=%T", ".").strip() == "tmpfs":
        pytest.skip("nothing on tmpfs is remembered")
    path = Path(shutil.copytree(proteins.ESM2, "model")) / "model.safetensors"
    data = path.read_bytes()
    size, spaces = int.from_bytes(data[:8], "little"), 1 << 24
    header = (size + spaces).to_bytes(8, "little") + data[8 : 8 + size] + b" " * spaces
    path.write_bytes(header + data[8 + size :])
    return path


def recorded():
    job = ["embed", "--model", "model", proteins.write({"a": "MKT"}), "-o", "a.tsv"]
    succeed(*job, env={"XDG_CACHE_HOME": str(Path("cache").resolve())})
    return json.loads(Path("a.tsv.rt.json").read_text())["job"]["model_sha256"]


def digest_of(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def test_the_hash_is_remembered_until_the_file_is_written(weights):
    time.sleep(SETTLING_SECONDS)
    assert recorded() == digest_of(weights)
    (reminder,) = Path("cache/rt/digests-1").iterdir()
    for planted, expected in ("a" * 64, "a" * 64), ("a" * 63, digest_of(weights)):
        reminder.unlink()
        reminder.symlink_to(planted)
        assert recorded() == expected

    reminder.unlink()
    reminder.symlink_to(digest_of(weights))
    before = weights.stat()
    with weights.open("r+b") as file:
        file.seek(100_000)  # between two samples
        file.write(b"\t")
    os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert recorded() == digest_of(weights)
    time.sleep(SETTLING_SECONDS)
    assert recorded() == digest_of(weights)


def test_a_second_write_through_a_mapping_is_seen(weights):
    with weights.open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        for blank in b"\t\n":
            mapped[100_000] = blank
            time.sleep(SETTLING_SECONDS)
            assert recorded() == digest_of(weights)
