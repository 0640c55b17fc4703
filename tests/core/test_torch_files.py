"""The reader takes what torch.save writes, runs none of it, and trusts nothing."""

import argparse
import collections
import io
import json
import os
import pickle
import random
import zipfile
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from harness import refuse
from inspector import attempt, check_tensors, settings, tensors
from torch_files import Call, instance, pickled, save, view, write_zip

pytestmark = pytest.mark.tier("quick")

BLOCK = np.arange(120, dtype="f4")
A, B = np.array([[1, 2, 3], [4, 5, 6]], "f4"), np.array([0.5, -7], "f2")
FORMATS = pytest.mark.parametrize("old", [False, True], ids=["zip", "old"])


def refuse_file(words, path):
    refuse(2, words, "logits", "--model", path)


def omegaconf(value, parent=None):
    kind = "dictconfig.DictConfig" if isinstance(value, dict) else "nodes.AnyNode"
    node = instance(f"omegaconf.{kind}", _metadata=instance("omegaconf.base.Metadata", key=1))
    node._parent = parent
    if isinstance(value, dict):
        node._content = {key: omegaconf(inner, node) for key, inner in value.items()}
    else:
        node._val = value
    return node


@FORMATS
def test_views_of_one_storage_are_read_as_numpy_reads_them(old):
    cube = BLOCK.reshape(4, 5, 6)
    halves = BLOCK.astype("f2")
    views = {
        "whole": cube,
        "twin": cube,
        "offset": BLOCK[100:],
        "transposed": BLOCK.reshape(10, 12).T,
        "columns": cube[1:, :, 2:5],
        "permuted": cube.transpose(2, 0, 1)[::2],
        "broadcast": np.broadcast_to(BLOCK[3:6], (4, 3)),
        "scalar": BLOCK[7:8].reshape(()),
        "empty": cube[:, :0],
        "halves": halves.reshape(10, 12)[2:].T,
    }
    check_tensors(save(views, old=old), views)


@FORMATS
def test_bf16_is_widened_and_other_types_are_listed_but_refused(old):
    found = tensors(
        save(
            {
                "ids": np.arange(3),
                "b": np.array([0x3F80, 0xC040], "u2"),
                "negated": view(A, 0, (6,), (1,), {"neg": True}),
            },
            old=old,
        )
    )
    assert found["b"].tolist() == [1, -3]
    assert "'ids' is I64; expected F32, F16 or BF16" in found["ids"]
    assert "'negated' is a negated view" in found["negated"]


@FORMATS
@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_a_training_checkpoint_gives_its_weights_and_settings(old, protocol):
    weights = collections.OrderedDict({"encoder.a": A, "b": B, "_extra_state": io.BytesIO(b"x")})
    weights._metadata = {"": {"version": 1}}
    expected = {
        "args.arch": "röberta",
        "args.layers": 33,
        "args.dropout": True,
        "args.rate": 2.5e-4,
        "cfg.model.heads": 20,
        "cfg.model.inner.negative": -70000,
        "cfg.task": "mlm",
        "steps": 2**40,
        "by_layer.7": -1,
        "loss": -1.375,
        "narrow": -0.25,
        "count": -200,
        "best": False,
    }
    contents = {
        "args": argparse.Namespace(arch="röberta", layers=33, dropout=True, rate=2.5e-4, no=None),
        "cfg": omegaconf(
            {"model": argparse.Namespace(heads=20, inner={"negative": -70000}), "task": "mlm"}
        ),
        "model": weights,
        "optimizer": {"state": {0: {"exp_avg": BLOCK}}, "param_groups": [{"lr": 0.1}]},
        "rng": np.arange(4),
        "steps": 2**40,
        "by_layer": {7: -1, (1, 2): 3},
        "loss": np.float64(-1.375),
        "narrow": np.float32(-0.25),
        "count": np.int16(-200),
        "best": np.bool_(False),
        "nan": float("nan"),
        "huge": 2**80,
        "others": [{1}, frozenset([2]), bytearray(b"x"), b"y" * 300, 1j, Path("a"), range(3)],
    }
    path = save(contents, old=old, protocol=protocol)
    check_tensors(path, {"encoder.a": A, "b": B})
    absent = ["args.no", "nan", "huge", "others", "cfg._metadata.key", "layers"]
    assert settings(path, *expected, *absent) == expected


@pytest.mark.parametrize("wrapper", ["model", "state_dict", "model_state_dict"])
def test_a_wrapper_is_taken_off_and_what_lies_beside_it_is_not_listed(wrapper):
    contents = {"model": {"layers": 2}, "ema": {"a": B}, wrapper: {"_orig_mod.a": A}}
    check_tensors(save(contents), {"a": A})


def test_without_a_wrapper_nested_dicts_give_dotted_names_and_optimisers_none():
    contents = {
        "model.a": A,
        "decoder_state_dict": {"net._orig_mod.b": B, "deeper": {3: A}},
        "adam": {"state": {0: {"exp_avg": A}}, "param_groups": []},
        "enc_optimizer_state_dict": {"moments": A},
    }
    expected = {"model.a": A, "decoder_state_dict.net.b": B, "decoder_state_dict.deeper.3": A}
    check_tensors(save(contents), expected)


def test_parameters_and_subclasses_are_tensors():
    function, arguments = view(A, 1, (2,), (3,)).recipe
    contents = {
        "parameter": Call("torch._utils._rebuild_parameter", A, True, {}),
        "subclass": Call("torch._tensor._rebuild_from_type_v2", function, dict, arguments, {}),
    }
    check_tensors(save(contents), {"parameter": A, "subclass": [2, 5]})


def test_python_2_s_spellings_are_read():
    check_tensors(save(Call("python2.OrderedDict", [["a", A], ["b", B]])), {"a": A, "b": B})
    text, storages = pickled({"a": A})
    more = b"U\x05stepsI8589934592\nsT\x03\0\0\0old(cold\nClass\no}U\x01xU\x01ysbs."
    path = write_zip("m.pt", text[:-1] + more, storages)
    assert settings(path, "steps", "old.x") == {"steps": 2**33, "old.x": "y"}


def test_config_json_wins_over_the_pickle():
    save({"a": A, "heads": 1, "width": 2, "depth": 3, "args": {"arch": "old", "rate": 0.5}})
    Path("config.json").write_text('{"heads": 9, "width": null, "args": {"arch": "new"}}')
    expected = {"heads": 9, "width": 2, "depth": 3, "args.arch": "new", "args.rate": 0.5}
    assert settings("m.pt", *expected) == expected


def test_nothing_is_executed():
    class Command:
        def __reduce__(self):
            return os.system, ("touch ran",)

    check_tensors(save({"a": A, "trap": Command()}), {"a": A})
    assert not Path("ran").exists()


def test_storages_past_4_gb_are_found():
    path = save({"a": A, "b": B}, hole=5 << 30)
    assert zipfile.ZipFile(path).getinfo("archive/data/0").header_offset > 1 << 32
    check_tensors(path, {"a": A, "b": B})
    os.remove(path)


def test_an_archive_with_every_number_in_zip64_form_and_a_comment_is_read(monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1)
    with zipfile.ZipFile(save({"a": A, "b": B}), "a") as archive:
        archive.comment = b"x" * 65535
    check_tensors("m.pt", {"a": A, "b": B})


def test_the_format_is_told_by_content_even_among_shards():
    save({"a": A}, "one.safetensors")
    save({"b": B}, "two.json", old=True)
    save_file({"c": BLOCK}, "three.bin")
    shards = {"a": "one.safetensors", "b": "two.json", "c": "three.bin"}
    Path("pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": shards}))
    check_tensors(".", {"a": A, "b": B, "c": BLOCK})
    check_tensors("two.json", {"b": B})
    os.rename("pytorch_model.bin.index.json", "index")
    check_tensors("index", {"a": A, "b": B, "c": BLOCK})


@pytest.mark.parametrize(
    "names",
    [
        ["model.safetensors", "pytorch_model.bin", "model.pt"],
        ["pytorch_model.bin", "model.pt", "other.safetensors"],
        ["model.pt", "best_model.pt"],
        ["esm.pt", "esm-contact-regression.pt", "training_args.bin", "optimizer.pt", "._esm.pt"],
        ["net.safetensors", "net.bin"],
        ["data/weights/esmc.pth", "data/other.pt", "README.md"],
    ],
    ids=lambda names: names[0],
)
def test_a_folder_opens_the_first_of_these_with_its_config(names):
    for name in names:
        save({name: A}, f"folder/{name}")
    Path("folder/config.json").write_text('{"heads": 3}')
    check_tensors("folder", {names[0]: A})
    assert settings("folder/", "heads") == {"heads": 3}
    check_tensors(f"folder/{names[1]}", {names[1]: A})


def test_a_folder_with_several_models_asks_for_one():
    save({"a": A}, "epoch_2.pt")
    save({"a": A}, "epoch_1.pt")
    refuse_file("several weight files, such as epoch_1.pt and epoch_2.pt; add the name", ".")


@FORMATS
@pytest.mark.parametrize(
    ("lie", "words"),
    [
        ((1, (6,), (1,)), "reaches past the end of its storage, which has 24 bytes"),
        ((0, (2, 3), (4, 1)), "reaches past the end"),
        ((2**48, (1,), (1,)), "reaches past the end"),
        ((0, (2**16 + 1,), (2**48,)), "reaches past the end"),
        ((-1, (6,), (1,)), "has a bad shape"),
        ((5, (6,), (-1,)), "has a bad shape"),
        ((2**64, (1,), (1,)), "has a bad shape"),
        ((0, (2**40, 2**40), (0, 0)), "has a bad shape"),
        ((0, (1,) * 7, (1,) * 7), "has a bad shape"),
        ((0, (2, 3), (1,)), "has a bad shape"),
        ((0, "ab", (1, 1)), "has a bad shape"),
    ],
)
def test_a_lie_about_a_tensor_is_caught(old, lie, words):
    refuse_file(f"m.pt: tensor 'a' {words}", save({"a": view(A, *lie)}, old=old))


def test_faults_of_the_container_are_named():
    text, storages = pickled({"a": A})
    refuse_file("needs storage '0', which is not in the file", write_zip("m", text))
    refuse_file("reaches past the end", write_zip("m", text, {"0": A[0]}))
    refuse_file("no storage of a known type", write_zip("m", text.replace(b"Float", b"Goat")))
    refuse_file("big-endian", write_zip("m", text, storages, order="big"))
    refuse_file("is compressed", write_zip("m", text, storages, compression=zipfile.ZIP_DEFLATED))
    refuse_file("save model.state_dict() instead", save(instance("net.Net", weight=A)))
    refuse_file("there are no tensors", save({"epoch": 3}))
    with zipfile.ZipFile("m", "w") as archive:
        archive.writestr("model/config.json", "{}")
    refuse_file("a zip archive that torch.save did not write", "m")
    Path("m").write_bytes(pickle.dumps({"a": list(range(20))}))
    refuse_file("a Python pickle that torch.save did not write", "m")


@FORMATS
def test_a_truncated_file_is_called_that(old):
    whole = Path(save({"a": A, "b": B}, old=old)).read_bytes()
    for size in [*range(1, len(whole), 23), len(whole) - 1, len(whole) - 25]:
        Path("m").write_bytes(whole[:size])
        done = attempt("m")
        assert (done.returncode, "truncated" in done.stderr) == (2, True), (size, done.stderr)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (b"}", "at its byte 3: it ends early"),
        (b"\x8d" + b"\xff" * 8 + b".", "it ends early"),
        (b"cmodule", "it ends early"),
        (b".", "lacks its operand"),
        (b"(\x85.", "lacks its operand"),
        (b"Nt.", "lacks its mark"),
        (b"h\x07.", "a memo index is unknown"),
        (b"Nr\xff\xff\xff\xff.", "a memo index is out of order"),
        (b"NNa.", "cannot hold them"),
        (b"}(Nu.", "cannot hold them"),
        (b"NN\x93.", "a global's name is not text"),
        (b"\xff", "not of protocols 2 to 5"),
        (b"N" + b"20" * 2**21 + b".", "over the limit of 4194304 opcodes"),
        (b"}K\x01" * 100_000 + b"}" + b"s" * 100_000 + b".", "nested over 64 deep"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_pickle_is_refused(text, words):
    refuse_file(words, write_zip("m", b"\x80\x02" + text))


def test_cycles_are_passed_over():
    contents = {"a": A, "loop": [], "args": argparse.Namespace(heads=2)}
    contents["self"] = contents["args"].owner = contents
    contents["loop"].append(contents["loop"])
    check_tensors(save(contents), {"a": A})
    assert settings("m.pt", "args.heads") == {"args.heads": 2}


def test_sharing_cannot_make_a_small_file_endless():
    tree = {}
    for _ in range(60):
        tree = {"left": tree, "right": tree}
    refuse_file("over the limit of 100 MB", save(tree))
    text = "x" * 10**6
    refuse_file("over the limit of 100 MB", save({"a": A} | dict.fromkeys(range(10**4), text)))
    pairs = [[1, 2]] * 10**5
    copies = [Call("python2.OrderedDict", pairs) for _ in range(10**4)]
    refuse_file("over the limit of 4194304 opcodes", save({"a": A, "copies": copies}))


@FORMATS
def test_random_damage_is_refused_or_read_within_the_file(old):
    generator = random.Random(0)
    contents = {"model": {"a": A.T, "b": B}, "cfg": omegaconf({"x": np.float32(2)})}
    whole = Path(save(contents, old=old)).read_bytes()
    statuses = set()
    for _ in range(100):
        damaged = bytearray(whole)
        damaged[generator.randrange(len(whole))] = generator.choice(b"\0\1\xff(0)abhqsuKNQR\x85")
        Path("m").write_bytes(damaged)
        statuses.add(attempt("m", "cfg.x").returncode)
    assert statuses == {0, 2}
