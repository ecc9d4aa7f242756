"""Replaces an app's clients with ones that record."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

from .. import _values
from .._app import App
from .._bulk import checked
from .._client import AsyncClient, Client
from .._new_job import NewJob
from .._outbox import OutboxTicket
from .._outcome import Outcome
from .._tickets import Ticket
from .._values import Duration
from ._jobs import Jobs
from ._session import Settings


@contextlib.contextmanager
def capture(app: App, *, max_output: int = 1 << 20, crash_at: int | None = None) -> Iterator[Jobs]:
    """Within the block, the app's clients record jobs in place of sending them. Waiting for a job runs it.

    `max_output` is the worker's setting, in bytes. With `crash_at`, the worker crashes once in each workflow, at that
    one of the points before and after a run opens its journal or writes to it. They count from 1.
    """
    jobs = Jobs(Settings(app, max_output, None if crash_at is None else _values.count("crash_at", crash_at)))
    clients = app._client, app._async_client
    app._client, app._async_client = _Client(jobs), _AsyncClient(jobs)
    try:
        yield jobs
    finally:
        app._client, app._async_client = clients
        jobs._close()


def _resolve(jobs: Jobs, queue: str, id: str | Ticket | OutboxTicket) -> str:
    return jobs._ledger.resolve(queue, id.id if isinstance(id, OutboxTicket) else id)


class _Client(Client):
    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs

    def submit(self, job: NewJob) -> Ticket:
        return self._jobs._add([job])[0]

    def enqueue_in(self, connection: Any, job: NewJob) -> OutboxTicket:
        return OutboxTicket(self.submit(job).id, None)

    def enqueue_many(self, jobs: Iterable[NewJob]) -> list[str]:
        return [ticket.id for ticket in self._jobs._add(checked(jobs))]

    def enqueue_and_wait(self, job: NewJob, *, timeout: Duration) -> Outcome:
        return self.wait(job.queue, self.submit(job), timeout=timeout)

    def outcome(self, queue: str, id: str | Ticket | OutboxTicket) -> Outcome | None:
        return self._jobs._stored_outcome(queue, _resolve(self._jobs, queue, id))

    def wait(self, queue: str, id: str | Ticket | OutboxTicket, *, timeout: Duration) -> Outcome:
        id = _resolve(self._jobs, queue, id)
        return self._jobs._outcome(queue, id, [self._jobs.run(job) for job in self._jobs._ledger.due(queue, id)])

    def _signal(self, queue: str, fields: dict[str, str]) -> None:
        self._jobs._signal(queue, fields)


class _AsyncClient(AsyncClient):
    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs

    async def submit(self, job: NewJob) -> Ticket:
        return self._jobs._add([job])[0]

    async def enqueue_in(self, connection: Any, job: NewJob) -> OutboxTicket:
        return OutboxTicket((await self.submit(job)).id, None)

    async def enqueue_many(self, jobs: Iterable[NewJob]) -> list[str]:
        return [ticket.id for ticket in self._jobs._add(checked(jobs))]

    async def enqueue_and_wait(self, job: NewJob, *, timeout: Duration) -> Outcome:
        return await self.wait(job.queue, await self.submit(job), timeout=timeout)

    async def outcome(self, queue: str, id: str | Ticket | OutboxTicket) -> Outcome | None:
        return self._jobs._stored_outcome(queue, _resolve(self._jobs, queue, id))

    async def wait(self, queue: str, id: str | Ticket | OutboxTicket, *, timeout: Duration) -> Outcome:
        id = _resolve(self._jobs, queue, id)
        return self._jobs._outcome(queue, id, [await self._jobs.arun(job) for job in self._jobs._ledger.due(queue, id)])

    async def _signal(self, queue: str, fields: dict[str, str]) -> None:
        self._jobs._signal(queue, fields)
