"""rt, a runtime for scientific sequence models.

import rt_runtime as rt

reads = rt.generate(1000, seed=1).sequences
with rt.Model("facebook/esm2_t6_8M_UR50D", task="embed") as model:
    means = model.embed(["MKTAYIAKQR", "MEEPQSDPSV"]).mean
"""

from . import _library
from ._errors import (
    Error,
    InputError,
    InputOutputError,
    InternalError,
    NumericError,
    OutOfMemoryError,
    RtWarning,
    UnavailableError,
)
from ._folding import Structure, Structures
from ._known_models import KnownModel, models
from ._model import Model
from ._once import embed, fold, generate, logits, predict, run, score
from ._results import Embeddings, Generated, Logits, Predictions, Scores

__all__ = [
    "Embeddings",
    "Error",
    "Generated",
    "InputError",
    "InputOutputError",
    "InternalError",
    "KnownModel",
    "Logits",
    "Model",
    "NumericError",
    "OutOfMemoryError",
    "Predictions",
    "RtWarning",
    "Scores",
    "Structure",
    "Structures",
    "UnavailableError",
    "embed",
    "fold",
    "generate",
    "logits",
    "models",
    "predict",
    "run",
    "score",
    "version",
]


def version() -> str:
    """The runtime's, such as "0.2.0"."""
    return _library.text_of(_library.library().rt_version())
