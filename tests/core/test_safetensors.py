"""The reader takes what the safetensors library writes, and trusts nothing."""

import json
import os
import random
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from harness import TINY, refuse, run, succeed
from models import tiny_tensors, write_model

pytestmark = pytest.mark.tier("quick")

WHOLE = (TINY / "model.safetensors").read_bytes()
END = 8 + struct.unpack("<Q", WHOLE[:8])[0]
HEADER, DATA = json.loads(WHOLE[8:END]), WHOLE[END:]
JOB = ["generate", "-n", 1, "--length", 2, "-o", "a.fastq", "--model"]


def output_of(model):
    shutil.copy(TINY / "config.json", ".")
    return succeed("logits", "--model", model).stdout


def write_raw(header, data=DATA):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    Path("m.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
    return "m.safetensors"


def write_shards(change=lambda index: index):
    tensors = tiny_tensors()
    index = {name: f"part-{at % 3}.safetensors" for at, name in enumerate(tensors)}
    for shard in set(index.values()):
        save_file({name: tensors[name] for name in index if index[name] == shard}, shard)
    Path("model.safetensors.index.json").write_text(json.dumps({"weight_map": change(index)}))
    return "."


def test_f16_gives_what_its_widened_values_give():
    narrow = {name: tensor.astype("f2") for name, tensor in tiny_tensors().items()}
    wide = {name: tensor.astype("f4") for name, tensor in narrow.items()}
    assert output_of(write_model(narrow, "narrow")) == output_of(write_model(wide, "wide"))


def test_bf16_at_an_odd_offset_gives_what_its_widened_values_give():
    header = {
        name: {**entry, "dtype": "BF16", "data_offsets": [at // 2 for at in entry["data_offsets"]]}
        for name, entry in HEADER.items()
        if name != "__metadata__"
    }
    text = json.dumps({"__metadata__": {"format": "pt"}, **header}).encode()
    narrow = write_raw(
        text + b" " * (1 - len(text) % 2), np.frombuffer(DATA, "<u2")[1::2].tobytes()
    )
    wide = {k: (v.view("u4") & 0xFFFF0000).view("f4") for k, v in tiny_tensors().items()}
    assert output_of(narrow) == output_of(write_model(wide))


def test_shards_give_what_one_file_gives():
    assert output_of(write_shards()) == output_of(TINY)
    assert output_of("model.safetensors.index.json") == output_of(TINY)


def test_faults_in_shards_are_named():
    refuse(2, "must be a file name", *JOB, write_shards(lambda index: index | {"x": "../a"}))
    refuse(2, "must be a file name", *JOB, write_shards(lambda index: index | {"x": 3}))
    refuse(2, "gone: cannot open", *JOB, write_shards(lambda index: index | {"x": "gone"}))
    refuse(2, "no 'weight_map'", *JOB, write_shards(lambda index: None))
    save_file({"norm.weight": np.ones(128, "f4")}, "again")
    refuse(2, "'norm.weight' is there twice", *JOB, write_shards(lambda i: i | {"x": "again"}))


@pytest.mark.parametrize("size", [1, 8, 9, 100, END - 1, END, END + 1, len(WHOLE) - 1])
def test_a_truncated_file_is_called_that(size):
    Path("m.safetensors").write_bytes(WHOLE[:size])
    refuse(2, "truncated", *JOB, "m.safetensors")


@pytest.mark.parametrize(
    ("lie", "words"),
    [
        ({"shape": [129]}, "is F32 [129], which takes 516 bytes"),
        ({"shape": [-128]}, "bad shape"),
        ({"shape": [128.0]}, "bad shape"),
        ({"shape": [2**62, 4, 128]}, "bad shape"),
        ({"shape": [0, 2**62]}, "bad shape"),
        ({"shape": [1] * 6 + [128]}, "bad shape"),
        ({"shape": [2**64]}, "not valid JSON"),
        ({"dtype": "F16"}, "takes 256 bytes"),
        ({"dtype": "Q4"}, "unknown type 'Q4'"),
        ({"dtype": 4}, "lacks a proper dtype"),
        ({"data_offsets": [0]}, "lacks a proper dtype, shape or data_offsets"),
        ({"data_offsets": [512, 0]}, "its offsets are 512 and 0"),
        ({"data_offsets": [-512, 0]}, "its offsets are -512 and 0"),
        ({"data_offsets": [-(2**63), 2**63 - 1]}, "its offsets are"),
        ({"data_offsets": [2**62, 2**62 + 512]}, "past the end of the file"),
        ({"data_offsets": [4, 516]}, "overlaps"),
    ],
)
def test_a_lie_about_a_tensor_is_caught(lie, words):
    refuse(2, words, *JOB, write_raw(HEADER | {"norm.weight": HEADER["norm.weight"] | lie}))


@pytest.mark.parametrize(
    ("header", "data", "words"),
    [
        (HEADER, DATA + b"x", "the last 1 bytes belong to no tensor"),
        ({k: v for k, v in HEADER.items() if k != "lm_head.weight"}, DATA, "leaves a gap"),
        (b'{"a": 1, "a": 2}', b"", "duplicate object key"),
        (b'{"a": ' + b"[" * 100_000, b"", "not valid JSON"),
        (b"{}", b"", "no tensors"),
    ],
    ids=range(5),
)
def test_a_lie_about_the_whole_is_caught(header, data, words):
    refuse(2, words, *JOB, write_raw(header, data))


def test_a_header_over_the_limit_is_refused_unread():
    with open("m.safetensors", "wb") as file:
        file.write(struct.pack("<Q", 10**8 + 1) + b"{")
        file.truncate(2 * 10**8)
    refuse(2, "over the limit of 100 MB", *JOB, "m.safetensors")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "the file is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\n<!DOCTYPE html><html>Not found</html>", "a web page, not the weights"),
        (b'{"error":{"code": 404}}', "not a shard index"),
        (b"\x1f\x8b" + bytes(99), "a gzip file; unpack it first"),
        (b"GGUF" + bytes(99), "a GGUF file"),
        (b"\x89HDF" + bytes(99), "an HDF5 file"),
        (b"Entry not found", "not a safetensors or PyTorch file"),
        (b"\xff" * 8 + b"{}", "the header claims 18446744073709551615 bytes"),
    ],
)
def test_another_kind_of_file_is_told_apart(content, words):
    Path("m").write_bytes(content)
    refuse(2, words, *JOB, "m")


@pytest.mark.parametrize("start", [b"\x80\x02", b"{\x20", b"<\x20"])
def test_a_header_whose_length_looks_like_another_format_is_read(start):
    text = json.dumps(HEADER).encode().ljust(2**16 + int.from_bytes(start, "little"))
    assert output_of(write_raw(text)) == output_of(TINY)


def test_a_path_with_no_model_is_explained():
    refuse(2, "gone: cannot open the model: No such file or directory; 'rt models'", *JOB, "gone")
    refuse(2, "the folder has neither model.safetensors nor", *JOB, ".")
    os.mkfifo("pipe")
    refuse(2, "pipe: not a regular file", *JOB, "pipe")
    (write_model() / "config.json").write_text('{"hidden_dim": 128,}')
    refuse(2, "model/config.json: the file is not valid JSON", *JOB, "model")


def test_a_config_with_a_byte_order_mark_is_read():
    config = write_model() / "config.json"
    config.write_text(config.read_text(), encoding="utf-8-sig")
    assert output_of("model") == output_of(TINY)


def test_random_damage_to_the_header_is_refused_or_harmless():
    generator = random.Random(0)
    expected = output_of(TINY)
    for _ in range(150):
        damaged = bytearray(WHOLE)
        damaged[generator.randrange(END)] = generator.choice(b'0123456789-,[]{}":\0\xff')
        Path("m").write_bytes(damaged)
        done = run("logits", "--model", "m")
        assert (done.returncode, done.stdout) in [(0, expected), (2, "")], done.stderr
