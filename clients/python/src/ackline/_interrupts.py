"""Raises an exception inside a plain function that is running, from another thread."""

import ctypes
import signal
import threading
import time
from collections.abc import Callable
from types import TracebackType

# Applications use the usual signals themselves, and tasks set alarms.
_SIGNAL: int = getattr(signal, "SIGRTMAX", signal.SIGURG)
_REPEAT_SECONDS = 0.02


class _MainThread:
    # Whether it is in the library's own I/O, which must not be cut in half. It is None unless the signal is handled.
    is_busy: Callable[[], bool] | None = None
    pending: "tuple[Interruptible, BaseException] | None" = None


def use_signal(is_busy: Callable[[], bool]) -> None:
    """Let the main thread also be interrupted while it waits in a system call."""

    def on_signal(*_: object) -> None:
        pending = _MainThread.pending
        if pending is not None and pending[0]._is_open and not is_busy():
            _MainThread.pending = None
            raise pending[1]

    signal.signal(_SIGNAL, on_signal)
    _MainThread.is_busy = is_busy


class Interruptible:
    """A block of a task's own code. Nothing is raised outside it."""

    _is_open = False
    _guard: "threading.Lock | None" = None

    def __enter__(self) -> None:
        self._thread = threading.get_ident()
        self._is_open = True

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._is_open = False
        if self._guard is not None:
            with self._guard:
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self._thread), None)

    def interrupt(self, error: BaseException) -> None:
        """It returns once the error is on its way, or the block has ended."""
        if not self._is_open:
            return
        if _MainThread.is_busy is not None and self._thread == threading.main_thread().ident:
            pending = _MainThread.pending = (self, error)
            while self._is_open and _MainThread.pending is pending:
                signal.pthread_kill(self._thread, _SIGNAL)
                time.sleep(_REPEAT_SECONDS)
            return
        # Python takes only a class here, and raises it before the thread's next instruction.
        kind = type(error)
        with_arguments = type(kind.__name__, (kind,), {"__init__": lambda own, *_: kind.__init__(own, *error.args)})
        self._guard = self._guard or threading.Lock()
        with self._guard:
            if self._is_open:
                thread = ctypes.c_ulong(self._thread)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(with_arguments))
