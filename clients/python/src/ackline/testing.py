"""A test mode that needs neither Redis nor a worker."""

import asyncio
import base64
import contextlib
import copy
import dataclasses
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic_core import from_json

from . import _run, _values
from ._app import App
from ._client import AsyncClient, Client
from ._errors import Snooze
from ._job import CancelReason, Job, Message
from ._new_job import NewJob
from ._outcome import Outcome
from ._values import Duration

__all__ = ["Jobs", "Run", "capture"]

# The defaults of the worker.
_MAX_ATTEMPTS = 15
_TIMEOUT_SECONDS = 300


@dataclasses.dataclass(kw_only=True)
class Run:
    """What one run of a job did. A run that has `failed` would be retried, and a `dead` one would not."""

    job: NewJob
    state: Literal["succeeded", "failed", "dead", "snoozed"] = "failed"
    output: Any = None
    exception: BaseException | None = None
    checkpoint: Any = None
    progress: list[Any] = dataclasses.field(default_factory=list)
    logs: list[str] = dataclasses.field(default_factory=list)
    follow_ups: list[NewJob] = dataclasses.field(default_factory=list)


class Jobs:
    """The jobs that `capture` has caught. `enqueued` holds those that have not run yet, in order."""

    def __init__(self, app: App) -> None:
        self.enqueued: list[NewJob] = []
        self._app = app
        self._numbers = itertools.count(1)
        self._ids: dict[NewJob, str] = {}
        self._outcomes: dict[tuple[str, str], Outcome] = {}
        self._batches: Counter[tuple[str, str | None, str]] = Counter()

    def run(
        self, job: NewJob, *, attempt: int = 1, checkpoint: object = None, cancel_reason: CancelReason | None = None
    ) -> Run:
        """Run one job once, whether or not it was enqueued. Its follow-ups join `enqueued`."""
        if self._app._find(job.type)._is_async:
            return asyncio.run(self.arun(job, attempt=attempt, checkpoint=checkpoint, cancel_reason=cancel_reason))
        run, running = self._start(job, attempt, checkpoint, cancel_reason)
        return self._end(run, running, _run.run(self._app._find(job.type)._handle, running))

    async def arun(
        self, job: NewJob, *, attempt: int = 1, checkpoint: object = None, cancel_reason: CancelReason | None = None
    ) -> Run:
        """The same as `run`, for async tests."""
        task = self._app._find(job.type)
        run, running = self._start(job, attempt, checkpoint, cancel_reason)
        if task._is_async:
            return self._end(run, running, await _run.run_async(task._handle, running))
        return self._end(run, running, await asyncio.to_thread(_run.run, task._handle, running))

    def drain(self) -> list[Run]:
        """Run each job once, and those that they add, without waiting for delays. A task's failure is raised."""
        return [_checked(self.run(job)) for job in self._pending()]

    async def adrain(self) -> list[Run]:
        """The same as `drain`, for async tests."""
        return [_checked(await self.arun(job)) for job in self._pending()]

    def _pending(self) -> Iterator[NewJob]:
        while self.enqueued:
            open_batches = {(job.queue, job._fields["batch"]) for job in self.enqueued if "batch" in job._fields}
            free = (job for job in self.enqueued if (job.queue, job._fields.get("after_batch")) not in open_batches)
            yield next(free, self.enqueued[0])

    def _add(self, job: NewJob) -> str:
        id = job._fields.get("id")
        if id is not None:
            ended = self._outcomes.get((job.queue, id))
            if (ended and ended.state == "succeeded") or self._waiting(job.queue, id):
                return id
        job = copy.copy(job)  # The same object may be enqueued twice, as two jobs.
        self._ids[job] = id or f"test-{next(self._numbers)}"
        self.enqueued.append(job)
        return self._ids[job]

    def _waiting(self, queue: str, id: str) -> NewJob | None:
        return next((job for job in self.enqueued if (job.queue, self._ids[job]) == (queue, id)), None)

    def _start(self, job: NewJob, attempt: int, checkpoint: object, reason: CancelReason | None) -> tuple[Run, Job]:
        if job in self.enqueued:
            self.enqueued.remove(job)
        id = self._ids.get(job) or job._fields.get("id") or f"test-{next(self._numbers)}"
        run = Run(job=job, checkpoint=from_json(_values.encode(checkpoint)))
        message: Message = {
            **{name: job._fields.get(name) for name in ("type", "key", "batch", "traceparent", "tracestate")},
            "run": 1,
            "id": id,
            "queue": job.queue,
            "attempt": attempt,
            "max_attempts": job.options.get("max_attempts") or _MAX_ATTEMPTS,
            "idempotency_key": f"{job.queue}-{id}",
            "meta": dict(job.options.get("meta") or {}),
            "checkpoint": run.checkpoint,
            "timeout_ms": _values.seconds("timeout", job.options.get("timeout") or _TIMEOUT_SECONDS) * 1000,
        }
        try:
            message["payload"] = from_json(job._data)
        except ValueError:
            message["payload_base64"] = base64.b64encode(job._data)
        if batch := job._fields.get("after_batch"):
            states = ("succeeded", "dead", "cancelled", "expired")
            message["finished_batch"] = {"name": batch} | {s: self._batches[job.queue, batch, s] for s in states}
        running = Job(message, _Recorder(run))
        running.cancel_reason = reason
        return run, running

    def _end(self, run: Run, job: Job, ending: _run.Ending) -> Run:
        message, run.exception = from_json(ending[0]), ending[1]
        if message["op"] == "done":
            run.state, run.follow_ups = "succeeded", job._follow_ups
            run.output = message["output"] if "output" in message else base64.b64decode(message["output_base64"])
            for follow_up in run.follow_ups:
                self._add(follow_up)
        elif message["op"] == "snooze":
            run.state = "snoozed"
        elif message["permanent"] or job.attempt >= job.max_attempts:
            run.state = "dead"
        if run.state == "succeeded" or run.state == "dead":
            self._batches[job.queue, job.batch, run.state] += 1
            self._outcomes[job.queue, job.id] = Outcome(
                id=job.id,
                state=run.state,
                attempts=job.attempt,
                finished_at=datetime.now(UTC),
                output=run.output,
                error="{class}: {message}".format_map(message["error"]) if "error" in message else None,
                type=job.type,
                key=job.key,
            )
        return run

    def _outcome(self, queue: str, id: str, run: Run | None) -> Outcome:
        if outcome := self._outcomes.get((queue, id)):
            return outcome
        raise TimeoutError(f"the job {id} has not ended after one run") from (run.exception if run else None)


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


def _checked(run: Run) -> Run:
    if run.exception is not None and not isinstance(run.exception, Snooze):
        raise run.exception
    return run


class _Recorder:
    def __init__(self, run: Run) -> None:
        self._run = run

    def send(self, message: Message) -> None:
        if message["op"] == "progress":
            self._run.progress.append(message["value"])
        else:
            self._run.logs.append(message["message"])

    def request(self, message: Message) -> Future[Message]:
        self._run.checkpoint = message["value"]
        reply: Future[Message] = Future()
        reply.set_result({"error": None})
        return reply

    def wait(self, reply: Future[Message]) -> Message:
        return reply.result()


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
