"""Gives each run a scope and a transaction in Sentry, and reports its failure."""

import contextlib
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

import sentry_sdk
from sentry_sdk.utils import event_from_exception

from .._job import Job
from .._new_job import NewJob, Options

_OPERATION = "queue.process"


def trace_options(job: NewJob) -> Options:
    trace = sentry_sdk.get_traceparent() if sentry_sdk.is_initialized() else None
    if not trace or "sentry-trace" in job._fields:
        return {}
    baggage = sentry_sdk.get_baggage()
    return {"meta": {"sentry-trace": trace} | ({"sentry-baggage": baggage} if baggage else {})}


@contextlib.contextmanager
def around_run(job: Job) -> Iterator[None]:
    # Sentry keeps its user and tags in one object, until the code that runs a unit of work asks for another.
    with sentry_sdk.isolation_scope() as scope:
        if not sentry_sdk.is_initialized():
            yield
            return
        scope.clear_breadcrumbs()
        scope.set_context("job", {"id": job.id, "queue": job.queue, "type": job.type, "attempt": job.attempt})
        raised = None
        with _transaction(job):
            try:
                yield
            except BaseException as error:
                if job._is_worth_reporting(error):
                    _capture(error)
                    raise
                raised = error
        # It stays outside the transaction, which would count as failed.
        if raised is not None:
            raise raised


def flush() -> None:
    sentry_sdk.flush()


def _transaction(job: Job) -> AbstractContextManager[object]:
    name, headers = job.type or job.queue, job._sentry_headers
    data: dict[str, Any] = {
        "messaging.system": "ackline",
        "messaging.destination.name": job.queue,
        "messaging.message.id": job.id,
        "messaging.message.retry.count": job.attempt - 1,
    }
    if _streams_spans():
        sentry_sdk.traces.continue_trace(headers)
        return sentry_sdk.traces.start_span(name=name, attributes=data | {"sentry.op": _OPERATION}, parent_span=None)
    transaction = sentry_sdk.continue_trace(headers, op=_OPERATION, name=name, source="task")
    transaction.set_status("ok")
    for key, value in data.items():
        transaction.set_data(key, value)
    return sentry_sdk.start_transaction(transaction)


def _streams_spans() -> bool:
    options = sentry_sdk.get_client().options
    return bool(
        (options.get("trace_lifecycle") or (options.get("_experiments") or {}).get("trace_lifecycle")) == "stream"
    )


def _capture(error: BaseException) -> None:
    options, mechanism = sentry_sdk.get_client().options, {"type": "ackline", "handled": False}
    event, hint = event_from_exception(error, client_options=options, mechanism=mechanism)
    sentry_sdk.capture_event(event, hint=hint)
