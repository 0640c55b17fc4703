"""cfDNA-Gen's interface, so that a script moves over by changing its import.

    from rt_runtime.cfdna_gen import CfDNAGenerator

Further keywords go to rt: Model's to from_pretrained, and Model.generate's to the others.
"""

import numbers
import os
import secrets
import sys
from collections.abc import Iterable
from typing import Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._errors import InputError
from ._model import Model
from ._settings import FilePath, is_many, is_path, text_for

__all__ = ["CfDNACausalLM", "CfDNAGenerator", "Record"]

_BOS, _EOS, _PAD = 4, 5, 6
_USUAL_FF = 0.10


class Record(TypedDict):
    sequence: str
    length: int
    gc_content: float
    target_gc: float | None
    target_ff: float | None


def _load(name: FilePath | None, device: object, settings: dict[str, Any]) -> Model:
    """`device` may be PyTorch's, or a name such as 'cuda:1'."""
    backend, _, index = str(device or "auto").partition(":")
    if backend != "auto":
        settings = {"backend": backend, "device": index or None} | settings
    return Model(name, task="generate", **settings)


def _draw_seed() -> int:
    """From PyTorch if the script uses it, so that torch.manual_seed still makes a run repeat."""
    torch = sys.modules.get("torch")
    return int(torch.randint(2**48, ())) if torch else secrets.randbits(48)


class _ProgressLine:
    """On standard error, at each hundredth."""

    def __init__(self) -> None:
        self._shown = -1

    def __call__(self, done: int, total: int, unit: str) -> None:
        if total > 0 and (percent := 100 * done // total) != self._shown:
            self._shown = percent
            end = "\n" if done == total else ""
            print(f"\r{done} of {total} {unit}", end=end, file=sys.stderr, flush=True)


def _options(
    n_sequences: int,
    fragment_lengths: int | Iterable[int],
    target_gc: float | None = 0.42,
    target_ff: float | None = _USUAL_FF,
    temperature: float = 0.95,
    top_p: float = 0.96,
    batch_size: int = 128,
    show_progress: bool = False,
    **options: Any,
) -> dict[str, Any]:
    given: Any = fragment_lengths
    lengths = list(given) if is_many(given) else [given]
    if len(lengths) not in (1, n_sequences):
        raise InputError(
            f"fragment_lengths: expected one length or {n_sequences}, not {len(lengths)}"
        )
    if any(length is None for length in lengths):
        raise InputError("fragment_lengths: expected a length, not None")
    made = {
        "count": n_sequences,
        "length": lengths if len(lengths) > 1 else next(iter(lengths), None),
        "gc": target_gc,
        "temperature": temperature,
        "top_p": top_p,
        "batch": batch_size,
        "progress": _ProgressLine() if show_progress else None,
        "allow_short": True,
    }
    # rt warns of a fetal fraction that is given beside the lengths, where it has no effect.
    if target_ff != _USUAL_FF:
        made["ff"] = target_ff
    made |= options
    if made.get("seed") is None:
        made["seed"] = _draw_seed()
    return made


class CfDNAGenerator:
    """As in the original, all 64 tokens compete, so a read may be short or empty."""

    def __init__(self, model: Model) -> None:
        self._model = model

    @classmethod
    def from_pretrained(
        cls, path_or_repo: FilePath | None, device: object = "auto", **settings: Any
    ) -> "CfDNAGenerator":
        """None loads the demo model. `device` is 'cpu', 'cuda', 'auto' or any other backend."""
        return cls(_load(path_or_repo, device, settings))

    def generate(
        self,
        n_sequences: int,
        fragment_lengths: int | Iterable[int],
        target_gc: float | None = 0.42,
        target_ff: float | None = 0.10,
        temperature: float = 0.95,
        top_p: float = 0.96,
        batch_size: int = 128,
        show_progress: bool = False,
        **options: Any,
    ) -> list[str]:
        """`fragment_lengths` is one length, a list of one, or a list with one for each read."""
        given = (target_gc, target_ff, temperature, top_p, batch_size, show_progress)
        options = _options(n_sequences, fragment_lengths, *given, **options)
        return list(self._model.generate(**options).sequences)

    def generate_with_metadata(
        self,
        n_sequences: int,
        fragment_lengths: int | Iterable[int],
        target_gc: float | None = 0.42,
        target_ff: float | None = 0.10,
        temperature: float = 0.95,
        top_p: float = 0.96,
        batch_size: int = 128,
        show_progress: bool = False,
        **options: Any,
    ) -> list[Record]:
        """`length` and `gc_content` are measured."""
        given = (target_gc, target_ff, temperature, top_p, batch_size, show_progress)
        return [
            Record(
                sequence=read,
                length=len(read),
                gc_content=(read.count("G") + read.count("C")) / len(read) if read else 0.0,
                target_gc=target_gc,
                target_ff=target_ff,
            )
            for read in self.generate(n_sequences, fragment_lengths, *given, **options)
        ]

    def generate_fastq(
        self,
        n_sequences: int,
        fragment_lengths: int | Iterable[int],
        *arguments: Any,
        output_path: FilePath | None = None,
        quality_score: int = 30,
        **options: Any,
    ) -> int:
        """Streams the reads to a file, compressed if it ends in .gz, and returns their number.

        It takes generate's arguments. By position, the path may follow any of them, and then
        the quality.
        """
        place = next((i for i, each in enumerate(arguments) if is_path(each)), len(arguments))
        leading, rest = arguments[:place], arguments[place:]
        if bool(rest) == (output_path is not None):
            raise TypeError("generate_fastq() needs one output_path")
        if len(rest) > 2 or not all(isinstance(each, numbers.Integral) for each in rest[1:]):
            raise TypeError("generate_fastq() takes only quality_score by position after the path")
        path = rest[0] if output_path is None else output_path
        quality = rest[1] if len(rest) == 2 else quality_score
        options = _options(n_sequences, fragment_lengths, *leading, **options)
        # So that '-' is a file too.
        output = os.path.join(os.curdir, path) if os.fspath(path) == "-" else path
        self._model.run("generate", output=output, format="fastq", quality=quality, **options)
        return int(n_sequences)


def _array(value: Any) -> NDArray[Any]:
    return np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)


def _for_each(name: str, value: object, rows: int) -> NDArray[Any]:
    values = _array("none" if value is None else value).ravel()
    if len(values) not in (1, rows):
        raise InputError(f"{name}: expected one value or {rows}, not {len(values)}")
    return np.resize(values, rows)


class CfDNACausalLM:
    """Draws tokens after any prompt."""

    def __init__(self, model: Model) -> None:
        self._model = model

    @classmethod
    def from_pretrained(
        cls, path_or_repo: FilePath | None, device: object = "auto", **settings: Any
    ) -> "CfDNACausalLM":
        return cls(_load(path_or_repo, device, {"precision": "f32"} | settings))

    def generate(
        self,
        condition_tokens: ArrayLike,
        fragment_length: ArrayLike,
        target_gc: ArrayLike | None = None,
        target_ff: ArrayLike | None = None,
        max_length: int = 200,
        temperature: float = 0.95,
        top_p: float = 0.96,
        enforce_length: bool = True,
        *,
        seed: int | None = None,
    ) -> Any:
        """Gives [rows, max_length] ids, padded after a row's end token.

        They are a tensor if `condition_tokens`, of [rows, tokens], is one, and otherwise an array.
        """
        prompts = _array(condition_tokens)
        if prompts.ndim != 2:
            raise InputError("condition_tokens: expected an array of [rows, tokens]")
        ids = np.full((len(prompts), max_length), _PAD, np.int64)
        if ids.size > 0:
            lengths = _for_each("fragment_length", fragment_length, len(ids))
            counts = np.minimum(lengths if enforce_length else max_length, [max_length] * len(ids))
            started = (row if row[-1:] == [_BOS] else [*row, _BOS] for row in prompts.tolist())
            conditions = {
                "length": lengths,
                "gc": _for_each("target_gc", target_gc, len(ids)),
                "ff": _for_each("target_ff", target_ff, len(ids)),
                "prompt_tokens": [text_for("condition_tokens", row) for row in started],
                "max_tokens": counts,
            }
            drawn = self._model.generate(
                conditions=conditions,
                temperature=temperature,
                top_p=top_p,
                allow_short=True,
                seed=_draw_seed() if seed is None else seed,
            )
            for row, text, count in zip(ids, drawn["tokens"], counts, strict=True):
                tokens = [int(token) for token in text.split(",")]
                if tokens[-1] != _EOS and len(tokens) < count:
                    raise InputError("max_length: a row grew past the model's last position")
                tokens = tokens if tokens[-1] == _EOS else [*tokens, _EOS][:max_length]
                row[: len(tokens)] = tokens
        return getattr(condition_tokens, "new_tensor", np.asarray)(ids)
