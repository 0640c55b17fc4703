"""NumPy columns to and from rt/records.h."""

import ctypes
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._library import Field, Records

Columns = dict[str, NDArray[Any]]

NO_INTEGER = -(2**63)
# By rt_field_type. Text is held as str objects.
_TYPES = tuple(map(np.dtype, (object, np.int64, np.float32, np.float64)))


def objects(values: Iterable[object]) -> NDArray[np.object_]:
    return np.fromiter(values, object)


def _encoded(text: str | None) -> bytes | None:
    return None if text is None else text.encode(errors="backslashreplace")


def records_of(columns: Mapping[str, NDArray[Any]]) -> Records:
    """The struct keeps alive all that it points to."""
    fields = (Field * len(columns))()
    buffers: list[Any] = []
    for field, (name, column) in zip(fields, columns.items(), strict=True):
        field.name, field.type = _encoded(name), _TYPES.index(column.dtype)
        if column.dtype == object:
            buffers.append((ctypes.c_char_p * len(column))())
            buffers[-1][:] = [_encoded(text) for text in column]
            field.data = ctypes.addressof(buffers[-1])
        else:
            buffers.append(np.ascontiguousarray(column))
            field.data = buffers[-1].ctypes.data
    records = Records(ctypes.sizeof(Records), len(buffers[0]), fields, len(fields))
    records.buffers = buffers
    return records


def _copy(address: int, dtype: np.dtype[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    if dtype == _TYPES[0]:
        texts = ctypes.cast(address, ctypes.POINTER(ctypes.c_char_p))[: math.prod(shape)]
        decoded = ((text or b"").decode(errors="surrogateescape") for text in texts)
        return objects(decoded).reshape(shape)
    array = np.empty(shape, dtype)
    ctypes.memmove(array.ctypes.data, address, array.nbytes)
    return array


@dataclass(frozen=True)
class Run:
    """Consecutive results of one shape. `origins` are their places in input from memory."""

    columns: Columns
    origins: NDArray[np.int64] | None

    @classmethod
    def copy_of(cls, records: Records) -> "Run":
        columns: Columns = {}
        for field in records.fields[: records.field_count]:
            name = given = field.name.decode(errors="surrogateescape")
            # A user's table may repeat a heading.
            repeat = 1
            while name in columns:
                repeat += 1
                name = f"{given}__{repeat}"
            shape = (records.count, *field.shape.extent[: field.shape.rank])
            columns[name] = _copy(field.data, _TYPES[field.type], shape)
        origins = _copy(records.origins, _TYPES[1], (records.count,)) if records.origins else None
        return cls(columns, origins)


def joined(runs: list[Run], names: Iterable[str] | None = None) -> Run:
    """Of the named fields, or of all."""
    columns = {
        name: np.concatenate([run.columns[name] for run in runs])
        for name in (runs[0].columns if names is None else names)
    }
    origins = [run.origins for run in runs if run.origins is not None]
    return Run(columns, np.concatenate(origins) if origins else None)


def spread(column: NDArray[Any], places: NDArray[np.int64], count: int) -> NDArray[Any]:
    """Row i goes to places[i] among `count` rows. The others hold NaN, 0 or ""."""
    if len(column) == count:
        return column
    blank = {"f": np.nan, "i": 0, "O": ""}[column.dtype.kind]
    rows = np.full((count, *column.shape[1:]), blank, column.dtype)
    rows[places] = column
    return rows
