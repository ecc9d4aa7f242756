"""A worker whose tasks run inside the application's own process.

The binary runs as a child, and renews leases whatever this process does. It connects once for each slot. To give up
on a job, it closes that connection and opens another.
"""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import logging
import os
import shutil
import socket
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Self

from . import _logs
from ._binary import find_binary
from ._job import Job
from ._program import Program
from ._serve import serve_on_loop

if TYPE_CHECKING:
    from ._client import AsyncClient, Client

_POLL_SECONDS = 0.05


class Worker:
    """`App.worker` makes it. Async tasks run on the caller's event loop with `async with`, and else on another."""

    def __init__(
        self, program: Program, client: Client | AsyncClient, queues: list[str], concurrency: int, flags: Iterable[str]
    ) -> None:
        self._program = program
        self._client = client
        self._flags = [*(f"--queue={name}" for name in queues), f"--concurrency={concurrency}", *flags]
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        """Return once the worker is running. It is stopped when Python exits, at the latest."""
        started: Future[None] = Future()
        serving = self._serve(self._launch(), started)
        self._thread = threading.Thread(target=asyncio.run, args=[serving], name="ackline", daemon=True)
        self._thread.start()
        started.result()
        atexit.register(self.stop)

    def stop(self) -> None:
        """Take no more jobs, and wait for the running ones for up to the worker's grace."""
        atexit.unregister(self.stop)
        if self._terminate():
            self._thread.join()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    async def __aenter__(self) -> Self:
        started: Future[None] = Future()
        self._task = asyncio.create_task(self._serve(self._launch(), started))
        await asyncio.wrap_future(started)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._terminate()
        await self._task

    def _launch(self) -> socket.socket:
        if self._process is not None and self._process.poll() is None:
            raise RuntimeError("the worker is running already")
        _logs.copy_to_jobs()
        command, environment = [find_binary(), "worker", *self._flags], self._client._environment()
        path = os.path.join(tempfile.mkdtemp(prefix="ackline-"), "socket")
        listener = socket.create_server(path, family=socket.AF_UNIX)
        listener.setblocking(False)
        self._owner, self._is_stopping = os.getpid(), False
        # In a session of its own, Ctrl+C reaches only the application, which then stops it in good order.
        self._process = subprocess.Popen(
            [*command, f"--pool-socket={path}"], stdin=subprocess.PIPE, env=environment, start_new_session=True
        )
        return listener

    def _terminate(self) -> bool:
        """A forked child leaves its parent's worker alone."""
        if self._process is None or self._owner != os.getpid():
            return False
        self._is_stopping = True
        self._process.terminate()
        return True

    async def _serve(self, listener: socket.socket, started: Future[None]) -> None:
        assert self._process is not None
        loop, process = asyncio.get_running_loop(), self._process
        slots: set[asyncio.Task[None]] = set()

        def accept() -> None:
            with contextlib.suppress(BlockingIOError):
                slots.add(task := loop.create_task(self._serve_slot(listener.accept()[0])))
                task.add_done_callback(slots.discard)
                if not started.done():
                    started.set_result(None)

        loop.add_reader(listener, accept)
        try:
            while process.poll() is None:  # noqa: ASYNC110 - asyncio cannot wait for a child that it has not started.
                await asyncio.sleep(_POLL_SECONDS)
            await asyncio.gather(*slots)
        finally:
            loop.remove_reader(listener)
            shutil.rmtree(os.path.dirname(listener.getsockname()), ignore_errors=True)
            listener.close()
            if process.stdin is not None:
                process.stdin.close()
        fault = f"the ackline worker has exited with {process.returncode}, and its log says why"
        if not started.done():
            started.set_exception(RuntimeError(fault))
        elif process.returncode and not self._is_stopping:
            logging.getLogger("ackline").critical("%s. No job runs in this process any more.", fault)

    async def _serve_slot(self, peer: socket.socket) -> None:
        with peer:
            await serve_on_loop(peer, self._program, 1, _in_thread, is_guest=True)


def _in_thread(_: Job, function: Callable[[], None]) -> None:
    """A task that hangs must not keep the application from exiting, as it would in an executor."""
    threading.Thread(target=function, name="ackline-job", daemon=True).start()
