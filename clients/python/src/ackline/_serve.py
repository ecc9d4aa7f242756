"""The two ways in which a process takes jobs: one by one on its main thread, or several on an event loop."""

import asyncio
import os
import select
import selectors
import signal
import threading
import time
from collections import deque
from collections.abc import Coroutine, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from . import _forks, _strays
from ._connection import Connection
from ._context import Baseline
from ._job import Job
from ._link import Message, Reply
from ._run import Ending, Handler, run, run_async
from ._signature import Style

_WATCH_SECONDS = 0.02


def serve(path: str, handler: Handler, hello: Message, styles: Mapping[str | None, Style]) -> None:
    """Say hello with these members, and run jobs. A type that is not in `styles` is plain."""
    _leave_stopping_to_the_worker()
    _strays.watch_threads()
    hello = {"op": "hello", "protocol": 1, **hello}
    if hello["slots"] == 1 and set(styles.values()) <= {Style.PLAIN}:
        _serve_inline(path, hello, handler)
        return
    with asyncio.Runner() as runner:
        _strays.LoopWatch(runner.get_loop()).run(_serve_on_loop(path, hello, handler, styles))


def _leave_stopping_to_the_worker() -> None:
    """systemd sends SIGTERM to every process of a service, and running jobs should still get the worker's grace."""
    if signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        return

    # Unlike SIG_IGN, a handler does not pass to the programs that a task starts.
    def carry_on(*_: object) -> None:
        pass

    # A forked child must get the default back, since multiprocessing ends its children with SIGTERM. The signal is
    # held back meanwhile, or one that came right after the fork would be lost.
    forking = threading.local()

    def hold() -> None:
        forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})

    def release() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, forking.mask)

    def restore() -> None:
        if signal.getsignal(signal.SIGTERM) is carry_on:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        release()

    signal.signal(signal.SIGTERM, carry_on)
    os.register_at_fork(before=hold, after_in_parent=release, after_in_child=restore)


def _serve_inline(path: str, hello: Message, handler: Handler) -> None:
    """The main thread both reads and runs, since handing a job to another thread costs more than a short job."""
    ready: deque[Job] = deque()
    reading = threading.Lock()
    baseline, owns_alarm = Baseline(), _strays.has_alarm()

    def wait(reply: Reply) -> Message:
        with reading:
            while not reply.done():
                if not connection.receive():
                    raise ConnectionError("the worker has gone")
        return reply.result()

    def watch() -> None:
        """Notice cancellations and the end of the socket while the main thread is in a job."""
        with selectors.DefaultSelector() as selector:
            selector.register(connection.socket, selectors.EVENT_READ)
            while True:
                time.sleep(_WATCH_SECONDS)
                with reading:
                    if selector.select(0) and not connection.receive():
                        return

    connection = Connection(path, ready.append, wait)
    threading.Thread(target=watch, name="ackline-watch", daemon=True).start()
    connection.send(hello)
    # A thread that waits in recv() is also woken each time the worker reads, and one in poll() is not.
    readable = select.poll()
    readable.register(connection.socket, select.POLLIN)
    while True:
        with reading:
            while not ready:
                readable.poll()
                if not connection.receive():
                    return
        job = ready.popleft()
        ending = baseline.fresh().run(run, handler, job)
        if not owns_alarm:
            _strays.cancel_alarm(job)
        connection.finish(job, ending)


async def _serve_on_loop(path: str, hello: Message, handler: Handler, styles: Mapping[str | None, Style]) -> None:
    loop = asyncio.get_running_loop()
    loop_thread = threading.current_thread()
    baseline = Baseline()
    closed: asyncio.Future[None] = loop.create_future()
    # The loop itself holds only weak references to its tasks.
    tasks: dict[Job, asyncio.Task[None]] = {}

    async def on_loop(job: Job) -> None:
        try:
            connection.finish(job, await run_async(handler, job))
        finally:
            # A done callback would cost each job a second trip through the loop.
            tasks.pop(job, None)

    def hand_to_loop(rest: Coroutine[Any, Any, Ending]) -> Ending:
        return asyncio.run_coroutine_threadsafe(rest, loop).result()

    def on_thread(job: Job, style: Style | None) -> None:
        connection.finish(
            job, baseline.fresh().run(run, handler, job, hand_to_loop if style is Style.WRAPPED else None)
        )

    def start(job: Job) -> None:
        style = styles.get(job.type)
        if style is Style.ASYNC:
            task = loop.create_task(on_loop(job), context=baseline.fresh())
            # An application's eager task factory may have run the whole job already.
            if not task.done():
                tasks[job] = task
        else:
            threads.submit(on_thread, job, style)

    def wait(reply: Reply) -> Message:
        if threading.current_thread() is loop_thread:
            raise RuntimeError("this would block the event loop: use `await job.asave_checkpoint(...)`")
        return reply.result()

    def receive() -> None:
        try:
            if connection.receive():
                return
            closed.set_result(None)
        except Exception as error:
            closed.set_exception(error)
        loop.remove_reader(connection.socket)

    with ThreadPoolExecutor(hello["slots"], "ackline") as threads:
        connection = Connection(path, start, wait)
        _forks.guard_loop(loop)
        loop.add_reader(connection.socket, receive)
        connection.send(hello)
        await closed
