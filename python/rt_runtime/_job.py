"""One run of a task: its checked options, its input from memory, and the call."""

import contextlib
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from . import _blas
from ._call import Call, Progress
from ._errors import InputError, OutOfMemoryError
from ._inputs import Inputs
from ._library import WARNING
from ._loading import Loaded, read_at_load, setting_names
from ._settings import check_name, entry, text_for

# Where the results go is not the caller's choice if they are to come back as arrays.
_OUTPUTS = ("output", "format", "output2", "interleaved", "resume")


class Job:
    def __init__(self, loaded: Loaded, task: str, keywords: Mapping[str, object]) -> None:
        if task not in loaded.tasks:
            tasks = ", ".join(sorted(loaded.tasks))
            raise InputError(f"this model has no task '{task}'; it has {tasks}")
        self._loaded, self._task = loaded, task
        self._options = loaded.tasks[task].options
        self.inputs = Inputs()
        self.values: dict[str, Any] = {}
        self.remarks: list[str] = []
        self._is_directed = False
        for name, value in keywords.items():
            if name in read_at_load(task) or (
                name not in self._options and name in setting_names(task)
            ):
                raise InputError(f"{name}: this is settled when the model loads; give it to Model")
            check_name(name, self._options, f"this model's {task}")
            self.add(self._options[name].key, value)

    def takes(self, key: str) -> bool:
        return key in self._options

    def add(self, key: str, value: object) -> None:
        """None is the word 'none' for an option that has it, and otherwise the default."""
        if value is None and not (self.takes(key) and self._options[key].takes_none):
            return
        if key in self.values:
            raise InputError(f"{key}: it is given twice")
        self.values[key] = "none" if value is None else value

    def given(self, key: str) -> str | None:
        """By the call, or else by the model's settings."""
        if key in self.values:
            return text_for(key, self.values[key])
        return self._options[key].given if self.takes(key) else None

    def direct(self, **outputs: object) -> None:
        """Sends the results where the package will read them, whatever an INI file says."""
        for key in (*_OUTPUTS, *outputs):
            if key in self.values:
                raise InputError(
                    f"{key}: {self._task}() returns arrays; run('{self._task}', ...) writes files"
                )
        self._is_directed = True
        usual = {"output": "-", "interleaved": False, "resume": False}
        self.values |= {key: value for key, value in (usual | outputs).items() if self.takes(key)}

    def perform(
        self, progress: Progress | None, write: Callable[[bytes], object] | None = None
    ) -> Call:
        entries = [entry(self._task, key, value) for key, value in self.values.items()]
        call = Call(progress, write, self.inputs.reword)
        for remark in self.remarks:
            call.tell(WARNING, remark)
        try:
            with _blas.borrowed():
                call.perform(lambda: self._loaded.run(self._task, entries))
        except OutOfMemoryError as error:
            # The file is the package's own, so the caller cannot resume it.
            if self._is_directed:
                error.args = (re.sub(r"^.* (lacks \d+ of [^;]*).*", r"the result \1", str(error)),)
            raise
        return call


@contextlib.contextmanager
def job_for(
    loaded: Loaded, own_task: str, task: str, keywords: Mapping[str, object]
) -> Iterator[Job]:
    """`own_task` is the one that the model was loaded for."""
    job = Job(loaded, task, keywords)
    usual = loaded.tasks[task].precision
    if usual not in (loaded.precision, loaded.tasks[own_task].precision):
        job.remarks.append(
            f"the model was loaded for {own_task}, so {task} runs in {loaded.precision} and not "
            f"its usual {usual}; give Model that task, or a precision"
        )
    try:
        yield job
    finally:
        job.inputs.remove()
