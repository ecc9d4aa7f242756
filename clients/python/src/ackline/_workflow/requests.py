"""Sends a workflow's requests, says when it is idle, and decides when a suspension reaches the task's code."""

import asyncio
import concurrent.futures
import contextlib
import threading
from collections.abc import Awaitable
from concurrent.futures import Future
from contextvars import ContextVar
from typing import TypeVar

from .._errors import Suspended
from .._link import Link, Message, Reply
from .awaits import thread_mark
from .branches import Branches, running_loop
from .rest import Rest

T = TypeVar("T")

_cleaning_up: ContextVar["Requests | None"] = ContextVar("ackline.cleaning_up", default=None)


class Requests:
    """The requests of one run. From the first async one on, the worker answers them only while the run is idle.

    An async task is not told of a suspension while anything else is under way, because a TaskGroup would cancel the
    sibling steps. Once it has been told, nothing more is asked, so a `finally` block cannot call a job too early.
    """

    def __init__(self, run: int, link: Link, handler_thread: int | None) -> None:
        self.branches = Branches(handler_thread, self._idle_for_other_loops)
        self.suspended = False
        # The Snooze or DisableKey with which a step has ended the run.
        self.put_off_by: Exception | None = None
        self._run = run
        self._link = link
        # It keeps each `idle` in order with the requests of other threads.
        self._lock = threading.RLock()
        self._is_parallel = False
        self._seen = 0
        self._unanswered: set[Reply] = set()
        self._waiters: dict[Reply, asyncio.Future[None]] = {}
        self._steps: dict[Future[None], asyncio.AbstractEventLoop | None] = {}
        # It is done once no new operation may start.
        self._closed = _event()
        self._has_returned = False
        self._is_cleaning_up = False
        self._is_over = False

    def check_open(self) -> None:
        if self._closed.done():
            raise Suspended if self.suspended else RuntimeError("the task has ended, so its workflow cannot go on")
        if self._is_cleaning_up and self.branches.home is not None and _cleaning_up.get() is not self:
            # This is a branch that the handler has left behind.
            raise Suspended

    def tell(self, message: Message) -> None:
        with self._lock:
            if not self._is_over:
                self._link.send({**message, "run": self._run})

    def ask(self, message: Message) -> Message:
        """Return the reply, even if it is `suspended`."""
        branch, home = self.branches.of_thread(), self.branches.home
        thread_mark.set(mark := object())
        if home is not None:
            if home.loop is running_loop():
                raise RuntimeError(f"this would block the event loop: use `await job.workflow.a{message['op']}(...)`")
            asking = self.inside(self._await(message, home, branch), mark)
            return asyncio.run_coroutine_threadsafe(asking, home.loop).result()
        reply = self._send(message, branch)
        self.branches.inside[mark] = reply
        self._idle()
        try:
            self._link.wait(reply)
        finally:
            del self.branches.inside[mark]
            reply.add_done_callback(lambda _: self._count_and_idle(reply))
        return self._read(reply)

    async def aask(self, message: Message) -> Message:
        """The same as `ask`, for async tasks."""
        return await self.inside(self._await(message, *self.branches.of_task()))

    async def inside(self, awaitable: Awaitable[T], mark: object = None) -> T:
        """Await something without making the run busy. `mark` stands for the thread on whose behalf that is."""
        waiting = mark or asyncio.current_task()
        self.branches.inside[waiting] = awaitable
        try:
            return await awaitable
        finally:
            self.branches.inside.pop(waiting, None)

    def drop(self, request: int) -> None:
        self.tell({"op": "drop", "request": request})
        self._idle_at_rest()

    def start_step(self, loop: asyncio.AbstractEventLoop | None) -> Future[None]:
        """Hold back a suspension, and the end of the run, until `end_step`."""
        step = _event()
        self._steps[step] = loop
        return step

    def end_step(self, step: Future[None]) -> None:
        del self._steps[step]
        step.set_result(None)
        if self.suspended:
            self._idle_at_rest()

    def suspension(self) -> Suspended:
        """Return the exception to raise, once the task's other branches have got as far as they can."""
        if self.branches.home is None:
            self._close()
        self._closed.result()
        return Suspended()

    async def asuspension(self) -> Suspended:
        """The same as `suspension`, for async tasks."""
        await self.inside(asyncio.wrap_future(self._closed))
        if task := asyncio.current_task():
            # asyncio would log each branch that `asyncio.wait` leaves with an exception.
            task.add_done_callback(lambda _: task.cancelled() or task.exception())
        return Suspended()

    def wind_down(self) -> None:
        """Refuse further operations, and wait for the steps that are under way."""
        if steps := self._stop_waiting():
            concurrent.futures.wait(steps)

    async def awind_down(self) -> None:
        """The same as `wind_down`, for async tasks."""
        if steps := self._stop_waiting():
            await asyncio.wait([asyncio.wrap_future(step) for step in steps])

    def reopen_for_clean_up(self) -> None:
        self._stop_waiting()
        _cleaning_up.set(self)
        self._is_cleaning_up = True
        self.suspended = self._has_returned = False
        self._closed = _event()

    def finish(self) -> None:
        """Send nothing more, since the message that ends the run comes next."""
        self._stop_waiting()
        with self._lock:
            self._is_over = True
            if busy := self.branches.busy_here():
                busy.stop()
            for reply in self._unanswered:
                self._link.forget(reply)

    async def _await(self, message: Message, rest: Rest, branch: str | None) -> Message:
        self._is_parallel = True
        if self._is_over:
            raise asyncio.CancelledError
        with self._lock:
            reply, waiter = self._send(message, branch), rest.loop.create_future()
            self._unanswered.add(reply)
            if self._has_returned:
                # A step has outlasted the handler. Its result is on its way, and its branch ends here.
                waiter.cancel()
            else:
                self._waiters[reply] = waiter
        reply.add_done_callback(lambda _: self._hand_to_loop(rest, reply))
        rest.call_at_rest(self._idle)
        try:
            await waiter
        except asyncio.CancelledError:
            if self._waiters.pop(reply, None) is not None:
                self.drop(reply.number)
            raise
        self._waiters.pop(reply, None)
        return self._read(reply)

    def _send(self, message: Message, branch: str | None) -> Reply:
        message = {**message, "run": self._run}
        if self._is_parallel or self.branches.home is not None:
            message["parallel"] = True
        if branch is not None and "name" in message:
            message["branch"] = branch
        with self._lock:
            if self._is_over:
                raise RuntimeError("the task has ended, so its workflow cannot go on")
            return self._link.request(message)

    def _hand_to_loop(self, rest: Rest, reply: Reply) -> None:
        if rest.loop is running_loop():
            self._deliver(rest, reply)
        elif not rest.loop.is_running() and reply not in self._waiters:
            self._count_and_idle(reply)
        else:
            # The loop may close at any moment, and then nothing on it is left to tell.
            with contextlib.suppress(RuntimeError):
                rest.loop.call_soon_threadsafe(self._deliver, rest, reply)

    def _deliver(self, rest: Rest, reply: Reply) -> None:
        if (waiter := self._waiters.get(reply)) is not None and not waiter.done():
            waiter.set_result(None)
            rest.open_window()
        rest.call_at_rest(self._idle)
        self._count(reply)
        self._idle_for_other_loops()

    def _idle_for_other_loops(self) -> None:
        # A loop of the task's own may close before it comes to rest, which would leave its other threads waiting.
        if self.branches.home is None and any(
            each.get_loop() is not running_loop() for each in list(self._waiters.values())
        ):
            self._idle()

    def _count(self, reply: Reply) -> None:
        with self._lock:
            self._seen += 1
            self._unanswered.discard(reply)

    def _count_and_idle(self, reply: Reply) -> None:
        self._count(reply)
        self._idle()

    def _read(self, reply: Reply) -> Message:
        message = reply.result()
        if message.get("error") is not None:
            raise RuntimeError(f"the worker refused the request: {message['error']}")
        if message["status"] == "suspended":
            self.suspended = True
        return message

    def _idle_at_rest(self) -> None:
        if rest := self.branches.rest_here():
            rest.call_at_rest(self._idle)
        else:
            self._idle()

    def _idle(self) -> None:
        if not self._is_parallel or self._is_over:
            return
        if busy := self.branches.busy_here():
            busy.look(self._tell_idle)
        self._tell_idle()

    def _tell_idle(self) -> None:
        with self._lock:
            home = self.branches.home
            if home is not None and (self._has_returned or home.is_awaited):
                return
            idle: Message = {"op": "idle", "seen": self._seen}
            self.tell(idle | {"busy": True} if self.branches.is_busy else idle)
            if self.suspended and not self._waiters and not self._steps:
                self._close()

    def _close(self) -> None:
        with self._lock:
            if not self._closed.done():
                self._closed.set_result(None)

    def _stop_waiting(self) -> list[Future[None]]:
        """End the branches that wait for a reply, and return the steps that can still finish."""
        with self._lock:
            self._has_returned = True
            self._close()
            waiters, self._waiters = self._waiters, {}
        for waiter in waiters.values():
            if waiter.get_loop() is running_loop():
                waiter.cancel()
            elif not waiter.get_loop().is_closed():
                waiter.get_loop().call_soon_threadsafe(waiter.cancel)
        return [step for step, loop in list(self._steps.items()) if loop is None or loop.is_running()]


def _event() -> Future[None]:
    """Any thread or loop can wait for it, and cancelling a waiter does not cancel it."""
    event: Future[None] = Future()
    event.set_running_or_notify_cancel()
    return event
