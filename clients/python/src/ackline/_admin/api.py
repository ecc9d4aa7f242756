"""Requests to the HTTP API: that of `ackline serve`, or that of a child process on a private socket."""

import contextlib
import http.client
import json
import os
import secrets
import socket
import subprocess
import tempfile
import threading
import weakref
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from .._binary import find_binary


class AdminError(Exception):
    """A request was refused, or Redis did not answer. `status` is that of the HTTP API."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message, status)
        self.status = status

    def __str__(self) -> str:
        return str(self.args[0])


class NotFound(AdminError):
    """There is no such job or schedule."""


class Api:
    _root = ""
    _token = ""

    def _connect(self) -> http.client.HTTPConnection:
        raise NotImplementedError

    def request(self, method: str, *path: str, query: Mapping[str, object] | None = None, body: object = None) -> Any:
        """`path` is below `queues`, and its parts can be any text."""
        if "" in path:
            raise ValueError("a queue, an id, a key or a name cannot be empty")
        target = "/".join([f"{self._root}/api/v1/queues", *(quote(part, safe="") for part in path)])
        parameters = urlencode({name: value for name, value in (query or {}).items() if value is not None})
        data = None if body is None else json.dumps(body, allow_nan=False)
        connection = self._connect()
        try:
            headers = {"Authorization": f"Bearer {self._token}"}
            connection.request(method, f"{target}?{parameters}" if parameters else target, data, headers)
            response = connection.getresponse()
            content = response.read()
        finally:
            connection.close()
        if response.status < 300:
            return json.loads(content) if content else None
        if not response.getheader("Content-Type", "").startswith("application/problem+json"):
            raise AdminError(f"the server has answered {response.status}, and not as Ackline's API does", 502)
        raise (NotFound if response.status == 404 else AdminError)(json.loads(content)["detail"], response.status)


class RemoteApi(Api):
    def __init__(self, url: str, token: str) -> None:
        self._url = urlsplit(url)
        if self._url.scheme not in ("http", "https") or not self._url.hostname:
            raise ValueError("the URL of the API must start with http:// or https://")
        if not (token.strip().isascii() and token.strip().isprintable()):
            raise ValueError("a token is made of printable ASCII characters")
        self._root, self._token = self._url.path.rstrip("/").removesuffix("/api/v1"), token.strip()

    def _connect(self) -> http.client.HTTPConnection:
        kind = http.client.HTTPSConnection if self._url.scheme == "https" else http.client.HTTPConnection
        return kind(self._url.hostname or "", self._url.port, timeout=300)


class PrivateApi(Api):
    """The child starts with the first request, and exits when its stdin closes."""

    def __init__(self, environment: Callable[[], dict[str, str]]) -> None:
        self._environment = environment
        self._token = secrets.token_hex(24)
        self._path = ""
        self._stop: Callable[[], object] = lambda: None
        # A forked process could inherit a lock that is held, so each has its own.
        self._locks: dict[int, threading.Lock] = {}

    def close(self) -> None:
        self._stop()
        self._path = ""

    def _connect(self) -> http.client.HTTPConnection:
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            try:
                peer = _connected(self._path)
            except OSError:
                self._start()
                peer = _connected(self._path)
        connection = http.client.HTTPConnection("localhost")
        connection.sock = peer
        return connection

    def _start(self) -> None:
        self.close()
        environment = self._environment() | {"ACKLINE_API_TOKEN": self._token}
        with tempfile.TemporaryFile() as errors:
            pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": errors}
            child = subprocess.Popen([find_binary(), "private-api"], env=environment, start_new_session=True, **pipes)
            self._stop = weakref.finalize(self, _stop, child, os.getpid())
            assert child.stdout is not None
            with child.stdout:
                self._path = os.fsdecode(child.stdout.readline().rstrip(b"\n"))
            if not self._path:
                errors.seek(0)
                raise AdminError(f"the ackline binary did not start: {errors.read().decode(errors='replace')}", 503)


def _connected(path: str) -> socket.socket:
    peer = socket.socket(socket.AF_UNIX)
    try:
        peer.settimeout(None)
        peer.connect(path or os.devnull)
    except OSError:
        peer.close()
        raise
    return peer


def _stop(child: "subprocess.Popen[bytes]", owner: int) -> None:
    assert child.stdin is not None
    child.stdin.close()
    # A process that was forked from this one may still be using it.
    if owner == os.getpid():
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(0.2)
