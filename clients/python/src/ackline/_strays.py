"""What a job leaves behind. Its errors are logged under that job's name, and fail no other job."""

import asyncio
import functools
import signal
import threading
import weakref
from collections.abc import Callable, Coroutine
from typing import Any

from . import _forks
from ._errors import is_suspension
from ._job import Job, current
from ._trace import format_trace

_OWNER = "_ackline_job"


def _report(job: Job, what: str, error: BaseException | None = None) -> None:
    trace = "" if error is None else f":\n{format_trace(error)}"
    message = f"the job {job.id} of the type {job.type} {what}{trace}"
    job._link.send({"op": "log", "level": "error", "message": message})


def watch_threads() -> None:
    """A thread does not inherit its starter's context, so it is told which job it came from."""
    start, hook = threading.Thread.start, threading.excepthook

    @functools.wraps(start)
    def start_for_job(self: threading.Thread) -> None:
        setattr(self, _OWNER, current.get(None) or getattr(threading.current_thread(), _OWNER, None))
        start(self)

    def excepthook(args: threading.ExceptHookArgs) -> None:
        job = getattr(args.thread, _OWNER, None)
        if job is not None and args.exc_type is not SystemExit:
            _report(job, "started a thread that failed", args.exc_value)
        if job is None or hook is not threading.__excepthook__:
            hook(args)

    threading.Thread.start = start_for_job  # type: ignore[method-assign]
    threading.excepthook = excepthook


def has_alarm() -> bool:
    return signal.getitimer(signal.ITIMER_REAL)[0] > 0


def cancel_alarm(job: Job) -> None:
    """An alarm's handler runs on the main thread, so it would raise inside a later job."""
    if signal.setitimer(signal.ITIMER_REAL, 0)[0] > 0:
        _report(job, "left an alarm set, which has been cancelled")


class LoopWatch:
    """Knows which job started each task of an event loop."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._unfinished: weakref.WeakSet[asyncio.Future[Any]] = weakref.WeakSet()
        self._factory: Callable[..., asyncio.Future[Any]] | None = loop.get_task_factory()
        loop.set_task_factory(self._create_task)
        loop.set_exception_handler(self._handle)

    def run(self, main: Coroutine[Any, Any, None]) -> None:
        """asyncio lets `sys.exit()` in any task stop the loop, which would end every job of the process."""
        task, generation = self._loop.create_task(main), _forks.generation
        while True:
            try:
                return self._loop.run_until_complete(task)
            except (SystemExit, KeyboardInterrupt) as error:
                _forks.exit_if_forked(generation, error)
                if not any(_error_of(each) is error for each in self._unfinished):
                    raise

    def _create_task(self, loop: asyncio.AbstractEventLoop, coroutine: Any, /, **options: Any) -> Any:
        if self._factory is None:
            task: asyncio.Future[Any] = asyncio.Task(coroutine, loop=loop, **options)
        else:
            task = self._factory(loop, coroutine, **options)
        if (job := current.get(None)) is not None:
            setattr(task, _OWNER, job)
            self._unfinished.add(task)
            task.add_done_callback(self._finished)
        return task

    def _finished(self, task: asyncio.Future[Any]) -> None:
        self._unfinished.discard(task)
        job = getattr(task, _OWNER)
        # asyncio itself says nothing for as long as something refers to the task.
        if job._ended and isinstance(error := _error_of(task), Exception | SystemExit | KeyboardInterrupt):
            _report(job, "left a task behind that failed", error)

    def _handle(self, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        if is_suspension(context.get("exception")):
            return
        job = getattr(context.get("future") or context.get("task"), _OWNER, None)
        if job is None and (handle := context.get("handle")) is not None:
            # Handle.get_context() is new in Python 3.12.
            job = getattr(handle, "_context", {}).get(current)
        if job is not None:
            context = context | {"message": f"{context['message']}, from the job {job.id} of the type {job.type}"}
        loop.default_exception_handler(context)


def _error_of(task: asyncio.Future[Any]) -> BaseException | None:
    return task.exception() if task.done() and not task.cancelled() else None
