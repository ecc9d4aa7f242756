"""Runs Django's tasks as jobs."""

from __future__ import annotations

import inspect
import logging
import os
import socket
import time
import traceback
from datetime import UTC, datetime
from typing import Any

import django
from django.core.exceptions import ImproperlyConfigured
from django.db import close_old_connections, reset_queries
from django.tasks import Task, TaskContext, task_backends
from django.tasks.signals import task_finished, task_started
from django.utils.json import normalize_json
from django.utils.module_loading import autodiscover_modules, import_string
from redis.exceptions import RedisClusterException, RedisError

from .. import _values
from .._errors import DisableKey, PermanentError, Snooze, Suspended
from .._job import Job
from .._outcome import Outcome
from ._backend import Backend
from ._records import PENDING_SECONDS


def set_up() -> None:
    django.setup()
    if not any(isinstance(backend, Backend) for backend in task_backends.all()):
        raise ImproperlyConfigured("no backend in the setting TASKS is ackline.django.Backend")
    # A module that cannot be imported should stop the start, and not fail jobs.
    autodiscover_modules("tasks")


def handle(job: Job) -> Any:
    task = _find(job)
    # Django does the same around each request.
    reset_queries()
    close_old_connections()
    try:
        return _Attempt(job, task).run()
    finally:
        close_old_connections()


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
        self._record: dict[str, Any] = {}

    def run(self) -> Any:
        job, now = self._job, time.time()
        start = [now, f"{socket.gethostname()}-{os.getpid()}"]
        self._note({f"start:{job.attempt}": start, "running_until": now + job.seconds_left}, PENDING_SECONDS)
        result = self._backend._result(self._task, job.id, self._record | self._call, None)
        task_started.send_robust(type(self._backend), task_result=result)
        try:
            output = self._invoke([TaskContext(task_result=result)] if self._task.takes_context else [])
        except Suspended:
            self._note({"running_until": 0}, PENDING_SECONDS)
            raise
        except Snooze as snooze:
            self._note({"running_until": 0}, PENDING_SECONDS + max(0, snooze.delay))
            raise
        except BaseException as error:
            path = f"{type(error).__module__}.{type(error).__qualname__}"
            values = {f"error:{job.attempt}": [path, _values.printable(traceback.format_exc())]}
            if isinstance(error, DisableKey):
                final = job.key is None
            else:
                final = isinstance(error, PermanentError) or job.attempt >= job.max_attempts
            # A run that is interrupted for a deploy or a lost lease does not end the job.
            if job.cancel_reason == "cancelled" or (final and job.cancel_reason not in ("shutdown", "lost")):
                self._finish(values, None, succeeded=False)
            else:
                self._note(values | {"running_until": 0}, PENDING_SECONDS)
            raise
        self._finish({}, output, succeeded=True)
        return output

    def _invoke(self, context: list[Any]) -> Any:
        args, kwargs = [*context, *self._call["args"]], self._call["kwargs"]
        try:
            inspect.signature(self._task.func, follow_wrapped=False).bind(*args, **kwargs)
        except TypeError as error:
            raise PermanentError(f"the payload does not fit {self._task.module_path}: {error}") from None
        try:
            output = self._task.call(*args, **kwargs)
        finally:
            # The run ends as suspended, whatever the task has made of the exception.
            if self._job._suspended:
                raise Suspended
        try:
            return normalize_json(output)
        except (TypeError, ValueError) as error:
            raise PermanentError(f"the output has no JSON form: {error}") from None

    def _finish(self, values: dict[str, Any], output: Any, *, succeeded: bool) -> None:
        job = self._job
        self._note(values, self._backend._result_ttl)
        outcome = Outcome(
            id=job.id,
            state="succeeded" if succeeded else "dead",
            attempts=job.attempt,
            finished_at=datetime.now(UTC),
            output=output,
        )
        result = self._backend._result(self._task, job.id, self._record | self._call, outcome)
        task_finished.send_robust(type(self._backend), task_result=result)

    def _note(self, values: dict[str, Any], keep_seconds: float) -> None:
        self._record |= values
        try:
            self._record |= self._backend._records.write(self._job.id, values, keep_seconds)
        except (RedisError, RedisClusterException) as error:
            # Work that was done must not be repeated for the sake of its record.
            self._job.log(f"the task's record was not updated: {error}", logging.WARNING)
