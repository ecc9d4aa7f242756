"""Code that an application runs around each job, and around adding one."""

from __future__ import annotations

import contextlib
import contextvars
import copy
import inspect
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from . import _telemetry
from ._new_job import NewJob

if TYPE_CHECKING:
    from ._job import Job

T = TypeVar("T")
Layer: TypeAlias = Callable[[T], AbstractContextManager[object]]


def layer(function: Callable[[T], Iterator[None]]) -> Layer[T]:
    if not inspect.isgeneratorfunction(function):
        raise TypeError(f"the middleware {function!r} must be a plain `def` that yields once, also for async tasks")
    return contextlib.contextmanager(function)


def enter(stack: ExitStack, layers: list[Layer[Job]], job: Job) -> None:
    """A middleware sees a run's error. It can raise another, and cannot turn one into a success."""
    for each in layers:
        manager = each(job)
        manager.__enter__()
        stack.push(lambda *error, manager=manager: manager.__exit__(*error) and False)


class Middleware:
    """The first of each list is the outermost."""

    def __init__(self) -> None:
        self.around_run: list[Layer[Job]] = []
        self.around_enqueue: list[Layer[NewJob]] = []

    def enqueueing(self, jobs: list[NewJob], *, traces: bool = True) -> AbstractContextManager[list[NewJob]]:
        """Give the jobs to add within the block. Those of the caller are not changed."""
        if traces and _telemetry.is_loaded():
            jobs = [_telemetry.with_trace(job) for job in jobs]
        return self._around_each(jobs) if self.around_enqueue else contextlib.nullcontext(jobs)

    def applied(self, job: NewJob, *, traces: bool) -> NewJob:
        """For a job that the worker adds later."""
        with self.enqueueing([job], traces=traces) as [changed]:
            return changed

    @contextlib.contextmanager
    def _around_each(self, jobs: list[NewJob]) -> Iterator[list[NewJob]]:
        jobs = [copy.copy(job) for job in jobs]
        with ExitStack() as stack:
            for job in jobs:
                # Many jobs are added at once, and what the middleware sets for one must not reach the next.
                context = contextvars.copy_context()
                for each in self.around_enqueue:
                    manager = each(job)
                    context.run(manager.__enter__)
                    stack.push(_leaving(context, manager))
            yield jobs


def _leaving(context: contextvars.Context, manager: AbstractContextManager[object]) -> Callable[..., None]:
    """Its result is dropped, so that a middleware cannot hide that a job was not added."""

    def leave(*error: Any) -> None:
        context.run(manager.__exit__, *error)

    return leave


NONE = Middleware()
