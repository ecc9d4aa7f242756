"""Sends a workflow's requests, and decides when a suspension reaches the task's code."""

import asyncio
import contextlib
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any

from ._errors import Suspended
from ._link import Link, Message

# Each level of nested gathers or task groups takes a turn or two of the event loop to start, or to hand a result on.
_QUIET_TURNS = 16


class Requests:
    """The requests of one run.

    An async task is not told of a suspension while anything else is under way, because a TaskGroup would cancel the
    sibling steps. Once it has been told, nothing more is asked, so a `finally` block cannot call a job too early.
    """

    def __init__(self, run: int, link: Link, loop: asyncio.AbstractEventLoop | None) -> None:
        self.suspended = False
        self._run = run
        self._link = link
        self._loop = loop
        self._closed = False
        self._under_way: set[asyncio.Future[Any]] = set()
        self._settling: asyncio.Task[None] | None = None

    def check_open(self) -> None:
        if self._closed:
            raise Suspended if self.suspended else RuntimeError("the task has ended, so its workflow cannot go on")

    def ask(self, message: Message) -> Message:
        if self._loop is not None and self._loop is _running_loop():
            raise RuntimeError(f"this would block the event loop: use `await job.workflow.a{message['op']}(...)`")
        reply = self._note(self._link.wait(self._send(message)))
        if reply["status"] == "suspended":
            self._closed = True
            raise Suspended
        return reply

    async def aask(self, message: Message) -> Message:
        """Return the reply, even if it is `suspended`."""
        reply = self._track(asyncio.wrap_future(self._send(message)))
        try:
            return self._note(await asyncio.shield(reply))
        except asyncio.CancelledError:
            reply.add_done_callback(self._note_abandoned)
            raise

    @contextlib.contextmanager
    def stepping(self) -> Iterator[None]:
        """Hold back a suspension, and the end of the run, for the length of the block."""
        finished: asyncio.Future[None] = self._track(asyncio.get_running_loop().create_future())
        try:
            yield
        finally:
            finished.set_result(None)

    async def suspension(self) -> Suspended:
        """Return the exception to raise, once the task's other branches have got as far as they can."""
        if self._settling is None:
            self._settling = asyncio.create_task(self._settle())
        await asyncio.shield(self._settling)
        return Suspended()

    async def close(self) -> None:
        """Refuse further operations, and wait for those under way."""
        self._closed = True
        while self._under_way:
            await asyncio.wait(self._under_way)

    async def _settle(self) -> None:
        quiet = 0
        while quiet < _QUIET_TURNS:
            if self._under_way:
                await asyncio.wait(self._under_way)
                quiet = 0
            else:
                await asyncio.sleep(0)
                quiet += 1
        self._closed = True

    def _send(self, message: Message) -> Future[Message]:
        return self._link.request({**message, "run": self._run})

    def _track(self, future: asyncio.Future[Any]) -> asyncio.Future[Any]:
        self._under_way.add(future)
        future.add_done_callback(self._under_way.discard)
        return future

    def _note(self, reply: Message) -> Message:
        if reply.get("error") is not None:
            raise RuntimeError(f"the worker refused the request: {reply['error']}")
        if reply["status"] == "suspended":
            self.suspended = True
        return reply

    def _note_abandoned(self, reply: asyncio.Future[Message]) -> None:
        if reply.exception() is None and reply.result().get("status") == "suspended":
            self.suspended = True


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None
