"""The parts of rt/rt.h that the package uses. A struct that is only read may stop short."""

import ctypes
import functools
import os
import sys
from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_bool,
    c_char,
    c_char_p,
    c_double,
    c_int,
    c_int32,
    c_int64,
    c_size_t,
    c_uint64,
    c_void_p,
)
from pathlib import Path
from typing import Any

from ._errors import BY_STATUS, Error, UnavailableError

OK, CANCELLED = 0, 6
NOTE, NOTICE, WARNING = 0, 1, 2

Write = CFUNCTYPE(c_int, c_void_p, c_void_p, c_size_t, c_void_p)
Message = CFUNCTYPE(None, c_void_p, c_int, c_char_p)
Report = CFUNCTYPE(c_bool, c_void_p, c_uint64, c_uint64, c_char_p)


class Field(Structure):
    class Shape(Structure):
        _fields_ = (("rank", c_int32), ("extent", c_int64 * 6))

    _fields_ = (("name", c_char_p), ("type", c_int), ("shape", Shape), ("data", c_void_p))


class Records(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("count", c_int64),
        ("fields", POINTER(Field)),
        ("field_count", c_size_t),
        ("origins", c_void_p),
    )


Results = CFUNCTYPE(c_int, c_void_p, POINTER(Records), c_void_p)


class Failure(Structure):
    _fields_ = (("status", c_int), ("message", c_char * 2048))


class Observer(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("context", c_void_p),
        ("write", Write),
        ("message", Message),
        ("progress", Report),
        ("results", Results),
    )


class Option(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("key", c_char_p),
        ("letter", c_char),
        ("type", c_int),
        ("placeholder", c_char_p),
        ("fallback", c_char_p),
        ("words", c_char_p),
        ("least", c_double),
        ("most", c_double),
        ("help", c_char_p),
        ("aliases", c_char_p),
        ("is_operand", c_bool),
        ("is_output", c_bool),
        ("record_fields", c_char_p),
    )


class Setting(Structure):
    _fields_ = (
        ("given", c_bool),
        ("text", c_char_p),
        ("origin", c_char_p),
        ("file", c_char_p),
        ("word", c_int32),
        ("integer", c_int64),
        ("number", c_double),
    )


Options = POINTER(POINTER(Option))


class Task(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("name", c_char_p),
        ("summary", c_char_p),
        ("options", Options),
        ("precision", c_int),
    )


class Plugin(Structure):
    _fields_ = (("size", c_size_t), ("path", c_char_p), ("rejection", c_char_p))


_Handle, _Failure, _Observer = POINTER(c_void_p), POINTER(Failure), POINTER(Observer)
# The result, and then the arguments
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "rt_version": (c_char_p,),
    "rt_precision_name": (c_char_p, c_int),
    "rt_core_options": (Options, c_char_p),
    "rt_config_create": (c_int, _Handle, _Failure),
    "rt_config_destroy": (None, c_void_p),
    "rt_config_load": (c_int, c_void_p, c_char_p, _Failure),
    "rt_config_set": (c_int, c_void_p, c_char_p, c_char_p, c_char_p, c_char_p, _Failure),
    "rt_config_set_records": (c_int, c_void_p, c_char_p, c_char_p, POINTER(Records), _Failure),
    "rt_config_get": (Setting, c_void_p, c_char_p, POINTER(Option)),
    "rt_runtime_open": (c_int, c_void_p, _Observer, _Handle, _Failure),
    "rt_runtime_close": (None, c_void_p),
    "rt_runtime_plugin": (POINTER(Plugin), c_void_p, c_size_t),
    "rt_runtime_task": (POINTER(Task), c_void_p, c_size_t),
    "rt_runtime_check_task": (c_int, c_void_p, c_char_p, _Failure),
    "rt_runtime_models": (c_int, c_void_p, _Handle, _Failure),
    "rt_model_load": (c_int, c_void_p, c_char_p, c_char_p, _Handle, _Failure),
    "rt_model_close": (None, c_void_p),
    "rt_model_task": (POINTER(Task), c_void_p, c_char_p),
    "rt_model_precisions": (None, c_void_p, POINTER(c_int), POINTER(c_int)),
    "rt_model_backend": (c_char_p, c_void_p),
    "rt_model_run": (c_int, c_void_p, c_char_p, c_void_p, _Observer, c_void_p, _Failure),
}


def bundled(name: str) -> Path:
    """A file of the runtime's tree. An editable install keeps that apart from the sources."""
    for folder in sys.modules[__name__.rpartition(".")[0]].__path__:
        if (path := Path(folder, "_native", name)).exists():
            return path.resolve()
    raise UnavailableError(f"this copy of the package lacks {name}; build it with 'pip install .'")


@functools.cache
def library() -> ctypes.CDLL:
    """Its symbols stay local, so that they meet none of PyTorch's, h5py's or NumPy's."""
    path = bundled("lib/librt-runtime.so.1")
    try:
        loaded = ctypes.CDLL(str(path), mode=os.RTLD_LOCAL)
    except OSError as error:
        raise UnavailableError(f"cannot load the runtime: {error}") from None
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, arguments
    return loaded


def text_of(raw: bytes | None) -> str:
    return (raw or b"").decode(errors="backslashreplace")


def attempt(name: str, *arguments: object) -> None:
    """Calls a function that returns a status, and raises its error."""
    failure = Failure()
    status = getattr(library(), name)(*arguments, failure)
    if status != OK:
        raise BY_STATUS.get(status, Error)(text_of(failure.message))
