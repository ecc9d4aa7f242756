"""Enqueues Django's tasks, and reads their results."""

from __future__ import annotations

import contextlib
import functools
import inspect
import time
import uuid
from datetime import UTC, datetime
from typing import Any, ParamSpec, TypeVar

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import transaction
from django.utils.module_loading import import_string
from pydantic_core import from_json

from .. import _outbox, _retries, _values
from .._admin import Admin, AdminError
from .._client import Client
from .._codec.codec import plain_codec
from .._declaration import declare
from .._middleware import Middleware, layer
from .._new_job import NewJob, Payload
from .._outbox import OutboxTicket
from .._outcome import Outcome, Unreadable, readable
from .._tickets import Ticket, UnknownOutcome, new_ticket
from ._options import options_of
from ._outbox import relayed_record, waiting_record
from ._records import PENDING_SECONDS, REDIS_ERRORS, Records, numbered, text
from ._states import locate
from ._tasks_api import (
    BaseTaskBackend,
    InvalidTask,
    Task,
    TaskError,
    TaskResult,
    TaskResultDoesNotExist,
    TaskResultStatus,
    task_enqueued,
)

P = ParamSpec("P")
R = TypeVar("R")
_OPTIONS = {"REDIS", "PREFIX", "RESULT_TTL", "TASK_OPTIONS", "AROUND_RUN", "AROUND_ENQUEUE", "OUTBOX"}

# Django's results hold only JSON, so annotations cannot bring other types through.
# A member of TextChoices is what a model's field holds until it is read again, and it equals its value.
JSON = plain_codec("Django's tasks take and return only plain JSON values, so convert it", subclasses=True)


class _Result(TaskResult):  # type: ignore[type-arg]
    __slots__ = ()

    @property
    def return_value(self) -> Any:
        """As in Django, but it raises `ackline.OutputError` if the value was not stored."""
        return readable(super().return_value)


class Backend(BaseTaskBackend):
    """Its OPTIONS are REDIS, PREFIX, RESULT_TTL, TASK_OPTIONS, AROUND_RUN, AROUND_ENQUEUE and OUTBOX."""

    supports_defer = True
    supports_async_task = True
    supports_get_result = True
    supports_priority = True

    def __init__(self, alias: str, params: dict[str, Any]) -> None:
        super().__init__(alias, params)
        if unknown := self.options.keys() - _OPTIONS:
            raise ImproperlyConfigured(f"TASKS[{alias!r}] has unknown OPTIONS: {', '.join(sorted(unknown))}")
        redis, prefix = self.options.get("REDIS"), self.options.get("PREFIX")
        try:
            self._client = _client_from_env(prefix) if redis is None else Client(redis, prefix=prefix)
            self._result_ttl = _values.seconds("RESULT_TTL", self.options.get("RESULT_TTL", 3600))
            self._declared = {
                path: declare({name: value for name, value in each.items() if name not in _retries.NAMES})
                for path, each in self.options.get("TASK_OPTIONS", {}).items()
            }
        except (TypeError, ValueError) as error:
            raise ImproperlyConfigured(f"TASKS[{alias!r}]: {error}") from None
        self._records = Records(self._client)
        self._outbox: str | None = self.options.get("OUTBOX")
        if self._outbox is not None and self._outbox not in settings.DATABASES:
            raise ImproperlyConfigured(f"TASKS[{alias!r}] has an OUTBOX that is not an alias in DATABASES")

    @property
    def admin(self) -> Admin:
        """Looks at the jobs, queues, keys and schedules in the backend's Redis, and acts on them."""
        return _admin(self._client._prefix, self.options.get("REDIS"))

    @functools.cached_property
    def _middleware(self) -> Middleware:
        """It is imported late, since it may need models, and a backend is made while tasks are defined."""
        middleware = Middleware()
        middleware.around_run += [layer(import_string(path)) for path in self.options.get("AROUND_RUN", [])]
        middleware.around_enqueue += [layer(import_string(path)) for path in self.options.get("AROUND_ENQUEUE", [])]
        return middleware

    def _retry_policy(self, path: str) -> _retries.RetryPolicy:
        """Settings cannot import much, so a class or a function may be given by its dotted path."""

        def imported(value: object) -> object:
            if isinstance(value, list | tuple):
                return [imported(each) for each in value]
            return import_string(value) if isinstance(value, str) else value

        options = self.options.get("TASK_OPTIONS", {}).get(path, {})
        return _retries.policy_of({name: imported(value) for name, value in options.items() if name in _retries.NAMES})

    def enqueue(self, task: Task[P, R], args: Any, kwargs: Any) -> TaskResult[P, R]:
        self.validate_task(task)
        if not isinstance(import_string(task.module_path), Task):
            raise InvalidTask(f"a worker would not find this task, since {task.module_path} is not a Task")
        context = [None] if task.takes_context else []
        inspect.signature(task.func, follow_wrapped=False).bind(*context, *args, **kwargs)
        id, now = uuid.uuid4().hex, time.time()
        data = JSON.encode({"args": list(args), "kwargs": dict(kwargs)}, "")
        call = from_json(data)
        run_at = task.run_after.timestamp() if task.run_after else None
        job = NewJob(task.queue_name, task.module_path, Payload(data), id=id, priority=task.priority, run_at=run_at)
        job.update(meta={"django_backend": self.alias})
        job.update(**{name: value for name, value in options_of(task).items() if value is not None})  # type: ignore[arg-type]
        with self._middleware.enqueueing([job]) as [job]:
            options = {"queue": job.queue, "priority": job.priority, "run_at": run_at}
            record = {"task": task.module_path, "enqueued_at": now, **options, **call}
            # An id can be used again, so each call keeps a result of its own.
            if job._fields["id"] != id:
                job.update(meta={"django_result": id})
            keep_seconds = PENDING_SECONDS + max(0, (run_at or now) - now)
            if self._outbox is None:
                self._add(job, id, record, keep_seconds)
            else:
                self._add_to_outbox(self._outbox, job, id, record, keep_seconds)
        result = self._result(task, id, record, TaskResultStatus.READY)
        task_enqueued.send(type(self), task_result=result)
        return result

    def _add(self, job: NewJob, id: str, record: dict[str, Any], keep_seconds: float) -> None:
        if job._fields["id"] != id:
            record["ticket"] = new_ticket(job, "")
        # The record comes first, so that an error here means that no job was added.
        self._records.write(id, record, keep_seconds)
        self._records.note_entry(id, text(self._client._add(self._client.redis, job)))

    def _add_to_outbox(self, alias: str, job: NewJob, id: str, record: dict[str, Any], keep_seconds: float) -> None:
        record["outbox"] = OutboxTicket(id, None)
        if job._fields["id"] != id:
            job, record["outbox"] = _outbox.with_ticket(job)
        job.update(meta={"django_enqueued_at": datetime.fromtimestamp(record["enqueued_at"], UTC).isoformat()})
        _outbox.insert(_outbox.django_connection(alias), job)

        def write_record() -> None:
            # If Redis is away, the worker writes it.
            with contextlib.suppress(*REDIS_ERRORS):
                self._records.write(id, record, keep_seconds)

        transaction.on_commit(write_record, alias)

    def get_result(self, result_id: str) -> TaskResult[..., Any]:
        record, is_waiting = self._find(result_id)
        task = import_string(record["task"]).using(
            backend=self.alias, queue_name=record["queue"], run_after=_time(record.get("run_at"))
        )
        if is_waiting:
            return self._result(task, result_id, record, TaskResultStatus.READY)
        job_id = (record.get("ticket") or record.get("outbox") or [result_id])[0]
        try:
            outcome = self._outcome(job_id, record)
        except UnknownOutcome:
            return self._ended_without_outcome(task, result_id, record)
        if outcome is None:
            state = locate(self._client, job_id, record)
            if state == "running":
                return self._result(task, result_id, record, TaskResultStatus.RUNNING)
            if state == "waiting":
                return self._result(task, result_id, record, TaskResultStatus.READY)
            # It may have ended since the first look.
            with contextlib.suppress(UnknownOutcome):
                outcome = self._outcome(job_id, record)
        if not record.get("finished_at"):
            record = self._read(result_id)
        if outcome is not None:
            return self._ended(task, result_id, record, outcome)
        return self._ended_without_outcome(task, result_id, record)

    def _find(self, id: str) -> tuple[dict[str, Any], bool]:
        """Return the task's record, and whether that had to be made from its waiting row or job.

        If Redis was away at the commit, or the process died then, the record is written only when the task starts.
        """
        if self._outbox:
            # A row stops waiting only once its job is in Redis, so the table is read first.
            if waiting := waiting_record(self._outbox, id):
                return waiting, True
            with contextlib.suppress(TaskResultDoesNotExist):
                return self._read(id), False
            # A user with a producer's rights cannot look for the job.
            with contextlib.suppress(AdminError):
                if relayed := relayed_record(self.admin, self.queues, id):
                    return relayed, True
        return self._read(id), False

    def _outcome(self, job_id: str, record: dict[str, Any]) -> Outcome | None:
        if "outbox" in record:
            return self._client.outcome(record["queue"], OutboxTicket(*record["outbox"]))
        if "ticket" not in record:
            return self._client.outcome(record["queue"], job_id)
        if "entry_id" not in record:
            raise UnknownOutcome("the job cannot be told from others with its id")
        return self._client.outcome(record["queue"], Ticket(*record["ticket"])._replace(entry_id=record["entry_id"]))

    def _read(self, id: str) -> dict[str, Any]:
        record = self._records.read(id)
        if "task" not in record:
            raise TaskResultDoesNotExist(id)
        return record

    def _keep_seconds(self, path: str) -> float:
        """How long the worker keeps the outcomes of a task."""
        declared = self.options.get("TASK_OPTIONS", {}).get(path, {}).get("result_ttl")
        return self._result_ttl if declared is None else _values.seconds("result_ttl", declared)

    def _ended(self, task: Task[P, R], id: str, record: dict[str, Any], outcome: Outcome) -> TaskResult[P, R]:
        finished_at = outcome.finished_at.timestamp()
        if outcome.state == "succeeded":
            return self._result(task, id, record, TaskResultStatus.SUCCESSFUL, finished_at, output=outcome._output)
        # If the task raised nothing, its process died, or the job was cancelled or expired.
        reason = None if record.get(f"error:{outcome.attempts}") else outcome.error or f"the job is {outcome.state}"
        return self._result(task, id, record, TaskResultStatus.FAILED, finished_at, reason=reason)

    def _ended_without_outcome(self, task: Task[P, R], id: str, record: dict[str, Any]) -> TaskResult[P, R]:
        finished_at = record.get("finished_at")
        if record.get("succeeded"):
            output = Unreadable(f"the output of the job {id} is no longer stored")
            return self._result(task, id, record, TaskResultStatus.SUCCESSFUL, finished_at, output=output)
        attempts = len(numbered(record, "start"))
        if ("ticket" in record or record.get("outbox", [id])[0] != id) and not finished_at:
            raise TaskResultDoesNotExist(id)  # It may have been a duplicate, whose original's outcome is gone.
        if "succeeded" not in record and record.get("running_until") and not record.get(f"error:{attempts}"):
            raise TaskResultDoesNotExist(id)  # The record does not say whether its last run has succeeded.
        reason = None if finished_at else "the job has ended without success, and its outcome is no longer stored"
        return self._result(task, id, record, TaskResultStatus.FAILED, finished_at, reason=reason)

    def _result(
        self,
        task: Task[P, R],
        id: str,
        record: dict[str, Any],
        status: TaskResultStatus,
        finished_at: float | None = None,
        *,
        output: Any = None,
        reason: str | None = None,
    ) -> TaskResult[P, R]:
        if record.get("priority", task.priority) != task.priority:
            task = task.using(priority=record["priority"])
        starts = numbered(record, "start")
        errors = [TaskError(exception_class_path=path, traceback=trace) for path, trace in numbered(record, "error")]
        if reason is not None:
            errors.append(TaskError(exception_class_path="ackline.PermanentError", traceback=reason))
        result: TaskResult[P, R] = _Result(
            task=task,
            id=id,
            status=status,
            enqueued_at=_time(record.get("enqueued_at")),
            started_at=_time(starts[0][0]) if starts else None,
            last_attempted_at=_time(starts[-1][0]) if starts else None,
            finished_at=_time(finished_at),
            args=record["args"],
            kwargs=record["kwargs"],
            backend=self.alias,
            errors=errors,
            worker_ids=[worker for _, worker in starts],
        )
        object.__setattr__(result, "_return_value", output)
        return result


@functools.cache
def _client_from_env(prefix: str | None) -> Client:
    """Django makes a backend for each thread and each context, and they should share their connections."""
    return Client.from_env(prefix=prefix)


@functools.cache
def _admin(prefix: str, redis: Any) -> Admin:
    return Admin(_client_from_env(prefix) if redis is None else Client(redis, prefix=prefix))


def _time(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC if settings.USE_TZ else None)
