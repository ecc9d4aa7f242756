"""How a running job talks to the worker."""

import itertools
import re
from concurrent.futures import Future
from typing import Any, Protocol, TypeAlias

from ._errors import PermanentError

MAX_LINE = 64 << 20

Message: TypeAlias = dict[str, Any]


class Reply(Future[Message]):
    """The worker's answer to the request with this number."""

    def __init__(self, number: int) -> None:
        super().__init__()
        self.number = number
        # From here it cannot be cancelled, so the answer can always be delivered.
        self.set_running_or_notify_cancel()


class Link(Protocol):
    """The way to the worker, or to the test kit."""

    def send(self, message: Message) -> None: ...

    def request(self, message: Message) -> Reply:
        """Send a message that the worker answers with a reply."""

    def wait(self, reply: Reply) -> Message: ...

    def forget(self, reply: Reply) -> None:
        """Stop expecting a reply that may never come."""


class Replies:
    """The replies that are still to come over one connection."""

    def __init__(self) -> None:
        self._numbers = itertools.count(1)
        self._expected: dict[int, Reply] = {}

    def expect(self) -> Reply:
        reply = Reply(next(self._numbers))
        self._expected[reply.number] = reply
        return reply

    def forget(self, reply: Reply) -> None:
        self._expected.pop(reply.number, None)

    def deliver(self, message: Message) -> None:
        if reply := self._expected.pop(message["request"], None):
            reply.set_result(message)

    def deliver_unreadable(self, line: bytes, error: ValueError) -> bool:
        """Fail the request that this line answers. Return False if the line is no reply."""
        number = re.match(rb'{"op":"reply","run":\d+,"request":(\d+)', line)
        if number and (reply := self._expected.pop(int(number[1]), None)):
            reply.set_exception(PermanentError(f"a signal, an output or a stored result cannot be read: {error}"))
        return number is not None

    def fail_all(self, error: Exception) -> None:
        while self._expected:
            self._expected.popitem()[1].set_exception(error)
