"""The ways in which a process takes jobs: one by one on its main thread, or several on an event loop."""

import asyncio
import contextvars
import os
import queue
import select
import selectors
import signal
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from . import _forks, _interrupts, _strays
from ._connection import Connection, is_writing
from ._context import Baseline
from ._job import Job
from ._link import Message, Reply
from ._program import Program
from ._run import Ending, run, run_async
from ._signature import Style

_WATCH_SECONDS = 0.02


def serve(peer: socket.socket, program: Program, slots: int) -> None:
    """Say hello, and run jobs until the worker closes the socket."""
    leave_stopping_to_the_worker()
    _strays.watch_threads()
    styles = set(program.styles.values())
    if slots == 1 and styles <= {Style.PLAIN}:
        _serve_inline(peer, program)
    elif slots == 1 and Style.PLAIN in styles:
        _serve_beside_loop(peer, program)
    else:
        with ThreadPoolExecutor(slots, "ackline") as threads:
            _run_loop(serve_on_loop(peer, program, slots, lambda _, function: threads.submit(function)))


def _run_loop(serving: Coroutine[Any, Any, None]) -> None:
    with asyncio.Runner() as runner:
        _forks.guard_loop(runner.get_loop())
        _strays.LoopWatch(runner.get_loop()).run(serving)


def _serve_beside_loop(peer: socket.socket, program: Program) -> None:
    """Plain functions get the main thread, since only that can be interrupted in a system call."""
    calls: queue.SimpleQueue[tuple[Job, Callable[[], None]] | None] = queue.SimpleQueue()
    owns_alarm, serving = _strays.has_alarm(), serve_on_loop(peer, program, 1, lambda *call: calls.put(call))
    _interrupts.use_signal(is_writing)
    with ThreadPoolExecutor(1, "ackline-loop") as thread:
        served = thread.submit(contextvars.copy_context().run, _run_loop, serving)
        served.add_done_callback(lambda _: calls.put(None))
        while call := calls.get():
            call[1]()
            if not owns_alarm:
                _strays.cancel_alarm(call[0])
        served.result()


def _hello(program: Program, slots: int) -> Message:
    return {"op": "hello", "protocol": 1, "slots": slots, **program.hello}


def leave_stopping_to_the_worker() -> None:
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


def _serve_inline(peer: socket.socket, program: Program) -> None:
    """The main thread both reads and runs, since handing a job to another thread costs more than a short job."""
    ready: deque[Job] = deque()
    reading = threading.Lock()
    baseline, owns_alarm = Baseline(), _strays.has_alarm()
    shared = contextvars.copy_context()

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

    connection = Connection(peer, ready.append, wait)
    _interrupts.use_signal(lambda: reading.locked() or is_writing())
    threading.Thread(target=watch, name="ackline-watch", daemon=True).start()
    connection.send(_hello(program, 1))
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
        job._middleware = program.middleware
        context = shared if program.is_foreign else baseline.fresh()
        ending = context.run(run, program.handler, job, reports=not program.is_foreign)
        if not owns_alarm:
            _strays.cancel_alarm(job)
        connection.finish(job, ending)


async def serve_on_loop(
    peer: socket.socket,
    program: Program,
    slots: int,
    in_thread: Callable[[Job, Callable[[], None]], object],
    *,
    is_guest: bool = False,
) -> None:
    loop, handler = asyncio.get_running_loop(), program.handler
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
        to_loop = hand_to_loop if style is Style.WRAPPED else None
        connection.finish(job, baseline.fresh().run(run, handler, job, to_loop, reports=not program.is_foreign))

    def start(job: Job) -> None:
        job._middleware = program.middleware
        style = program.styles.get(job.type)
        if style is Style.ASYNC:
            task = loop.create_task(on_loop(job), context=baseline.fresh())
            # An application's eager task factory may have run the whole job already.
            if not task.done():
                tasks[job] = task
        else:
            in_thread(job, partial(on_thread, job, style))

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
        loop.remove_reader(peer)

    connection = Connection(peer, start, wait, is_guest=is_guest)
    loop.add_reader(peer, receive)
    try:
        connection.send(_hello(program, slots))
        await closed
    finally:
        loop.remove_reader(peer)
