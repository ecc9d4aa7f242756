"""What `Admin` returns. The HTTP API's OpenAPI document describes each member."""

import base64
import functools
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal, TypeAlias, TypeVar

from pydantic import TypeAdapter

from .._outcome import Outcome, OutputCodecs, read_outcome

T = TypeVar("T")
State: TypeAlias = Literal[
    "waiting", "running", "scheduled", "retrying", "held", "suspended", "succeeded", "dead", "cancelled", "expired"
]


@dataclass(frozen=True, kw_only=True)
class JobSummary:
    """A job in a list. `error` is its last one, and `payload_preview` the start of its payload, if that is kept."""

    id: str
    state: State
    entry_id: str | None
    type: str | None
    key: str | None
    attempts: int
    enqueued_at: datetime | None
    due_at: datetime | None
    worker: str | None
    finished_at: datetime | None
    error: str | None
    tags: list[str] = field(default_factory=list)
    payload_preview: str | None = None


@dataclass(frozen=True, kw_only=True)
class Setback:
    """A run that did not finish its job."""

    attempt: int
    kind: Literal["failed", "timed_out", "snoozed", "crashed"]
    error: str
    worker: str
    at: datetime


@dataclass(frozen=True, kw_only=True)
class LogLine:
    at: datetime
    attempt: int
    level: str
    message: str


@dataclass(frozen=True, kw_only=True)
class _Job:
    id: str
    state: State
    entry_id: str | None
    type: str | None
    key: str | None
    attempts: int
    priority: int | None
    enqueued_at: datetime | None
    due_at: datetime | None
    worker: str | None
    progress: Any
    history: list[Setback]
    log: list[LogLine]
    payload: Any = None
    meta: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class JobInfo(_Job):
    """A job as it stands. An ended one keeps its `payload` and `priority` only if dead, or with `keep_payloads`."""

    outcome: Outcome | None


@dataclass(frozen=True, kw_only=True)
class Counts:
    """A queue's jobs by their state."""

    waiting: int
    running: int
    scheduled: int
    retrying: int
    held: int
    suspended: int
    dead: int


@dataclass(frozen=True, kw_only=True)
class QueueInfo:
    """A queue as it stands."""

    name: str
    counts: Counts
    limits: dict[str, Any]
    paused: bool
    throttled_ms: int
    breaker_open: bool
    oldest_waiting_ms: int
    workers: int


@dataclass(frozen=True, kw_only=True)
class KeyInfo:
    """A tenant as it stands. `disabled` is the reason."""

    key: str
    active: int
    held: int
    paused: bool
    disabled: str | None
    throttled_ms: int
    breaker_open: bool


@dataclass(frozen=True, kw_only=True)
class ScheduleInfo:
    """A schedule. With `declared`, it comes from the config file of a running process."""

    name: str
    queue: str
    type: str | None
    cron: str | None
    timezone: str | None
    every_ms: int | None
    no_overlap: bool
    next_runs: list[datetime]
    paused: bool
    declared: bool


@functools.cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def read(kind: type[T], members: dict[str, Any]) -> T:
    record: T = _adapter(kind).validate_python(members)  # type: ignore[arg-type]
    return record


def read_job(members: dict[str, Any], codecs: OutputCodecs) -> JobInfo:
    job = read(_Job, members)
    if "payload_base64" in members:
        job = replace(job, payload=base64.b64decode(members["payload_base64"]))
    return JobInfo(**vars(job), outcome=members["outcome"] and read_outcome(members["outcome"], codecs))
