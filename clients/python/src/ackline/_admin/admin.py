"""The operations of an operator, from code."""

from __future__ import annotations

import base64
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, Self, TypeVar

from .. import _middleware, _values
from .._client import AsyncClient, Client
from .._codec import notes
from .._new_job import NewJob
from .._outcome import OutputCodecs, plain_outputs
from .._values import Duration
from .api import Api, NotFound, PrivateApi, RemoteApi
from .records import Counts, JobInfo, JobSummary, KeyInfo, QueueInfo, ScheduleInfo, State, read, read_job

T = TypeVar("T")
_PAGE = 200


class Admin:
    """Looks at jobs, queues, keys and schedules, and acts on them. A refusal raises `AdminError`.

    It starts the `ackline` binary for the client's Redis when it is first used. Each method blocks, and any thread may
    call it.
    """

    _api: Api
    _output_codecs: OutputCodecs = staticmethod(plain_outputs)
    _middleware = _middleware.NONE

    def __init__(self, client: Client | AsyncClient) -> None:
        self._api = PrivateApi(client._environment)
        self._output_codecs, self._middleware = client._output_codecs, client._middleware

    @classmethod
    def from_env(cls, *, prefix: str | None = None) -> Self:
        """Return one for the Redis that the worker's variables describe."""
        return cls(Client.from_env(prefix=prefix))

    @classmethod
    def from_url(cls, url: str, token: str) -> Self:
        """Return one that calls the HTTP API of `ackline serve`, and needs neither Redis nor the binary."""
        admin = cls.__new__(cls)
        admin._api = RemoteApi(url, token)
        return admin

    def close(self) -> None:
        """Stop the binary, if it is running. A later call starts it again."""
        if isinstance(self._api, PrivateApi):
            self._api.close()

    def job(self, queue: str, id: str) -> JobInfo | None:
        """Return a job in any state, or None if there is none with that id."""
        try:
            return read_job(self._api.request("GET", queue, "jobs", id), self._output_codecs)
        except NotFound:
            return None

    def jobs(
        self,
        queue: str,
        state: State | Literal["finished", "all"] = "all",
        *,
        type: str | None = None,
        key: str | None = None,
        search: str | None = None,
        tag: str | None = None,
        since: datetime | timedelta | None = None,
        until: datetime | timedelta | None = None,
    ) -> Iterator[JobSummary]:
        """Go through the jobs that match every filter, a page at a time. A timedelta means that long ago."""
        query = {"state": state, "type": type, "key": key, "search": search, "tag": tag}
        times = {"since": _moment("since", since), "until": _moment("until", until)}
        return self._pages(JobSummary, (queue, "jobs"), query | times)

    def cancel(self, queue: str, id: str) -> Literal["cancelled", "stopping"]:
        """Cancel an unfinished job. One that is running is `stopping`, and can still succeed."""
        result = self._api.request("POST", queue, "jobs", id, "cancel")["result"]
        return "cancelled" if result == "cancelled" else "stopping"

    def retry(self, queue: str, id: str) -> None:
        """Run a dead job again with fresh attempts, or a scheduled or retrying one now."""
        self._api.request("POST", queue, "jobs", id, "retry")

    def retry_dead(self, queue: str, *, type: str | None = None, key: str | None = None) -> int:
        """Retry all the dead jobs that match, and return how many were retried. Any that cannot be stay dead."""
        body = {"all": True, "type": type, "key": key}
        return int(self._api.request("POST", queue, "dead", "retry", body=body)["count"])

    def delete(self, queue: str, id: str) -> None:
        """Delete a job that is not running, with its outcome."""
        self._api.request("DELETE", queue, "jobs", id)

    def set_priority(self, queue: str, id: str, priority: int) -> None:
        """Change the priority of an unfinished job."""
        self._api.request("PUT", queue, "jobs", id, "priority", body={"priority": priority})

    def queues(self) -> list[QueueInfo]:
        """Return the queues that a worker or `serve` has seen."""
        return [read(QueueInfo, each) for each in self._api.request("GET")["items"]]

    def queue(self, queue: str) -> QueueInfo:
        """Return a queue's counts, limits and holds."""
        return read(QueueInfo, self._api.request("GET", queue))

    def counts(self, queue: str) -> Counts:
        """Return how many of a queue's jobs are in each state."""
        return self.queue(queue).counts

    def pause(self, queue: str, *, key: str | None = None) -> None:
        """Start no more jobs of a queue, or of one of its keys."""
        self._api.request("POST", *_holder(queue, key), "pause")

    def resume(self, queue: str, *, key: str | None = None) -> None:
        """End a pause, and whatever else holds the jobs of a queue or a key."""
        self._api.request("POST", *_holder(queue, key), "resume")

    def pause_type(self, queue: str, type: str) -> None:
        """Start no more jobs of one type. The queue's other jobs go on."""
        self._api.request("POST", queue, "types", type, "pause")

    def resume_type(self, queue: str, type: str) -> None:
        """End the pause of a type, and put its jobs at the end of the queue."""
        self._api.request("POST", queue, "types", type, "resume")

    def clear(self, queue: str, *, key: str | None = None) -> int:
        """Cancel the unfinished jobs of a queue or a key, apart from those that are running. Return how many."""
        query = {"confirm": queue if key is None else key}
        return int(self._api.request("POST", *_holder(queue, key), "clear", query=query)["cancelled"])

    def set_limits(self, queue: str, *, key: str | None = None, **limits: object) -> None:
        """Override the limits of a queue or a key, such as `limit=5` or `rate="10/s"`. None removes one."""
        self._api.request("PATCH", *_holder(queue, key), "limits", body=limits)

    def reset_limits(self, queue: str, *, key: str | None = None) -> None:
        """Go back to the limits of the config file."""
        self._api.request("DELETE", *_holder(queue, key), "limits")

    def key(self, queue: str, key: str) -> KeyInfo:
        """Return how one tenant stands."""
        return read(KeyInfo, self._api.request("GET", queue, "keys", key))

    def keys(self, queue: str) -> Iterator[KeyInfo]:
        """Go through the busiest keys, and those that are paused, disabled or overridden."""
        return self._pages(KeyInfo, (queue, "keys"), {})

    def schedules(self, queue: str) -> Iterator[ScheduleInfo]:
        """Go through a queue's schedules."""
        return self._pages(ScheduleInfo, (queue, "schedules"), {})

    def set_schedule(
        self,
        name: str,
        job: NewJob,
        *,
        cron: str | None = None,
        every: Duration | None = None,
        timezone: str | None = None,
        no_overlap: bool = False,
    ) -> ScheduleInfo:
        """Create or replace a schedule in the job's queue. It has either `cron` or `every`."""
        job = self._middleware.applied(job, traces=False)
        meta = {*(job.options.get("meta") or {}), notes.FIELD}
        members: dict[str, Any] = {name: value for name, value in job._fields.items() if name not in meta}
        members["meta"] = {name: value for name, value in job._fields.items() if name in meta}
        members["payload_base64"] = base64.b64encode(job._data).decode()
        timing = {"cron": cron, "every": None if every is None else _values.span("every", every), "timezone": timezone}
        body = timing | {"no_overlap": no_overlap, "job": members}
        return read(ScheduleInfo, self._api.request("PUT", job.queue, "schedules", name, body=body))

    def remove_schedule(self, queue: str, name: str) -> None:
        """Remove a schedule. The jobs that it has added stay."""
        self._api.request("DELETE", queue, "schedules", name)

    def pause_schedule(self, queue: str, name: str) -> None:
        """Skip a schedule's runs until it is resumed."""
        self._api.request("POST", queue, "schedules", name, "pause")

    def resume_schedule(self, queue: str, name: str) -> None:
        """Go on with a schedule's next run."""
        self._api.request("POST", queue, "schedules", name, "resume")

    def _pages(self, kind: type[T], path: tuple[str, ...], query: Mapping[str, object]) -> Iterator[T]:
        cursor = None
        while True:
            page = self._api.request("GET", *path, query={**query, "limit": _PAGE, "cursor": cursor})
            yield from (read(kind, each) for each in page["items"])
            if (cursor := page["next"]) is None:
                return


def _moment(name: str, value: object) -> str | None:
    if value is None:
        return None
    if isinstance(value, timedelta):
        return _values.span(name, value)
    if not isinstance(value, datetime):
        raise TypeError(f"{name} must be a datetime or a timedelta, not {type(value).__name__}")
    if value.utcoffset() is None:
        raise ValueError(f"{name} must have a time zone")
    return value.astimezone(UTC).isoformat()


def _holder(queue: str, key: str | None) -> tuple[str, ...]:
    return (queue,) if key is None else (queue, "keys", key)
