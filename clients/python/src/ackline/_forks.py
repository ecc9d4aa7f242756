"""Keeps a process that a task has forked from carrying on as the pool's process."""

import asyncio
import contextlib
import os
import sys
import threading
import traceback
from collections.abc import Callable
from typing import Any, NoReturn, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

# How many forks lie between this process and the one that imported this. Reading it costs less than getpid().
generation = 0


def _count() -> None:
    global generation
    generation += 1


os.register_at_fork(after_in_child=_count)


def call(function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    """Call a function. A child that it forks exits when it leaves that function."""
    before = generation
    try:
        result = function(*args, **kwargs)
    except BaseException as error:
        exit_if_forked(before, error)
        raise
    exit_if_forked(before, None)
    return result


def guard_loop(loop: asyncio.AbstractEventLoop) -> None:
    """A forked child that got back to this thread's event loop would go on with every job of its parent."""
    thread = threading.current_thread()
    forking: asyncio.Task[Any] | None = None

    def note() -> None:
        nonlocal forking
        if threading.current_thread() is thread:
            forking = asyncio.current_task(loop)

    def leave() -> None:
        exit_child(forking.exception() if forking and forking.done() and not forking.cancelled() else None)

    def stop() -> None:
        if threading.current_thread() is thread and not loop.is_closed():
            # asyncio has no public way to get ahead of the callbacks that are ready.
            getattr(loop, "_ready", []).clear()
            loop.call_soon(leave)

    os.register_at_fork(before=note, after_in_child=stop)


def exit_if_forked(before: int, error: BaseException | None) -> None:
    if generation != before:
        exit_child(error)


def exit_child(error: BaseException | None) -> NoReturn:
    """Exit with the status that Python would, but without the clean-up, which belongs to the parent."""
    status = 1
    with contextlib.suppress(BaseException):
        if error is None:
            status = 0
        elif not isinstance(error, SystemExit):
            traceback.print_exception(error)
        elif error.code is None or isinstance(error.code, int):
            status = (error.code or 0) & 0xFF
        else:
            print(error.code, file=sys.stderr)
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(status)
