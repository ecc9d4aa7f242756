"""Adds jobs and reads their outcomes, through a redis-py client."""

from __future__ import annotations

import asyncio
import inspect
import math
import time
import uuid
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from . import _values
from ._new_job import NewJob
from ._outcome import Outcome, parse_outcome
from ._signal import signal_fields
from ._values import Duration

if TYPE_CHECKING:
    import redis
    import redis.asyncio

# Each blocking read is short, so that it ends before the socket timeout of the user's client.
_BLOCK_SECONDS = 0.25


class _Base:
    def __init__(self, redis: Any, prefix: str) -> None:
        self._redis = redis
        self._prefix = _values.key_prefix(prefix)

    def _stream(self, queue: str) -> str:
        return f"{self._prefix}:{{{queue}}}"

    def _result_key(self, queue: str, id: str) -> str:
        return f"{self._stream(_values.queue_name(queue))}:result:{_values.label('id', id)}"

    def _add(self, target: Any, job: NewJob, **extra: str) -> Any:
        return target.xadd(self._stream(job.queue), {**job._fields, **extra, "payload": job._data})

    def _signal(self, queue: str, fields: dict[str, str]) -> Any:
        return self._redis.xadd(self._stream(_values.queue_name(queue)), fields)

    def _pipeline(self, jobs: list[NewJob]) -> Any:
        pipeline = self._redis.pipeline(transaction=False)
        for job in jobs:
            self._add(pipeline, job)
        return pipeline

    def _new_reply(self, job: NewJob) -> tuple[str, str]:
        if "reply_to" in job._fields:
            raise ValueError("enqueue_and_wait chooses reply_to itself, so the job must not have one")
        name = uuid.uuid4().hex
        return name, f"{self._stream(job.queue)}:reply:{name}"


class Client(_Base):
    """Adds jobs and waits for them, through a `Redis` (also one from `Sentinel.master_for`) or a `RedisCluster`."""

    def __init__(self, redis: redis.Redis | redis.RedisCluster, *, prefix: str = "ackline") -> None:
        if _is_async(redis):
            raise TypeError("this is a client of redis.asyncio, which belongs in AsyncClient or App(async_redis=...)")
        super().__init__(redis, prefix)

    def enqueue(self, job: NewJob) -> str:
        """Add the job, and return its id."""
        return _job_id(job, self._add(self._redis, job))

    def enqueue_many(self, jobs: Iterable[NewJob]) -> list[str]:
        """Add the jobs in one pipeline, and return their ids. After an error, some may have been added."""
        jobs = list(jobs)
        return list(map(_job_id, jobs, self._pipeline(jobs).execute()))

    def enqueue_and_wait(self, job: NewJob, *, timeout: Duration) -> Outcome:
        """Add the job, and return its outcome in whatever state. After a TimeoutError, the job still runs."""
        deadline = _deadline(timeout)
        name, key = self._new_reply(job)
        id = _job_id(job, self._add(self._redis, job, reply_to=name))
        for block in _blocks(deadline):
            if outcome := _find_reply(self._redis.xread({key: 0}, count=1, block=block)):
                return outcome
        raise _too_late(id)

    def signal(
        self,
        queue: str,
        job_id: str,
        name: str,
        payload: object = None,
        *,
        id: str | None = None,
        delay: Duration | None = None,
    ) -> None:
        """Send a signal to a workflow, which keeps it until it waits for it. Of signals with one `id`, one counts."""
        self._signal(queue, signal_fields(job_id, name, payload, id, delay))

    def outcome(self, queue: str, id: str) -> Outcome | None:
        """Return the job's outcome, or None if it has not ended or its result is gone."""
        data = self._redis.get(self._result_key(queue, id))
        return None if data is None else parse_outcome(data)

    def wait(self, queue: str, id: str, *, timeout: Duration) -> Outcome:
        """Poll for the job's outcome, and raise TimeoutError if there is none in time."""
        for pause in _pauses(_deadline(timeout)):
            time.sleep(pause)
            if outcome := self.outcome(queue, id):
                return outcome
        raise _too_late(id)


class AsyncClient(_Base):
    """The same as `Client`, for the clients of `redis.asyncio`."""

    def __init__(self, redis: redis.asyncio.Redis | redis.asyncio.RedisCluster, *, prefix: str = "ackline") -> None:
        if not _is_async(redis):
            raise TypeError("this is not a client of redis.asyncio, so it belongs in Client or App(redis=...)")
        super().__init__(redis, prefix)

    async def enqueue(self, job: NewJob) -> str:
        """Add the job, and return its id."""
        return _job_id(job, await self._add(self._redis, job))

    async def enqueue_many(self, jobs: Iterable[NewJob]) -> list[str]:
        """Add the jobs in one pipeline, and return their ids. After an error, some may have been added."""
        jobs = list(jobs)
        return list(map(_job_id, jobs, await self._pipeline(jobs).execute()))

    async def enqueue_and_wait(self, job: NewJob, *, timeout: Duration) -> Outcome:
        """Add the job, and return its outcome in whatever state. After a TimeoutError, the job still runs."""
        deadline = _deadline(timeout)
        name, key = self._new_reply(job)
        id = _job_id(job, await self._add(self._redis, job, reply_to=name))
        for block in _blocks(deadline):
            if outcome := _find_reply(await self._redis.xread({key: 0}, count=1, block=block)):
                return outcome
        raise _too_late(id)

    async def signal(
        self,
        queue: str,
        job_id: str,
        name: str,
        payload: object = None,
        *,
        id: str | None = None,
        delay: Duration | None = None,
    ) -> None:
        """Send a signal to a workflow, which keeps it until it waits for it. Of signals with one `id`, one counts."""
        await self._signal(queue, signal_fields(job_id, name, payload, id, delay))

    async def outcome(self, queue: str, id: str) -> Outcome | None:
        """Return the job's outcome, or None if it has not ended or its result is gone."""
        data = await self._redis.get(self._result_key(queue, id))
        return None if data is None else parse_outcome(data)

    async def wait(self, queue: str, id: str, *, timeout: Duration) -> Outcome:
        """Poll for the job's outcome, and raise TimeoutError if there is none in time."""
        for pause in _pauses(_deadline(timeout)):
            await asyncio.sleep(pause)
            if outcome := await self.outcome(queue, id):
                return outcome
        raise _too_late(id)


def _is_async(redis: Any) -> bool:
    if not hasattr(redis, "xadd"):
        raise TypeError(f"expected a redis-py client such as Redis.from_url(...), not {type(redis).__name__}")
    return inspect.iscoroutinefunction(redis.execute_command)


def _job_id(job: NewJob, entry_id: str | bytes) -> str:
    return job._fields.get("id") or (entry_id.decode() if isinstance(entry_id, bytes) else entry_id)


def _deadline(timeout: Duration) -> float:
    return time.monotonic() + _values.seconds("timeout", timeout)


def _too_late(id: str) -> TimeoutError:
    return TimeoutError(f"timed out waiting for the job {id}")


def _blocks(deadline: float) -> Iterator[int]:
    while (left := deadline - time.monotonic()) > 0:
        yield math.ceil(min(left, _BLOCK_SECONDS) * 1000)


def _pauses(deadline: float) -> Iterator[float]:
    yield 0
    pause = 0.005
    while (left := deadline - time.monotonic()) > 0:
        yield min(left, pause)
        pause = min(pause * 2, 0.25)


def _find_reply(response: object) -> Outcome | None:
    # redis-py nests the entries of XREAD differently for each protocol, and for some of its versions.
    if isinstance(response, dict):
        if data := response.get(b"result") or response.get("result"):
            return parse_outcome(data)
        response = list(response.values())
    if isinstance(response, list | tuple):
        return next(filter(None, map(_find_reply, response)), None)
    return None
