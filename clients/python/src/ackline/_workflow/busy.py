"""Keeps track of whether a run's code on one event loop waits for something outside the workflow."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

from .awaits import Inside, Walk, is_only_inside, main_task

# In seconds. The pause between two looks doubles while the workflow does nothing.
_FIRST_PAUSE = 0.001
_LAST_PAUSE = 0.1
# A look at more futures than this is not repeated for every reply, or a wide gather would take quadratic time.
_MANY = 32
_PAUSE_PER_LOOK = 5


class Busy:
    """`value` is what the latest look has found, and is true in doubt. Only the loop's own thread may look.

    Without the handler's task, it follows the one that `asyncio.run` waits for, and calls `on_end` once that has ended.
    """

    def __init__(self, handler_task: asyncio.Task[Any] | None, inside: Inside, on_end: Callable[[], None]) -> None:
        self.value = False
        self._loop = asyncio.get_running_loop()
        self._root = handler_task
        self._inside = inside
        self._on_end = on_end
        self._pending: set[asyncio.Future[Any]] = set()
        self._not_before = 0.0
        self._timer: asyncio.TimerHandle | None = None

    def look(self, on_change: Callable[[], None]) -> None:
        """Look now, and go on looking for as long as the value can change without a reply or a request."""
        self.stop()
        if asyncio.current_task() is None:
            self._look(on_change, _FIRST_PAUSE)
        else:
            # A plain operation blocks the loop, so nothing on it can go on.
            self.value = False

    def stop(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def _look(self, on_change: Callable[[], None], pause: float) -> None:
        if (root := self._find_root()) is None or is_only_inside(root, self._inside):
            self.value = False
            return
        if (start := time.monotonic()) < self._not_before:
            self.value = True
        else:
            walk = Walk(root, self._inside)
            # On a loop that has work ready, a result is only known to have arrived if two looks find the same.
            is_in_flux = walk.has_met_result and getattr(self._loop, "_ready", True) and walk.pending != self._pending
            self.value, self._pending = walk.leads_outside or bool(is_in_flux), walk.pending
            if len(walk.pending) > _MANY:
                now = time.monotonic()
                self._not_before = now + (now - start) * _PAUSE_PER_LOOK
        delay = max(pause, self._not_before - time.monotonic() + _FIRST_PAUSE)
        self._timer = self._loop.call_later(delay, self._look_again, on_change, min(2 * pause, _LAST_PAUSE))

    def _look_again(self, on_change: Callable[[], None], pause: float) -> None:
        before, self._timer = self.value, None
        if self._root is not None and not self._root.done():
            self._look(on_change, pause)
            if self.value != before:
                on_change()

    def _find_root(self) -> asyncio.Task[Any] | None:
        if self._root is None or self._root.done():
            self._root = main_task()
            if self._root is not None:
                self._root.add_done_callback(self._end)
        return self._root

    def _end(self, _: object) -> None:
        self.value = False
        self._on_end()
