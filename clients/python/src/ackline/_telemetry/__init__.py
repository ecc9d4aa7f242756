"""Reports to Sentry and OpenTelemetry, if the application has set them up. Neither is imported otherwise."""

from __future__ import annotations

import copy
import importlib
import sys
from typing import TYPE_CHECKING, Any

from .._new_job import NewJob

if TYPE_CHECKING:
    from .._job import Job
    from .._middleware import Layer

_MODULES = {"sentry_sdk": f"{__name__}.sentry", "opentelemetry.trace": f"{__name__}.otel"}


def is_loaded() -> bool:
    return "sentry_sdk" in sys.modules or "opentelemetry.trace" in sys.modules


def _integrations() -> list[Any]:
    return [sys.modules.get(own) or importlib.import_module(own) for sdk, own in _MODULES.items() if sdk in sys.modules]


def layers() -> list[Layer[Job]]:
    return [each.around_run for each in _integrations()]


def with_trace(job: NewJob) -> NewJob:
    """Return the job with the trace that the caller is in, unless it names one itself."""
    for each in _integrations():
        if options := each.trace_options(job):
            job = copy.copy(job)
            job.update(**options)
    return job


def flush() -> None:
    for each in _integrations():
        each.flush()
