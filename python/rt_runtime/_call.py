"""One call into the runtime, on a thread of its own.

Python handles a signal on the main thread, between two bytecodes. Were that thread inside the
runtime, Ctrl-C would wait for a callback, where ctypes would swallow it, and a load has no
callback at all. So the caller only waits, and runs whatever the user's code must see.
"""

import atexit
import contextlib
import ctypes
import functools
import inspect
import logging
import queue
import signal
import threading
import time
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

from . import _library
from ._errors import Error, RtWarning
from ._records import Run

Progress = Callable[[int, int, str], object]
_Result = TypeVar("_Result")

_PACKAGE = __name__.rpartition(".")[0]
_LOG = logging.getLogger(_PACKAGE)
_FAULTS = {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT}
_BLOCKED = signal.valid_signals() - _FAULTS - {signal.SIGPROF}
_POLL_SECONDS = 0.1  # a signal that another thread takes does not end a wait
_INTERRUPT_SECONDS = 0.5
_EXIT_SECONDS = 10.0


class Call(threading.Thread):
    def __init__(
        self, progress: Progress | None = None, write: Callable[[bytes], object] | None = None
    ) -> None:
        """Fields gather in `runs`. Without `write`, bytes gather in `output`."""
        super().__init__(name="rt", daemon=True)
        self.output = bytearray()
        self.runs: list[Run] = []
        self.warnings: list[str] = []
        self._progress, self._write = progress, write
        self._work: list[Callable[[], object]] = []
        self._failure: BaseException | None = None
        self._is_cancelled = False
        # What the caller is to run, and then None
        self._errands: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self._replies: queue.SimpleQueue[None] = queue.SimpleQueue()

    # On the caller's thread

    def perform(self, work: Callable[[], _Result]) -> _Result:
        """`work` may outlive an interrupt, so it must own whatever the runtime points at."""
        results: list[_Result] = []

        def keep() -> None:
            result = work()
            # Otherwise a traceback would hold a model whose load was interrupted.
            if not self._is_cancelled:
                results.append(result)

        self._work.append(keep)
        try:
            self.start()
            while (errand := self._next_errand()) is not None:
                errand()
        except BaseException as error:
            self.cancel()
            if self.is_alive():
                self.join(None if isinstance(error, Exception) else _INTERRUPT_SECONDS)
            raise
        if self._failure is not None:
            raise self._failure
        if not results:
            raise Error("stopped, as Python is exiting")
        return results[0]

    def cancel(self) -> None:
        self._is_cancelled = True
        self._replies.put(None)

    def tell(self, level: int, text: str) -> None:
        if level == _library.WARNING:
            self.warnings.append(text)
            _warn(text)
        else:
            _LOG.log(logging.INFO if level == _library.NOTE else logging.WARNING, "rt: %s", text)

    def _next_errand(self) -> Callable[[], object] | None:
        while True:
            with contextlib.suppress(queue.Empty):
                return self._errands.get(timeout=_POLL_SECONDS)

    def _answer(self, errand: Callable[[], object]) -> None:
        errand()
        self._replies.put(None)

    # On its own thread

    def run(self) -> None:
        try:
            signal.pthread_sigmask(signal.SIG_BLOCK, _BLOCKED)
            self._work.pop()()
        except BaseException as error:
            self._failure = self._failure or error
        finally:
            self._errands.put(None)

    def guard(self, callback: Callable[["Call"], None]) -> bool:
        """Whether the runtime should go on."""
        try:
            if not self._is_cancelled:
                callback(self)
        except BaseException as error:
            self._failure = error
            self._is_cancelled = True
        return not self._is_cancelled

    def _ask(self, errand: Callable[[], object]) -> None:
        self._errands.put(functools.partial(self._answer, errand))
        self._replies.get()

    def take_output(self, data: bytes) -> None:
        if self._write is None:
            self.output += data
        else:
            self._ask(functools.partial(self._write, data))

    def take_message(self, level: int, text: str) -> None:
        self._errands.put(functools.partial(self.tell, level, text))

    def take_progress(self, done: int, total: int, unit: bytes) -> None:
        if self._progress is not None:
            self._ask(functools.partial(self._progress, done, total, _library.text_of(unit)))


def _warn(text: str) -> None:
    """At the user's line. With no registry, a warning that comes again is shown again."""
    frame = inspect.currentframe()
    while frame and frame.f_back and frame.f_globals.get("__package__") == _PACKAGE:
        frame = frame.f_back
    assert frame is not None
    module = frame.f_globals.get("__name__", "<string>")
    warnings.warn_explicit(text, RtWarning, frame.f_code.co_filename, frame.f_lineno, module)


def _pass_on(callback: Callable[[Call], None]) -> bool:
    call = threading.current_thread()
    return not isinstance(call, Call) or call.guard(callback)


def _deliver(callback: Callable[[Call], None], error: int) -> int:
    if _pass_on(callback):
        return _library.OK
    failure = _library.Failure.from_address(error)
    failure.status, failure.message = _library.CANCELLED, b"stopped"
    return _library.CANCELLED


def _on_write(_: int, data: int, size: int, error: int) -> int:
    if size == 0:
        return _library.OK
    return _deliver(lambda call: call.take_output(ctypes.string_at(data, size)), error)


def _on_results(_: int, records: Any, error: int) -> int:
    return _deliver(lambda call: call.runs.append(Run.copy_of(records.contents)), error)


def _on_message(_: int, level: int, text: bytes) -> None:
    _pass_on(lambda call: call.take_message(level, _library.text_of(text)))


def _on_progress(_: int, done: int, total: int, unit: bytes) -> bool:
    return _pass_on(lambda call: call.take_progress(done, total, unit))


_CALLBACKS = (
    _library.Write(_on_write),
    _library.Message(_on_message),
    _library.Report(_on_progress),
)
OBSERVER = _library.Observer(ctypes.sizeof(_library.Observer), None, *_CALLBACKS)
FIELD_OBSERVER = _library.Observer(OBSERVER.size, None, *_CALLBACKS, _library.Results(_on_results))


@atexit.register
def _stop_all() -> None:
    """Gives interrupted jobs the time to save their progress and remove their spools."""
    calls = [each for each in threading.enumerate() if isinstance(each, Call) and each.is_alive()]
    for call in calls:
        call.cancel()
    deadline = time.monotonic() + _EXIT_SECONDS
    for call in calls:
        call.join(max(deadline - time.monotonic(), 0))
