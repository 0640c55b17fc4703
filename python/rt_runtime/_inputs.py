"""Lists, mappings and data frames as the columns that a task takes from memory."""

import math
import os
import re
from collections.abc import Iterable, Set
from numbers import Real
from typing import Any, SupportsBytes

import numpy as np
from numpy.typing import NDArray

from ._errors import InputError
from ._records import Columns, objects
from ._settings import is_many, is_path, text_for

_NO_NAME = re.compile(r"[\w:*<>][\w:*<>\s-]*|>.*|.*\n.*", re.DOTALL)
_VARIANT = re.compile(r"([^#\s\0][^\s\0]*?):(\d+):([^\s\0:]+):([^\s\0,]+)")
_VARIANT_FIELDS = ["chrom", "pos", "ref", "alt"]


def is_table(value: Any) -> bool:
    """Whether it maps names to columns, as a dictionary of lists and a data frame do."""
    if not hasattr(value, "items"):
        return False
    first = next((column for _, column in value.items()), None)
    return is_many(first) and not isinstance(first, SupportsBytes)


def _items(key: str, value: Any) -> list[tuple[object, Any]]:
    if not is_many(value) or isinstance(value, Set) or hasattr(value, "read"):
        raise TypeError(f"{key}: expected a path, a list or a mapping, not {type(value).__name__}")
    items = list(value.items() if hasattr(value, "items") else enumerate(value))
    if not items:
        raise InputError(f"{key}: it is empty")
    return items


def column_of(key: str, values: Any) -> NDArray[Any]:
    """Numbers if all are numbers, and otherwise the objects themselves."""
    if getattr(getattr(values, "dtype", None), "kind", "O") in "biuf" and values.ndim == 1:
        return np.array(values)
    items = [value for _, value in _items(key, values)]
    is_numeric = all(isinstance(item, int | float | np.number | np.bool_) for item in items)
    return np.array(items) if is_numeric else objects(items)


def _columns_of(key: str, table: Any) -> Columns:
    columns = {str(name): column_of(f"{key}[{name!r}]", each) for name, each in table.items()}
    sizes = {name: len(column) for name, column in columns.items()}
    if len(set(sizes.values())) != 1:
        raise InputError(f"{key}: the columns must have one length, not {sizes}")
    if len(columns) != len(table.keys()):
        raise InputError(f"{key}: two columns have one name")
    return columns


def _named(key: str, table: Any, names: list[str], optional: Iterable[str] = ()) -> Columns:
    """A table's columns of these names, in any case and with or without VCF's '#'."""
    found: Columns = {}
    for heading, column in _columns_of(key, table).items():
        if (name := heading.lstrip("#").lower()) in (*names, *optional):
            if name in found:
                raise InputError(f"{key}: two columns are named '{name}'")
            found[name] = column
    if not found.keys() >= set(names):
        raise InputError(f"{key}: a table needs the columns {', '.join(names)}")
    return found


def _is_missing(value: object) -> bool:
    is_nan = isinstance(value, float) and math.isnan(value)
    return value is None or is_nan or type(value).__name__ == "NAType"


def _letters(key: str, name: object, sequence: Any) -> str:
    """Biopython's Seq gives its bytes. A missing one is empty, and so is skipped."""
    if _is_missing(sequence):
        return ""
    if isinstance(sequence, bytes | SupportsBytes):
        sequence = bytes(sequence).decode(errors="surrogateescape")
    if not isinstance(sequence, str):
        kind = type(sequence).__name__
        raise TypeError(f"{key}[{name!r}]: expected a sequence's letters, not {kind}")
    if "\0" in sequence:
        raise InputError(f"{key}[{name!r}]: expected a sequence's letters, with no NUL")
    return sequence


def _sequences(key: str, value: Any) -> Columns:
    """A data frame with no `id` column has its index for ids."""
    if is_table(value):
        columns = _named(key, value, ["sequence"], ["id"])
        ids = columns.get("id", getattr(value, "index", range(len(columns["sequence"]))))
        items = list(zip(ids, columns["sequence"], strict=True))
    else:
        items = _items(key, value)
        names = {str(name).lower() for name, _ in items}
        if "sequence" in names and ("id" in names or hasattr(value, "iloc")):
            raise InputError(
                f"{key}: this is one row of a table; give a table, or a list of sequences"
            )
    return {
        "id": objects(str(name) for name, _ in items),
        "sequence": objects(_letters(key, name, sequence) for name, sequence in items),
    }


def other_columns(key: str, value: Any, known: Iterable[str]) -> Columns:
    """A table's columns but for these, in any case."""
    names = {name.lower() for name in known}
    columns = _columns_of(key, value) if is_table(value) else {}
    return {name: each for name, each in columns.items() if name.lstrip("#").lower() not in names}


def index_of(value: Any) -> Any:
    """pandas' index, and not a list's method of that name; or None."""
    return value.index if hasattr(value, "iloc") else None


def _variants(key: str, value: Any) -> Columns:
    if is_table(value):
        columns = _named(key, value, _VARIANT_FIELDS)
        value = zip(*(columns[name] for name in _VARIANT_FIELDS), strict=True)
    rows = []
    for index, (_, variant) in enumerate(_items(key, value)):
        text = ":".join(str(_cell(part)) for part in (variant if is_many(variant) else [variant]))
        if not (found := _VARIANT.fullmatch(text)):
            raise InputError(
                f"{key}[{index}]: expected CHROM:POS:REF:ALT with one ALT, not {text!r}"
            )
        rows.append(found.groups())
    return dict(zip(_VARIANT_FIELDS, map(objects, zip(*rows, strict=True)), strict=True))


def columns_for(key: str, value: Any, fields: list[str]) -> Columns | None:
    """The columns for an option whose records need `fields`; None if the value is a path."""
    if is_path(value):
        # The option `sequence` tells letters from a file's name itself.
        is_data = key != "sequence" and isinstance(value, str) and _NO_NAME.fullmatch(value)
        if not is_data or os.path.exists(value):
            return None
        if fields != ["sequence"] or not re.fullmatch("[A-Z]+", value):
            raise InputError(
                f"{key}: there is no file {value[:60]!r}; input from memory goes in a list"
            )
        value = [value]
    elif isinstance(value, SupportsBytes):
        value = [value]
    if "sequence" in fields:
        return _sequences(key, value)
    if fields == _VARIANT_FIELDS:
        return _variants(key, value)
    if is_table(value):
        return _columns_of(key, value)
    if not fields:
        raise TypeError(f"{key}: expected a path or a table, not {type(value).__name__}")
    return {fields[0]: column_of(key, value)}


def _cell(value: object) -> str | None:
    """A column that the task only passes on may hold anything, such as dates."""
    if value is None:
        return None
    text = text_for("", value) if isinstance(value, bytes | Real) else str(value)
    return text.replace("\0", " ")


def as_field(column: NDArray[Any]) -> NDArray[Any]:
    """Narrower numbers go as text, so that float32's 0.41 is 0.41."""
    return column if column.dtype in (np.int64, np.float64) else objects(map(_cell, column))
