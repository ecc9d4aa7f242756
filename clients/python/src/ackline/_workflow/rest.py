"""Tells when a run's asyncio tasks have gone as far as they can without another reply."""

import asyncio
import contextvars
import threading
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from typing import TypeVar

T = TypeVar("T")

# Each level of nested gathers or task groups takes a turn or two of the event loop to start, or to hand a result on.
_QUIET_TURNS = 48

_thread = threading.local()


class _Turns:
    """Counts a loop's turns while any run needs that. The runs share it, or they would keep each other awake."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.now = 0
        self._last = 0
        self._due: OrderedDict[Callable[[], None], int] = OrderedDict()
        self._context = contextvars.Context()

    def extend(self) -> int:
        """Count through another quiet period, and return the turn at which that ends."""
        if self.now == self._last:
            self.loop.call_soon(self._count, context=self._context)
        self._last = self.now + _QUIET_TURNS
        return self._last

    def call_when_quiet(self, callback: Callable[[], None]) -> None:
        self._due[callback] = self.extend()
        self._due.move_to_end(callback)

    def _count(self) -> None:
        # With nothing else ready, the remaining turns would be empty. Only asyncio's own loops show that.
        self.now = self.now + 1 if getattr(self.loop, "_ready", True) else self._last
        if self.now < self._last:
            self.loop.call_soon(self._count, context=self._context)
        while self._due and next(iter(self._due.values())) <= self.now:
            self._due.popitem(last=False)[0]()


class Rest:
    """Watches one run on the running loop.

    The run's start and each reply open a window, which lasts until the tasks are at rest. What they do within it, a
    replay does in the same order. Anything else is late: a timer or a socket has caused it.
    """

    __slots__ = ("_callback", "_holds", "_turns", "_window_end", "loop")

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        turns: _Turns | None = getattr(_thread, "turns", None)
        if turns is None or turns.loop is not self.loop:
            turns = _thread.turns = _Turns(self.loop)
        self._turns = turns
        self._window_end = turns.extend()
        self._holds = 0
        self._callback: Callable[[], None] | None = None

    @property
    def is_late(self) -> bool:
        return self._turns.now >= self._window_end

    @property
    def is_awaited(self) -> bool:
        """Whether a callback is still to come."""
        return self._callback is not None

    def open_window(self) -> None:
        self._window_end = self._turns.extend()

    def call_at_rest(self, callback: Callable[[], None]) -> None:
        """Start the quiet period again. The callback takes the place of any earlier one."""
        if not self.is_late:
            self.open_window()
        self._callback = callback
        self._turns.call_when_quiet(self._quiet)

    async def hold(self, reply: Awaitable[T]) -> T:
        """Wait for a reply that is outside the journal. A replay waits for it too, so that is no rest."""
        was_late = self.is_late
        self._holds += 1
        try:
            return await reply
        finally:
            self._holds -= 1
            if not was_late:
                self.open_window()
            self._turns.call_when_quiet(self._quiet)

    def _quiet(self) -> None:
        if self._callback is not None and not self._holds:
            callback, self._callback = self._callback, None
            callback()
