"""One run of a Celery task. Celery's own tracer and `Request` do what they would in its worker."""

from __future__ import annotations

import contextlib
import functools
import logging
import os
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import redis
from billiard.einfo import ExceptionInfo
from celery import signals, states
from celery.app import trace
from celery.app.task import Context
from celery.exceptions import (
    BackendError,
    NotRegistered,
    Reject,
    SoftTimeLimitExceeded,
    TaskRevokedError,
    WorkerLostError,
)
from celery.utils.imports import symbol_by_name
from celery.utils.log import get_logger
from celery.utils.time import maybe_iso8601, maybe_make_aware, rate
from celery.worker import state
from kombu.exceptions import OperationalError
from kombu.utils import json

from .._codec import Codec, EncodeError
from .._errors import Cancelled, CheckpointError, PermanentError, Snooze, Verdict
from .._job import CancelReason, Job, current
from ._broker import Broker, id_mark, soft_mark, stamp_marks, terminated_mark
from ._retries import Tries

# How often a task may kill its own process before it has failed.
_MAX_CRASHES = 3
_OUTAGES = (redis.RedisError, OSError, OperationalError, BackendError, CheckpointError)
_logger = get_logger("celery.worker.strategy")
_request_class: Callable[[Any], Any] = functools.cache(symbol_by_name)


@dataclass(frozen=True, kw_only=True, eq=False)
class Process:
    """What the runs in one process share. Celery's signals get it in place of a consumer."""

    app: Any
    hostname: str
    broker: Broker
    accept: set[str]
    eventer: Any


class _Output(Codec):
    """The job's output is the task's result as Celery writes it in JSON."""

    def __init__(self) -> None:
        pass

    def check(self, *_: Any) -> None:
        pass

    def encode(self, value: object, *_: Any) -> bytes:
        try:
            return b"null" if value is None else str(json.dumps(value, allow_nan=False)).encode()
        except (TypeError, ValueError, RecursionError) as error:
            raise EncodeError("output", f"has no JSON form, so it is only in Celery's backend: {error}") from None


_OUTPUT = _Output()


def guard(task: Any) -> None:
    """Celery must store no outcome for a task that has caught its interruption, as a bare `except` does."""
    owner, name = (type(task), "__call__") if trace.task_has_custom(task, "__call__") else (task, "run")
    function = getattr(owner, name)

    @functools.wraps(function)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        job = current.get(None)
        # Clean-up code may call other tasks.
        if job is None or job._interrupted:
            return function(*args, **kwargs)
        try:
            return function(*args, **kwargs)
        finally:
            if job._interrupted and not isinstance(sys.exception(), Cancelled):
                raise Cancelled(job._interrupted)

    setattr(owner, name, guarded)


def run(process: Process, job: Job) -> object:
    job._is_foreign, job._output_codec = True, _OUTPUT
    try:
        tries = Tries(job, process.broker)
        attempt = _Attempt(process, job, tries)
        with tries.catching():
            attempt.prepare()
    except _OUTAGES as error:
        raise Snooze(5, f"the task was not started, since its broker or its backend is away: {error}") from error
    try:
        with tries.catching():
            return attempt.run()
    except (Verdict, Cancelled):
        raise
    except Exception as error:
        attempt.store_failure(error)
        raise Verdict(error, permanent=True) from None


class _Attempt:
    def __init__(self, process: Process, job: Job, tries: Tries) -> None:
        self._process, self._job, self._tries = process, job, tries
        self._sent_at = int(job._message["entry_id"].partition("-")[0]) / 1000
        app, headers = process.app, tries.message.headers
        message = tries.message.for_celery(process.accept, redelivered=tries.is_redelivered)
        self._task = task = app.tasks.get(headers["task"])
        try:
            if task is None:
                raise NotRegistered(headers["task"])
            if message.errors:
                raise message.errors[0][1]
            request_class = _request_class(task.Request)
            self._request = request_class(
                message, app=app, hostname=process.hostname, eventer=process.eventer, task=task
            )
        except Exception as error:
            # Celery drops some of these. Here they are dead jobs, which can be retried once the cause is gone.
            context = Context(headers, **tries.message.properties)
            app.backend.mark_as_failure(headers["id"], error, request=context)
            if task is None:
                signals.task_unknown.send(process, message=message, exc=error, name=headers["task"], id=headers["id"])
            else:
                signals.task_rejected.send(process, message=message, exc=error)
            raise Verdict(error, permanent=True) from None

    def prepare(self) -> None:
        """Raise whatever keeps the task from starting."""
        job, request, broker = self._job, self._request, self._process.broker
        if ended := job._message.get("ended"):
            raise self._report_end(ended["cause"], ended["error"])
        expired = bool(request.expires and request.maybe_expire())
        if expired or broker.is_revoked([id_mark(request.id), *stamp_marks(request.stamps)], self._sent_at):
            reason = "expired" if expired else "revoked"
            request._announce_revoked(reason, False, None, expired)
            raise Verdict(TaskRevokedError(reason), cancelled=True)
        if self._task.rate_limit and not self._process.app.conf.worker_disable_rate_limits:
            self._wait_for_turn()
        self._tries.begin()

    def run(self) -> object:
        job, request, task = self._job, self._request, self._task
        self._announce_receipt()
        if stored := self._stored_success():
            # A second result could differ from the first, and the chord would then count this task twice.
            if request.chord:
                task.backend.on_chord_part_return(request._context, states.SUCCESS, stored["result"])
            return stored["result"]
        request.on_accepted(os.getpid(), time.monotonic())
        try:
            result, info, runtime, text = self._trace()
        except Cancelled as stop:
            state.task_ready(request)
            job._retires = True
            if stop.args == ("cancelled",) and request.store_errors:
                # The rest follows in the job's final run, which has to wait its turn.
                revoked = TaskRevokedError("terminated")
                task.backend.store_result(request.id, revoked, states.REVOKED, request=request._context)
            raise
        except Reject as error:
            result, info = ExceptionInfo(), trace.TraceInfo(states.REJECTED, error)
        except (SystemExit, KeyboardInterrupt, MemoryError) as error:
            job._retires = True
            raise self._lost(f"Worker exited prematurely: {error!r}.", can_retry=True) from None
        if info is None:
            request.on_success((0, text, runtime))
            self._tries.send_retry()
            return None if request.ignore_result else result
        if isinstance(info.retval, Reject) and info.retval.requeue:
            state.task_ready(request)
            raise self._tries.redeliver(info.retval, is_crash=False)
        request.on_success((1, result, runtime))
        self._conclude(info.state, info.retval)
        return None

    def store_failure(self, error: Exception) -> None:
        """For an error outside the task. It may be the backend's, and the job is dead in any case."""
        with contextlib.suppress(Exception):
            request = self._request
            self._task.backend.mark_as_failure(
                request.id, error, request=request._context, store_result=request.store_errors
            )

    def _trace(self) -> Any:
        job, request, task, process = self._job, self._request, self._task, self._process
        if task.__trace__ is None:
            task.__trace__ = trace.build_tracer(task.name, task, process.app.loader, process.hostname, app=process.app)
        context = request.request_dict
        context.update(request._payload[2] or {}, is_eager=False)
        job._interruption = self._interruption
        limit = request.time_limits[1] or task.soft_time_limit or process.app.conf.task_soft_time_limit
        timer = threading.Timer(limit, self._exceed_soft_limit, [limit]) if limit else None
        if timer is not None:
            timer.daemon = True
            timer.start()
        try:
            return job._call(task.__trace__, request.id, request.args, request.kwargs, context)
        finally:
            if timer is not None:
                timer.cancel()

    def _conclude(self, outcome: str, error: Any) -> None:
        if outcome == states.RETRY:
            error = error.exc or error
            if verdict := self._tries.retry(error):
                raise verdict
        self._tries.send_retry()
        if outcome == states.RETRY and self._tries.has_sent_retry:
            raise Verdict(
                Cancelled(f"its retry has another queue, other options or large arguments: {error!r}"), cancelled=True
            )
        if outcome != states.IGNORED:
            raise Verdict(error, permanent=True)

    def _announce_receipt(self) -> None:
        request = self._request
        if _logger.isEnabledFor(logging.INFO):
            names = {"id": request.id, "name": request.name, "args": request.argsrepr, "kwargs": request.kwargsrepr}
            data = names | {"eta": request.eta}
            _logger.info(trace.LOG_RECEIVED, data, extra={"data": data})
        if signals.task_received.receivers:
            signals.task_received.send(self._process, request=request)
        if self._process.eventer is not None:
            headers = self._tries.message.headers
            members = {name: headers.get(name) for name in ("root_id", "parent_id", "retries", "eta", "expires")}
            request.send_event(
                "task-received", name=request.name, args=request.argsrepr, kwargs=request.kwargsrepr, **members
            )

    def _wait_for_turn(self) -> None:
        if per_second := rate(self._task.rate_limit):
            has_waited = bool(self._job._message.get("snoozed"))
            starts, wait = self._process.broker.take_turn(self._task.name, per_second, has_waited=has_waited)
            if not starts:
                raise Snooze(wait, f"the task's rate_limit is {self._task.rate_limit}")
            time.sleep(wait)

    def _stored_success(self) -> dict[str, Any] | None:
        """Return that of an earlier run of this job, if the task or the rest of its chain is in a chord."""
        context = self._request._context
        rest = [link.get("options", {}) for link in context.chain or []]
        if not (context.chord or any(options.get("chord") for options in rest)):
            return None
        stored = self._task.backend.get_task_meta(context.id, cache=False)
        # Another task may have had the same id.
        if stored["status"] != states.SUCCESS or stored.get("group_id", context.group) != context.group:
            return None
        if not context.chord and repr(rest[-1].get("task_id", "")) not in repr(stored.get("children")):
            return None
        # Only its time tells of a run that a deploy has cut off.
        done = maybe_iso8601(stored.get("date_done"))
        is_own = self._tries.is_redelivered or (done and maybe_make_aware(done).timestamp() > self._sent_at)
        return stored if is_own else None

    def _exceed_soft_limit(self, limit: float) -> None:
        self._request.on_timeout(True, limit)
        if self._job._interruptible is not None:
            self._job._interruptible.interrupt(SoftTimeLimitExceeded())

    def _interruption(self, reason: CancelReason) -> BaseException | None:
        if reason == "shutdown" and self._job._interruptible is not None:
            self._tries.note_cut_off()
        if reason == "cancelled" and self._process.broker.is_revoked([soft_mark(self._request.id)], self._sent_at):
            return cast(BaseException, SoftTimeLimitExceeded())
        return Cancelled(reason)

    def _report_end(self, cause: str, error: str) -> Exception:
        """Tell Celery what has ended the job from outside. Return what ends this run."""
        request, headline = self._request, error.partition("\n")[0]
        if cause == "crash" and self._tries.crashes + 1 < _MAX_CRASHES:
            return self._tries.redeliver(WorkerLostError(headline), is_crash=True)
        if cause == "cancelled":
            was_running = self._process.broker.is_revoked([terminated_mark(request.id)], self._sent_at)
            request._announce_revoked("terminated" if was_running else "revoked", was_running, None, False)
        elif cause == "timeout":
            limit = request.time_limits[0] or self._task.time_limit or self._process.app.conf.task_time_limit
            request.on_timeout(False, limit)
            self._tries.send_retry()
        else:
            return self._lost(headline, can_retry=cause == "crash")
        return PermanentError(headline)

    def _lost(self, reason: str, *, can_retry: bool) -> Verdict:
        request, task = self._request, self._task
        at_most_once = self._tries.message.properties.get("at_most_once")
        if getattr(task, "at_most_once", None) if at_most_once is None else at_most_once:
            # It goes before `retry_on_worker_lost`.
            request._retry_worker_lost = lambda *_: False
        requeued: list[bool] = []
        request.on_reject = lambda _logger, _errors, requeue: requeued.append(requeue)
        try:
            raise WorkerLostError(reason)
        except WorkerLostError as error:
            request.on_failure(ExceptionInfo())
            # Celery has then left the result open, and counts on another delivery.
            if any(requeued):
                task.backend.mark_as_failure(
                    request.id, error, request=request._context, store_result=request.store_errors
                )
            if can_retry and (verdict := self._tries.retry(error)):
                return verdict
            self._tries.send_retry()
            return Verdict(error, permanent=True)
