"""Enqueues Django's tasks, and reads their results."""

from __future__ import annotations

import time
import uuid
from datetime import UTC, datetime
from typing import Any, ParamSpec, TypeVar

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.tasks import Task, TaskResult, TaskResultStatus
from django.tasks.backends.base import BaseTaskBackend
from django.tasks.base import TaskError
from django.tasks.exceptions import TaskResultDoesNotExist
from django.tasks.signals import task_enqueued
from django.utils.json import normalize_json
from django.utils.module_loading import import_string

from .. import _values
from .._client import Client
from .._new_job import NewJob
from .._outcome import Outcome
from ._records import PENDING_SECONDS, Records, numbered

P = ParamSpec("P")
R = TypeVar("R")


class Backend(BaseTaskBackend):
    """Its OPTIONS are REDIS (a redis-py client), and PREFIX and RESULT_TTL, which should match the worker's."""

    supports_defer = True
    supports_async_task = True
    supports_get_result = True

    def __init__(self, alias: str, params: dict[str, Any]) -> None:
        super().__init__(alias, params)
        if unknown := self.options.keys() - {"REDIS", "PREFIX", "RESULT_TTL"}:
            raise ImproperlyConfigured(f"TASKS[{alias!r}] has unknown OPTIONS: {', '.join(sorted(unknown))}")
        if "REDIS" not in self.options:
            raise ImproperlyConfigured(f"TASKS[{alias!r}] needs a redis-py client as REDIS in its OPTIONS")
        prefix = self.options.get("PREFIX", "ackline")
        try:
            self._client = Client(self.options["REDIS"], prefix=prefix)
            self._result_ttl = _values.seconds("RESULT_TTL", self.options.get("RESULT_TTL", 3600))
        except (TypeError, ValueError) as error:
            raise ImproperlyConfigured(f"TASKS[{alias!r}]: {error}") from None
        self._records = Records(self.options["REDIS"], prefix)

    def enqueue(self, task: Task[P, R], args: Any, kwargs: Any) -> TaskResult[P, R]:
        self.validate_task(task)
        id, now = uuid.uuid4().hex, time.time()
        call = {"args": normalize_json(args), "kwargs": normalize_json(kwargs)}
        run_at = task.run_after.timestamp() if task.run_after else None
        job = NewJob(task.queue_name, task.module_path, call, id=id, run_at=run_at, meta={"django_backend": self.alias})
        record = {"task": task.module_path, "queue": job.queue, "run_at": run_at, "enqueued_at": now, **call}
        # The record comes first, so that an error here means that no job was added.
        self._records.write(id, record, PENDING_SECONDS + max(0, (run_at or now) - now))
        self._client.enqueue(job)
        result = self._result(task, id, record, None)
        task_enqueued.send(type(self), task_result=result)
        return result

    def get_result(self, result_id: str) -> TaskResult[..., Any]:
        record = self._records.read(result_id)
        if "task" not in record:
            raise TaskResultDoesNotExist(result_id)
        task = import_string(record["task"]).using(
            backend=self.alias, queue_name=record["queue"], run_after=_time(record.get("run_at"))
        )
        return self._result(task, result_id, record, self._client.outcome(record["queue"], result_id))

    def _result(self, task: Task[P, R], id: str, record: dict[str, Any], outcome: Outcome | None) -> TaskResult[P, R]:
        starts = numbered(record, "start")
        errors = [TaskError(exception_class_path=path, traceback=trace) for path, trace in numbered(record, "error")]
        if outcome is None:
            running = record.get("running_until", 0) > time.time()
            status = TaskResultStatus.RUNNING if running else TaskResultStatus.READY
        elif outcome.state == "succeeded":
            status = TaskResultStatus.SUCCESSFUL
        else:
            status = TaskResultStatus.FAILED
            if f"error:{outcome.attempts}" not in record:
                # The task raised nothing: its process died, or the job was cancelled or expired.
                reason = outcome.error or f"the job is {outcome.state}"
                errors.append(TaskError(exception_class_path="ackline.PermanentError", traceback=reason))
        result: TaskResult[P, R] = TaskResult(
            task=task,
            id=id,
            status=status,
            enqueued_at=_time(record.get("enqueued_at")),
            started_at=_time(starts[0][0]) if starts else None,
            last_attempted_at=_time(starts[-1][0]) if starts else None,
            finished_at=_time(outcome.finished_at.timestamp()) if outcome else None,
            args=record["args"],
            kwargs=record["kwargs"],
            backend=self.alias,
            errors=errors,
            worker_ids=[worker for _, worker in starts],
        )
        if outcome is not None:
            object.__setattr__(result, "_return_value", outcome.output)
        return result


def _time(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC if settings.USE_TZ else None)
