"""Knows a run's threads and event loops, and names the branches whose timing a replay cannot repeat."""

import asyncio
import itertools
import threading
from collections.abc import Callable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from .awaits import Inside
from .busy import Busy
from .rest import Rest


class _Loop(NamedTuple):
    rest: Rest
    # A loop that runs beside another has no main line, since the two threads race.
    main_line: asyncio.Task[Any] | None
    busy: Busy


class Branches:
    """`home` watches the loop of an async handler. A plain one may start loops itself, as Django's async tasks do."""

    def __init__(self, handler_thread: int | None, on_loop_end: Callable[[], None]) -> None:
        self.home: Rest | None = None
        self.inside: Inside = {}
        self._on_loop_end = on_loop_end
        self._handler_thread = handler_thread
        self._loops: dict[asyncio.AbstractEventLoop, _Loop] = {}
        self._labels: WeakKeyDictionary[object, str] = WeakKeyDictionary()
        self._numbers = itertools.count(1)

    def move_to_loop(self, rest: Rest, handler_task: asyncio.Task[Any] | None) -> None:
        self.home, self._handler_thread = rest, None
        self._loops[rest.loop] = _Loop(rest, handler_task, Busy(handler_task, self.inside, self._on_loop_end))

    def rest_here(self) -> Rest | None:
        """Return what watches this thread's loop, if the run has used that."""
        loop = running_loop()
        return self._loops[loop].rest if loop is not None and loop in self._loops else None

    def busy_here(self) -> Busy | None:
        loop = running_loop()
        return self._loops[loop].busy if loop is not None and loop in self._loops else None

    @property
    def is_busy(self) -> bool:
        return any(each.busy.value and loop.is_running() for loop, each in list(self._loops.items()))

    def of_thread(self) -> str | None:
        return None if threading.get_ident() == self._handler_thread else self._label(threading.current_thread())

    def of_task(self) -> tuple[Rest, str | None]:
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        if loop not in self._loops:
            for closed in [other for other in list(self._loops) if other.is_closed()]:
                self._loops.pop(closed, None)
            is_alone = not any(other.is_running() for other in list(self._loops))
            self._loops[loop] = _Loop(Rest(), task if is_alone else None, Busy(None, self.inside, self._on_loop_end))
        rest, main_line, _ = self._loops[loop]
        is_repeatable = main_line is not None and (task is main_line or not rest.is_late)
        return rest, None if is_repeatable else self._label(task)

    def _label(self, branch: object) -> str:
        if branch not in self._labels:
            self._labels[branch] = str(next(self._numbers))
        return self._labels[branch]


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None
