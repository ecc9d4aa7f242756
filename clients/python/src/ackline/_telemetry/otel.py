"""Gives each run a span of OpenTelemetry, in the trace of its producer."""

import contextlib
from collections.abc import Iterator

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from .._job import Job
from .._new_job import NewJob, Options

# A job's fields are W3C's, whatever the application uses for HTTP.
_W3C = TraceContextTextMapPropagator()
_tracer = trace.get_tracer("ackline")


def trace_options(job: NewJob) -> Options:
    headers: dict[str, str] = {}
    _W3C.inject(headers)
    if not headers or "traceparent" in job._fields:
        return {}
    return {"traceparent": headers["traceparent"], "tracestate": headers.get("tracestate")}


@contextlib.contextmanager
def around_run(job: Job) -> Iterator[None]:
    headers = {"traceparent": job.traceparent or "", "tracestate": job.tracestate or ""}
    attributes: dict[str, str | int] = {
        "messaging.system": "ackline",
        "messaging.operation.type": "process",
        "messaging.destination.name": job.queue,
        "messaging.message.id": job.id,
        "ackline.attempt": job.attempt,
    }
    with _tracer.start_as_current_span(
        job.type or job.queue,
        _W3C.extract(headers, Context()),
        trace.SpanKind.CONSUMER,
        attributes,
        record_exception=False,
        set_status_on_exception=False,
    ) as span:
        try:
            yield
        except BaseException as error:
            if job._is_worth_reporting(error):
                span.record_exception(error)
                span.set_status(trace.StatusCode.ERROR, type(error).__name__)
            raise


def flush() -> None:
    if force_flush := getattr(trace.get_tracer_provider(), "force_flush", None):
        force_flush()
