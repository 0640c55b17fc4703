"""The list that `rt models` prints."""

import ctypes
import json
from dataclasses import dataclass, fields

from ._library import attempt, library
from ._settings import config_of


@dataclass(frozen=True)
class KnownModel:
    name: str | None  # what Model takes; None is the bundled demo
    title: str
    family: str
    tasks: list[str]
    parameters: int | None
    licence: str | None  # of the weights
    cached: bool | None  # in the Hub cache; None for a model that is built in


def models() -> list[KnownModel]:
    """The models that the plugins know by name. It never uses the network."""
    runtime, text = ctypes.c_void_p(), ctypes.c_void_p()
    with config_of([]) as config:
        attempt("rt_runtime_open", config, None, runtime)
    try:
        attempt("rt_runtime_models", runtime, text)
        listed = json.loads(ctypes.string_at(text))["models"]
    finally:
        ctypes.CDLL(None).free(text)
        library().rt_runtime_close(runtime)
    return [KnownModel(*(each[field.name] for field in fields(KnownModel))) for each in listed]
