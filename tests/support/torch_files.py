"""Writes what torch.save does, with Python's own pickle and zipfile in place of torch.

A NumPy array stands for a tensor, and the array that owns its memory for the storage.
"""

import collections
import functools
import io
import pickle
import struct
import sys
import types
import zipfile
from pathlib import Path
from unittest import mock

import numpy as np

MAGIC = 0x1950A86A20F9469CFC6C
# NumPy has no bf16, so unsigned 16-bit integers stand for its bits.
CLASSES = {"f4": "Float", "f2": "Half", "u2": "BFloat16", "f8": "Double", "i8": "Long"}
MODULES = {}


@functools.cache
def named(path):
    """A class that is pickled under this name, though no such module is installed."""
    module, name = path.rsplit(".", 1)
    made = type(name, (), {"__module__": module})
    MODULES.setdefault(module.split(".")[0], types.ModuleType(module))
    setattr(MODULES.setdefault(module, types.ModuleType(module)), name, made)
    return made


class Call:
    """Is pickled as a call of what has this name."""

    def __init__(self, path, *arguments):
        self.recipe = (named(path), arguments)

    def __reduce__(self):
        return self.recipe


def instance(path, **attributes):
    made = named(path)()
    vars(made).update(attributes)
    return made


class Storage:
    def __init__(self, array):
        self.array = array
        self.kind = named(f"torch.{CLASSES[array.dtype.str[1:]]}Storage")


def view(array, offset, shape, strides, *more):
    """A tensor over all of an array's memory, which need not be true to it."""
    arguments = (Storage(array), offset, shape, strides, False, collections.OrderedDict(), *more)
    return Call("torch._utils._rebuild_tensor_v2", *arguments)


class Pickler(pickle.Pickler):
    def __init__(self, file, protocol, old):
        super().__init__(file, protocol)
        self.old, self.storages = old, {}

    def reducer_override(self, value):
        if not isinstance(value, np.ndarray):
            return NotImplemented
        owner = value.base if isinstance(value.base, np.ndarray) else value
        if not owner.flags.c_contiguous:
            raise ValueError("a storage must be contiguous")
        offset = (value.ctypes.data - owner.ctypes.data) // value.itemsize
        strides = tuple(stride // value.itemsize for stride in value.strides)
        return view(owner, offset, value.shape, strides).recipe

    def persistent_id(self, value):
        if not isinstance(value, Storage):
            return None
        key, _ = self.storages.setdefault(id(value.array), (str(len(self.storages)), value.array))
        return ("storage", value.kind, key, "cuda:0", value.array.size, *[None] * self.old)


def pickled(contents, protocol=2, old=False):
    """The pickle, and the storages by key."""
    named("torch._utils._rebuild_tensor_v2")
    for name in CLASSES.values():
        named(f"torch.{name}Storage")
    file = io.BytesIO()
    pickler = Pickler(file, protocol, old)
    with mock.patch.dict(sys.modules, MODULES):
        pickler.dump(contents)
    return file.getvalue(), dict(pickler.storages.values())


def write_zip(path, text, storages=(), hole=0, compression=zipfile.ZIP_STORED, order="little"):
    """`hole` is a number of bytes to leave unwritten before the storages."""
    with open(path, "wb") as file, zipfile.ZipFile(file, "w", compression) as archive:
        archive.writestr("archive/data.pkl", text)
        archive.writestr("archive/byteorder", order)
        archive.start_dir += hole
        for key, array in dict(storages).items():
            archive.writestr(f"archive/data/{key}", array.tobytes())
        archive.writestr("archive/version", "3\n")
    return path


def save(contents, path="m.pt", old=False, protocol=2, **zip_options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    text, storages = pickled(contents, protocol, old)
    if not old:
        return write_zip(path, text, storages, **zip_options)
    keys = sorted(storages, reverse=True)
    pieces = [pickle.dumps(part, protocol) for part in (MAGIC, 1001, {"little_endian": True})]
    pieces += [text, pickle.dumps(keys, protocol)]
    pieces += [struct.pack("<q", storages[key].size) + storages[key].tobytes() for key in keys]
    Path(path).write_bytes(b"".join(pieces))
    return path
