"""The process `ackline kit`, which runs the worker's own replay code for one workflow."""

import contextlib
import queue
import subprocess
import tempfile
import threading
from typing import IO, cast

from pydantic_core import from_json

from .. import _values
from .._binary import find_binary
from .._link import Message, Replies, Reply


class Engine:
    """A thread reads what the process says, so that replies reach a task while the test is inside it."""

    def __init__(self, hello: Message) -> None:
        command = [find_binary(), "kit"]
        self._replies = Replies()
        self._events: queue.SimpleQueue[tuple[Message, bytes] | RuntimeError] = queue.SimpleQueue()
        self._writing = threading.Lock()
        self._failure: RuntimeError | None = None
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._stderr)
        self._stdin = cast(IO[bytes], self._process.stdin)
        self._reader = threading.Thread(target=self._read, name="ackline-kit", daemon=True)
        self._reader.start()
        self.send(hello)

    def send(self, message: Message) -> None:
        # If the process has gone, the reader reports why.
        with self._writing, contextlib.suppress(BrokenPipeError):
            if not self._stdin.closed:
                self._stdin.write(_values.encode(message) + b"\n")
                self._stdin.flush()

    def request(self, message: Message) -> Reply:
        reply = self._replies.expect()
        self.send({**message, "request": reply.number})
        if self._failure is not None:
            self._replies.fail_all(self._failure)
        return reply

    def forget(self, reply: Reply) -> None:
        self._replies.forget(reply)

    def next_event(self) -> tuple[Message, bytes]:
        """Wait for the next message that is no reply, and return it with its line."""
        event = self._events.get()
        if isinstance(event, RuntimeError):
            raise event
        return event

    def close(self) -> None:
        # It has nothing to save, and a process that a task has forked could keep its stdin open.
        self._process.kill()
        with self._writing, contextlib.suppress(BrokenPipeError):
            self._stdin.close()
        self._process.wait()
        self._reader.join()
        self._stderr.close()

    def _read(self) -> None:
        with cast(IO[bytes], self._process.stdout) as lines:
            problem = next(filter(None, map(self._act, lines)), None)
        if problem is None:
            status = self._process.wait()
            self._stderr.seek(0)
            said = self._stderr.read(4000).decode(errors="replace").strip()
            problem = f"it has exited with the status {status}. It has to be of this library's version. {said}"
        self._failure = RuntimeError(f"`ackline kit` cannot go on: {problem}")
        self._events.put(self._failure)
        self._replies.fail_all(self._failure)

    def _act(self, line: bytes) -> str | None:
        """Return what is wrong, if the line ends the conversation."""
        try:
            message = from_json(line)
        except ValueError as error:
            return None if self._replies.deliver_unreadable(line, error) else f"its message cannot be read: {error}"
        if message["op"] == "error":
            return str(message["message"])
        if message["op"] == "reply":
            self._replies.deliver(message)
        else:
            self._events.put((message, line))
        return None
