"""The socket to the worker."""

import contextlib
import os
import re
import socket
import sys
import threading
import weakref
from collections.abc import Callable

from pydantic_core import from_json

from . import _run, _values
from ._errors import PermanentError
from ._job import Job
from ._link import Message, Replies, Reply

_connections: "weakref.WeakSet[Connection]" = weakref.WeakSet()


def _disown_all() -> None:
    for connection in _connections:
        connection._is_forked = True
        connection.socket.close()


def is_writing() -> bool:
    return any(connection._writing.locked() for connection in _connections)


os.register_at_fork(after_in_child=_disown_all)


class Connection:
    """Any thread may write. One at a time may call `receive`.

    When the worker has gone, the process exits, unless it `is_guest` in an application that goes on.
    """

    def __init__(
        self,
        peer: socket.socket,
        start: Callable[[Job], object],
        wait: Callable[[Reply], Message],
        *,
        is_guest: bool = False,
    ) -> None:
        self.socket = peer
        # An application may have set a default timeout for all sockets.
        self.socket.settimeout(None)
        self._writing = threading.Lock()
        self._start = start
        self._wait = wait
        self._is_guest = is_guest
        self._partial: list[bytes] = []
        self._jobs: dict[int, Job] = {}
        self._replies = Replies()
        self._is_forked = False
        _connections.add(self)

    def send(self, message: Message) -> None:
        if not self._is_forked:
            self._write(_values.encode(message))
        elif message["op"] == "log":
            if not message.get("quiet"):
                print(message["message"], file=sys.stderr)
        else:
            raise RuntimeError("a process that a task has forked cannot act for the job: leave that to its parent")

    def request(self, message: Message) -> Reply:
        reply = self._replies.expect()
        self.send({**message, "request": reply.number})
        return reply

    def wait(self, reply: Reply) -> Message:
        return self._wait(reply)

    def forget(self, reply: Reply) -> None:
        self._replies.forget(reply)

    def finish(self, job: Job, ending: _run.Ending) -> None:
        del self._jobs[job._run]
        self._write(ending[0][:-1] + b',"retire":true}' if job._retires else ending[0])

    def receive(self) -> bool:
        """Read once, and act on each whole line. Return False at the end of the socket."""
        try:
            data = self.socket.recv(65536)
        except ConnectionError:
            data = b""
        if not data:
            if self._jobs:
                self._abandon()
            return False
        *lines, rest = data.split(b"\n")
        if lines and self._partial:
            lines[0] = b"".join([*self._partial, lines[0]])
            self._partial.clear()
        if rest:
            self._partial.append(rest)
        for line in lines:
            self._act(line)
        return True

    def _act(self, line: bytes) -> None:
        try:
            message = from_json(line)
        except ValueError as error:
            # Payloads pass through the worker untouched, and some valid JSON is beyond the parser's limits.
            if self._replies.deliver_unreadable(line, error):
                return
            run = re.search(rb'"run":\s*(\d+)', line)
            if run is None:
                raise
            self._write(
                _run.failed(int(run[1]), PermanentError(f"the payload cannot be read: {error}"), permanent=True)
            )
            return
        op = message.get("op")
        if op == "run":
            job = self._jobs[message["run"]] = Job(message, line, self)
            self._start(job)
        elif op == "cancel" and (cancelled := self._jobs.get(message["run"])):
            cancelled._cancel(message["reason"])
        elif op == "reply":
            self._replies.deliver(message)

    def _write(self, line: bytes) -> None:
        try:
            with self._writing:
                self.socket.sendall(line + b"\n")
        except OSError as error:
            if self._is_guest:
                self._replies.fail_all(ConnectionError("the worker has gone"))
            elif isinstance(error, ConnectionError):
                self._abandon()
            else:
                raise

    def _abandon(self) -> None:
        """The worker is gone, so another will run the jobs again."""
        if self._is_guest:
            self._replies.fail_all(ConnectionError("the worker has gone"))
            for job in list(self._jobs.values()):
                job._cancel("lost")
            return
        with contextlib.suppress(OSError, ValueError):
            print("ackline: the worker has gone, so this process exits", file=sys.stderr, flush=True)
        os._exit(1)
