"""How a running job talks to the worker."""

from concurrent.futures import Future
from typing import Any, Protocol, TypeAlias

MAX_LINE = 64 << 20

Message: TypeAlias = dict[str, Any]


class Link(Protocol):
    """The way to the worker, or to the test mode."""

    def send(self, message: Message) -> None: ...

    def request(self, message: Message) -> Future[Message]:
        """Send a message that the worker answers with a reply."""

    def wait(self, reply: Future[Message]) -> Message: ...
