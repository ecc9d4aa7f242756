"""Runs Django's tasks as jobs."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import logging
import os
import socket
import sys
import threading
import time
from collections.abc import Awaitable
from inspect import Parameter
from types import ModuleType
from typing import Any

from asgiref.sync import async_to_sync, iscoroutinefunction
from django.core.cache import caches, close_caches
from django.core.exceptions import ImproperlyConfigured
from django.db import close_old_connections, connections, reset_queries
from django.utils.module_loading import autodiscover_modules, import_string

from .._codec import EncodeError
from .._errors import Cancelled, DisableKey, PermanentError, Snooze, Suspended, deciding_error, unknown_arguments
from .._job import CancelReason, Job
from .._middleware import Middleware, enter
from .._outcome import Unreadable
from .._program import Program
from .._run import encode_output
from .._trace import format_trace
from ._backend import JSON, Backend
from ._records import PENDING_SECONDS, REDIS_ERRORS
from ._tasks_api import Task, TaskContext, TaskResultStatus, task_backends, task_finished, task_started

_thread = threading.local()


def load() -> Program:
    """What is wrong here should stop the start, and not fail jobs."""
    backends = [backend for backend in task_backends.all() if isinstance(backend, Backend)]
    if not backends:
        raise ImproperlyConfigured("no backend in the setting TASKS is ackline.django.Backend")
    autodiscover_modules("tasks")
    options: dict[str, dict[str, str | int]] = {}
    for backend in backends:
        try:
            backend._records.read("start-up")
        except REDIS_ERRORS as error:
            raise ImproperlyConfigured(f"TASKS[{backend.alias!r}] cannot use Redis: {error}") from None
        for path, declared in backend._declared.items():
            if not isinstance(import_string(path), Task):
                raise ImproperlyConfigured(f"TASK_OPTIONS names {path}, which is not a Django task")
            if options.setdefault(path, declared) != declared:
                raise ImproperlyConfigured(f"two backends have different TASK_OPTIONS for {path}")
            backend._retry_policy(path)
        if backend.options.get("AROUND_RUN") != backends[0].options.get("AROUND_RUN"):
            raise ImproperlyConfigured("all of Ackline's backends in TASKS must have the same AROUND_RUN")
    # AROUND_RUN is entered later, once stale connections are closed and before the task's result is noted.
    middleware = Middleware()
    middleware.around_enqueue = backends[0]._middleware.around_enqueue
    # Connections cannot be shared by the processes that are forked from this one.
    connections.close_all()
    close_caches()
    for backend in backends:
        backend._records.disconnect()
    # Any task can be imported later, so there is no list of types. Those that are named here get their own metrics.
    options = {task.module_path: {} for task in _loaded_tasks()} | options
    return Program(handler=_handle, hello={"options": options}, middleware=middleware)


def _loaded_tasks() -> list[Task[..., Any]]:
    modules = [module for module in list(sys.modules.values()) if type(module) is ModuleType]
    # isinstance would wake lazy objects.
    return [value for module in modules for value in list(vars(module).values()) if issubclass(type(value), Task)]


def _handle(job: Job) -> Any:
    task = _find(job)
    job._output_codec = JSON
    # Django keeps its caches in the context, which is new for each job. Their connections should outlast it.
    for alias, cache in getattr(_thread, "caches", {}).items():
        caches[alias] = cache
    # Django does the same around each request.
    reset_queries()
    close_old_connections()
    try:
        return _Attempt(job, task).run()
    finally:
        close_old_connections()
        close_caches()
        _thread.caches = {alias: caches[alias] for alias in caches if hasattr(caches._connections, alias)}  # type: ignore[attr-defined]


def _find(job: Job) -> Task[..., Any]:
    if job.type is None:
        raise PermanentError("the job has no type, which should be the dotted path of a Django task")
    try:
        task = import_string(job.type)
    except ImportError as error:
        # As with any unknown type, a newer version that has the task may be rolling out.
        raise Snooze(30, f"the task cannot be imported: {error}") from error
    if not isinstance(task, Task):
        raise PermanentError(f"{job.type} is not a Django task")
    return task.using(queue_name=job.queue, backend=job.meta.get("django_backend"))


class _Attempt:
    def __init__(self, job: Job, task: Task[..., Any]) -> None:
        backend = task.get_backend()
        if not isinstance(backend, Backend):
            raise PermanentError(f"the backend of {job.type} is not ackline.django.Backend")
        call = job._message.get("payload") or {}
        if (
            job._message.get("payload_base64")
            or not isinstance(call, dict)
            or call.keys() - {"args", "kwargs"}
            or not isinstance(call.setdefault("args", []), list)
            or not isinstance(call.setdefault("kwargs", {}), dict)
        ):
            raise PermanentError('the payload of a Django task must be {"args": [...], "kwargs": {...}}')
        self._job, self._task, self._backend, self._call = job, task, backend, call
        self._id = job.meta.pop("django_result", job.id)
        self._record: dict[str, Any] = {}
        job._retries = backend._retry_policy(task.module_path)

    def run(self) -> Any:
        job, problem = self._job, self._check_call()
        self._start()
        result = self._backend._result(self._task, self._id, self._record | self._call, TaskResultStatus.RUNNING)
        task_started.send_robust(type(self._backend), task_result=result)
        try:
            with contextlib.ExitStack() as stack:
                enter(stack, self._backend._middleware.around_run, job)
                if problem is not None:
                    raise PermanentError(f"the payload does not fit {self._task.module_path}: {problem}")
                output, stored = self._invoke([TaskContext(task_result=result)] if self._task.takes_context else [])
        except Suspended:
            self._note({"running_until": 0}, PENDING_SECONDS)
            raise
        except BaseException as raised:
            error = deciding_error(raised)
            if isinstance(error, Snooze):
                self._note({"running_until": 0}, PENDING_SECONDS + max(0, error.delay))
                raise
            path = f"{type(raised).__module__}.{type(raised).__qualname__}"
            values = {f"error:{job.attempt}": [path, format_trace(raised)]}
            if isinstance(error, DisableKey):
                final = job.key is None
            else:
                final = job._retries.is_permanent(error) or job.attempt >= job.max_attempts
            # A run that is interrupted for a deploy or a lost lease does not end the job.
            if job.cancel_reason == "cancelled" or (final and job.cancel_reason not in ("shutdown", "lost")):
                self._finish(values, None, succeeded=False)
            else:
                self._note(values | {"running_until": 0}, PENDING_SECONDS)
            raise
        self._finish({}, stored, succeeded=True)
        return output

    def _check_call(self) -> str | None:
        """Return why the arguments do not fit the task. Snooze if it is that the task does not know some."""
        signature = inspect.signature(self._task.func, follow_wrapped=False)
        args, kwargs = [None] * self._task.takes_context + self._call["args"], self._call["kwargs"]
        try:
            signature.bind(*args, **kwargs)
        except TypeError as error:
            kinds = [parameter.kind for parameter in signature.parameters.values()]
            unknown: list[str] = []
            if Parameter.VAR_POSITIONAL not in kinds:
                places = sum(kind < Parameter.VAR_POSITIONAL for kind in kinds)
                unknown += [f"args[{index - self._task.takes_context}]" for index in range(places, len(args))]
            if Parameter.VAR_KEYWORD not in kinds:
                unknown += [name for name in kwargs if name not in signature.parameters]
            if unknown:
                raise unknown_arguments(self._task.module_path, unknown) from None
            return str(error)
        return None

    def _start(self) -> None:
        job, now = self._job, time.time()
        start = [now, f"{socket.gethostname()}-{os.getpid()}"]
        values = {
            f"start:{job.attempt}": start,
            "running_until": now + job.seconds_left,
            "succeeded": False,
            "finished_at": None,
        }
        write = self._backend._records.write_even_if_full
        try:
            self._record = write(self._id, values, PENDING_SECONDS)
            if repairs := self._repairs():
                self._record = write(self._id, repairs, PENDING_SECONDS)
        except REDIS_ERRORS as error:
            # Without its record, the task and its result would be told the wrong attempt, status and errors.
            reason = f"the task was not started, since its backend cannot use Redis: {error}"
            job.log(reason, logging.ERROR)
            raise Snooze(5, reason) from None

    def _repairs(self) -> dict[str, Any]:
        """Return what makes the record fit the job, if it has expired or the job is retried from the dead list."""
        job, repairs = self._job, dict[str, Any]()
        for name, value in self._record.items():
            kind, _, attempt = name.partition(":")
            if attempt and value is not None and int(attempt) >= job.attempt + (kind == "start"):
                repairs[name] = None
        if "task" not in self._record:
            repairs |= {"task": self._task.module_path, "queue": job.queue, **self._call}
        return repairs

    def _invoke(self, context: list[Any]) -> tuple[Any, Any]:
        """Return what the task returns, and what its result gives for that."""
        try:
            call = self._task.acall if iscoroutinefunction(self._task.func) else self._task.call
            output = self._job._call(call, *context, *self._call["args"], **self._call["kwargs"])
            if inspect.isawaitable(output):
                output = async_to_sync(_awaited)(self._job, output)
        finally:
            # The run ends as suspended, whatever the task has made of the exception.
            if self._job._suspended:
                raise Suspended
        try:
            encode_output(output, JSON)
        except EncodeError as error:
            return output, Unreadable(f"the output of the job {self._job.id} was not stored: {error}")
        return output, output

    def _finish(self, values: dict[str, Any], output: Any, *, succeeded: bool) -> None:
        backend, now = self._backend, time.time()
        # A dead job can be retried long after its outcome has expired.
        keep_seconds = backend._keep_seconds(self._task.module_path) if succeeded else PENDING_SECONDS
        self._note(values | {"succeeded": succeeded, "finished_at": now}, keep_seconds)
        status = TaskResultStatus.SUCCESSFUL if succeeded else TaskResultStatus.FAILED
        result = backend._result(self._task, self._id, self._record | self._call, status, now, output=output)
        task_finished.send_robust(type(self._backend), task_result=result)

    def _note(self, values: dict[str, Any], keep_seconds: float) -> None:
        """Update the record. Work that was done must not be repeated for its sake, so wait for Redis if need be."""
        self._record |= values
        pause = 0.05
        while True:
            try:
                self._record |= self._backend._records.write_even_if_full(self._id, values, keep_seconds)
                return
            except REDIS_ERRORS as error:
                if self._job.cancel_reason is not None:
                    self._job.log(f"the task's record was not updated: {error}", logging.ERROR)
                    return
                if pause == 0.05:
                    self._job.log(f"waiting for Redis, to update the task's record: {error}", logging.WARNING)
            time.sleep(pause)
            pause = min(pause * 2, 1)


async def _awaited(job: Job, awaitable: Awaitable[Any]) -> Any:
    """It runs in another thread, where it would go on if a timeout only interrupted the caller."""
    loop, task = asyncio.get_running_loop(), asyncio.current_task()

    def interrupt(reason: CancelReason) -> None:
        if reason == "timeout" and task is not None and not job._has_noticed_cancel:
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(task.cancel)

    job._interruption = interrupt
    try:
        return await awaitable
    except asyncio.CancelledError:
        if job._cancel_reason is None:
            raise
        raise Cancelled(job._cancel_reason) from None
