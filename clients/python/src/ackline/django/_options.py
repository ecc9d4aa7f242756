"""The options of a job that Django's tasks have no place for."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, Literal, ParamSpec, TypedDict, TypeVar, Unpack, cast

from .._new_job import Options, option_fields
from .._values import Duration
from ._tasks_api import Task

P = ParamSpec("P")
R = TypeVar("R")


class JobOptions(TypedDict, total=False):
    """The options of `using`."""

    id: str | None
    key: str | None
    tags: Sequence[str] | None
    timeout: Duration | Literal["none"] | None
    max_attempts: int | None
    backoff: Duration | None
    max_backoff: Duration | None
    at_most_once: bool | None
    expires_in: Duration | None


@dataclasses.dataclass(frozen=True, kw_only=True)
class _TaskWithOptions(Task):  # type: ignore[type-arg]
    job_options: Options = dataclasses.field(hash=False)


def using(task: Task[P, R], **options: Unpack[JobOptions]) -> Task[P, R]:
    """Return a copy of a task whose jobs have these options. Another backend, as in tests, takes it as it is."""
    if unknown := options.keys() - JobOptions.__annotations__.keys():
        raise TypeError(f"unknown option {min(unknown)!r}: the options are {', '.join(JobOptions.__annotations__)}")
    merged = cast(Options, options_of(task) | options)
    option_fields(merged)
    members: dict[str, Any] = {each.name: getattr(task, each.name) for each in dataclasses.fields(Task)}
    return _TaskWithOptions(**members, job_options=merged)


def options_of(task: Task[..., Any]) -> Options:
    return task.job_options if isinstance(task, _TaskWithOptions) else {}
