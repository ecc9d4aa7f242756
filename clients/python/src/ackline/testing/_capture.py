"""Replaces an app's clients with ones that record."""

import contextlib
from collections.abc import Iterable, Iterator

from .. import _values
from .._app import App
from .._client import AsyncClient, Client
from .._new_job import NewJob
from .._outcome import Outcome
from .._values import Duration
from ._jobs import Jobs


@contextlib.contextmanager
def capture(app: App) -> Iterator[Jobs]:
    """Within the block, the app's clients record jobs in place of sending them. Waiting for a job runs it."""
    jobs = Jobs(app)
    clients = app._client, app._async_client
    app._client, app._async_client = _Client(jobs), _AsyncClient(jobs)
    try:
        yield jobs
    finally:
        app._client, app._async_client = clients


class _Client(Client):
    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs

    def enqueue(self, job: NewJob) -> str:
        return self._jobs._add(job)

    def enqueue_many(self, jobs: Iterable[NewJob]) -> list[str]:
        return [self._jobs._add(job) for job in jobs]

    def enqueue_and_wait(self, job: NewJob, *, timeout: Duration) -> Outcome:
        return self.wait(job.queue, self.enqueue(job), timeout=timeout)

    def outcome(self, queue: str, id: str) -> Outcome | None:
        return self._jobs._outcomes.get((queue, id))

    def wait(self, queue: str, id: str, *, timeout: Duration) -> Outcome:
        job = self._jobs._waiting(queue, id)
        return self._jobs._outcome(queue, id, self._jobs.run(job) if job else None)

    def _signal(self, queue: str, fields: dict[str, str]) -> None:
        self._jobs._signal(_values.queue_name(queue), fields)


class _AsyncClient(AsyncClient):
    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs

    async def enqueue(self, job: NewJob) -> str:
        return self._jobs._add(job)

    async def enqueue_many(self, jobs: Iterable[NewJob]) -> list[str]:
        return [self._jobs._add(job) for job in jobs]

    async def enqueue_and_wait(self, job: NewJob, *, timeout: Duration) -> Outcome:
        return await self.wait(job.queue, await self.enqueue(job), timeout=timeout)

    async def outcome(self, queue: str, id: str) -> Outcome | None:
        return self._jobs._outcomes.get((queue, id))

    async def wait(self, queue: str, id: str, *, timeout: Duration) -> Outcome:
        job = self._jobs._waiting(queue, id)
        return self._jobs._outcome(queue, id, await self._jobs.arun(job) if job else None)

    async def _signal(self, queue: str, fields: dict[str, str]) -> None:
        self._jobs._signal(_values.queue_name(queue), fields)
