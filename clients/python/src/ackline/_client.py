"""Adds jobs and reads their outcomes, through a redis-py client."""

from __future__ import annotations

import asyncio
import inspect
import math
import os
import time
import uuid
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, Self

from . import _middleware, _outbox, _values
from ._bulk import Bulk, checked
from ._new_job import NewJob
from ._outbox import OutboxTicket
from ._outcome import Outcome, OutputCodecs, parse_outcome, plain_outputs, read_outcome
from ._signal import signal_fields
from ._tickets import Memory, StreamRefused, Target, Ticket, find_reply, new_ticket, search
from ._values import Duration

if TYPE_CHECKING:
    import redis
    import redis.asyncio

    from ._redis.server import Server

# Each blocking read is short, so that it ends before the socket timeout of the user's client.
_BLOCK_SECONDS = 0.25


class _Base:
    # A client from `from_env` has this in place of a redis-py client, until its first use.
    _server: Server
    _middleware = _middleware.NONE

    def __init__(self, redis: Any, prefix: str | None) -> None:
        self._redis = redis
        self._prefix = _values.key_prefix(prefix)
        self._output_codecs: OutputCodecs = plain_outputs
        self._memory = Memory()

    @classmethod
    def from_env(cls, *, prefix: str | None = None) -> Self:
        """Return a client for the Redis that the worker's variables describe. It connects when it is first used."""
        from ._redis.server import Server  # A process that only runs jobs never loads redis-py.

        client = cls.__new__(cls)
        _Base.__init__(client, None, prefix)
        client._server = Server()
        return client

    def _environment(self) -> dict[str, str]:
        """Return this process's variables, with those that lead the binary to this client's Redis."""
        from ._redis import variables

        server = getattr(self, "_server", None)
        own = variables.of_client(self._redis) if server is None else server.variables
        others = {name: value for name, value in os.environ.items() if not variables.is_about_redis(name)}
        return others | own | {"ACKLINE_PREFIX": self._prefix}

    def _stream(self, queue: str) -> str:
        return f"{self._prefix}:{{{queue}}}"

    def _target(self, queue: str, id: str | Ticket | OutboxTicket) -> Target:
        if isinstance(id, OutboxTicket):
            if id.reply_to == "":
                raise ValueError("the job has its own id and reply_to, so read its outcome from that stream")
            return Target(id.id, reply_to=id.reply_to)
        _values.label("id", id.id if isinstance(id, Ticket) else id)
        return self._memory.target(_values.queue_name(queue), id)

    def _remember(self, job: NewJob, entry_id: str | bytes) -> Target:
        return self._memory.add(job, new_ticket(job, entry_id))

    def _record(self, bulk: Bulk, chunk: list[NewJob], replies: list[Any]) -> None:
        for job, reply in zip(chunk, replies, strict=True):
            if "id" in job._fields and not isinstance(reply, Exception):
                self._remember(job, reply)
        bulk.record(replies)

    def _found(self, end: StopIteration) -> Outcome | None:
        return None if end.value is None else read_outcome(end.value, self._output_codecs)

    def _add(self, target: Any, job: NewJob, **extra: str) -> Any:
        return target.xadd(self._stream(job.queue), {**job._fields, **extra, "payload": job._data})

    def _send_chunk(self, redis: Any, jobs: list[NewJob]) -> Any:
        pipeline = redis.pipeline(transaction=False)
        for job in jobs:
            self._add(pipeline, job)
        return pipeline.execute(raise_on_error=False)

    def _read_reply(self, data: str | bytes, job: NewJob, target: Target) -> Outcome:
        target.answered = True
        codec = job._output_codec
        return parse_outcome(data, self._output_codecs if codec is None else lambda _: codec)

    def _new_reply(self, job: NewJob) -> tuple[str, str]:
        if "reply_to" in job._fields:
            raise ValueError("enqueue_and_wait chooses reply_to itself, so the job must not have one")
        name = uuid.uuid4().hex
        return name, f"{self._stream(job.queue)}:reply:{name}"


class Client(_Base):
    """Adds jobs and waits for them, through a `Redis` (also one from `Sentinel.master_for`) or a `RedisCluster`."""

    def __init__(self, redis: redis.Redis | redis.RedisCluster, *, prefix: str | None = None) -> None:
        if _is_async(redis):
            raise TypeError("this is a client of redis.asyncio, which belongs in AsyncClient or App(async_redis=...)")
        super().__init__(redis, prefix)

    @property
    def redis(self) -> Any:
        """The redis-py client."""
        if self._redis is None:
            self._redis = self._server.connect()
        return self._redis

    def enqueue(self, job: NewJob) -> str:
        """Add the job, and return its id."""
        return self.submit(job).id

    def submit(self, job: NewJob) -> Ticket:
        """Add the job, and return a ticket with which any client can wait for exactly this job."""
        with self._middleware.enqueueing([job]) as [job]:
            ticket = new_ticket(job, self._add(self.redis, job))
        self._memory.add(job, ticket)
        return ticket

    def enqueue_in(self, connection: Any, job: NewJob) -> OutboxTicket:
        """Write the job to the outbox, in the transaction of a connection of SQLAlchemy, Django or a DB-API driver."""
        with self._middleware.enqueueing([job]) as [job]:
            job, ticket = _outbox.with_ticket(job)
            _outbox.insert(connection, job)
        return ticket

    def enqueue_many(self, jobs: Iterable[NewJob]) -> list[str]:
        """Add the jobs in pipelined chunks, and return their ids. An `EnqueueError` says which were added."""
        with self._middleware.enqueueing(checked(jobs)) as ready:
            bulk, redis = Bulk(ready), self.redis
            for chunk in bulk.chunks():
                try:
                    replies = self._send_chunk(redis, chunk)
                except Exception as error:
                    replies = [error] * len(chunk)
                self._record(bulk, chunk, replies)
        return bulk.ids

    def enqueue_and_wait(self, job: NewJob, *, timeout: Duration) -> Outcome:
        """Add the job, and return its outcome in whatever state. After a TimeoutError, the job still runs."""
        deadline = _deadline(timeout)
        with self._middleware.enqueueing([job]) as [job]:
            name, key = self._new_reply(job)
            target = self._remember(job, self._add(self.redis, job, reply_to=name))
        for block in _blocks(deadline):
            if data := find_reply(self.redis.xread({key: 0}, count=1, block=block)):
                return self._read_reply(data, job, target)
        raise _too_late(target.id)

    def signal(
        self,
        queue: str,
        job_id: str,
        name: str,
        payload: object = None,
        *,
        as_type: object = None,
        id: str | None = None,
        delay: Duration | None = None,
    ) -> None:
        """Send a signal to a workflow, which keeps it until it waits for it.

        Of the signals with one `id`, for the same workflow and under the same name, only one counts.
        """
        self._signal(_values.queue_name(queue), signal_fields(job_id, name, payload, as_type, id, delay))

    def outcome(self, queue: str, id: str | Ticket | OutboxTicket) -> Outcome | None:
        """Return the job's outcome, or None if it has not ended or its result is gone."""
        return self._look(queue, self._target(queue, id))

    def wait(self, queue: str, id: str | Ticket | OutboxTicket, *, timeout: Duration) -> Outcome:
        """Poll for the job's outcome, and raise TimeoutError if there is none in time."""
        target = self._target(queue, id)
        for pause in _pauses(_deadline(timeout)):
            time.sleep(pause)
            refusal = None
            try:
                if outcome := self._look(queue, target):
                    return outcome
            except StreamRefused as error:
                refusal = error
        raise refusal or _too_late(target.id)

    def _look(self, queue: str, target: Target) -> Outcome | None:
        redis, steps, reply = self.redis, search(self._stream(queue), target), None
        while True:
            try:
                command, arguments = steps.send(reply)
            except StopIteration as end:
                return self._found(end)
            try:
                reply = getattr(redis, command)(*arguments)
            except Exception as error:
                if command != "xread" or not _lacks_right(error):
                    raise
                reply = error

    def _signal(self, queue: str, fields: dict[str, str]) -> None:
        self.redis.xadd(self._stream(queue), fields)


class AsyncClient(_Base):
    """The same as `Client`, for the clients of `redis.asyncio`."""

    def __init__(self, redis: redis.asyncio.Redis | redis.asyncio.RedisCluster, *, prefix: str | None = None) -> None:
        if not _is_async(redis):
            raise TypeError("this is not a client of redis.asyncio, so it belongs in Client or App(redis=...)")
        super().__init__(redis, prefix)

    async def get_redis(self) -> Any:
        """Return the redis-py client."""
        if self._redis is None:
            connected = await self._server.aconnect()
            if self._redis is None:
                self._redis = connected
            else:
                await connected.aclose()
        # redis-py replaces a connection that Redis has closed only once the event loop has seen that. A loop that has
        # just been blocked or stopped needs one turn to poll its sockets, and one to act on them.
        await asyncio.sleep(0)
        await asyncio.sleep(0)
        return self._redis

    async def enqueue(self, job: NewJob) -> str:
        """Add the job, and return its id."""
        return (await self.submit(job)).id

    async def submit(self, job: NewJob) -> Ticket:
        """Add the job, and return a ticket with which any client can wait for exactly this job."""
        with self._middleware.enqueueing([job]) as [job]:
            ticket = new_ticket(job, await self._add(await self.get_redis(), job))
        self._memory.add(job, ticket)
        return ticket

    async def enqueue_in(self, connection: Any, job: NewJob) -> OutboxTicket:
        """Write the job to the outbox, in the transaction of an asynchronous connection of SQLAlchemy or psycopg."""
        with self._middleware.enqueueing([job]) as [job]:
            job, ticket = _outbox.with_ticket(job)
            await _outbox.ainsert(connection, job)
        return ticket

    async def enqueue_many(self, jobs: Iterable[NewJob]) -> list[str]:
        """Add the jobs in pipelined chunks, and return their ids. An `EnqueueError` says which were added."""
        with self._middleware.enqueueing(checked(jobs)) as ready:
            bulk, redis = Bulk(ready), await self.get_redis()
            for chunk in bulk.chunks():
                try:
                    replies = await self._send_chunk(redis, chunk)
                except Exception as error:
                    replies = [error] * len(chunk)
                self._record(bulk, chunk, replies)
        return bulk.ids

    async def enqueue_and_wait(self, job: NewJob, *, timeout: Duration) -> Outcome:
        """Add the job, and return its outcome in whatever state. After a TimeoutError, the job still runs."""
        deadline = _deadline(timeout)
        redis = await self.get_redis()
        with self._middleware.enqueueing([job]) as [job]:
            name, key = self._new_reply(job)
            target = self._remember(job, await self._add(redis, job, reply_to=name))
        for block in _blocks(deadline):
            if data := find_reply(await redis.xread({key: 0}, count=1, block=block)):
                return self._read_reply(data, job, target)
        raise _too_late(target.id)

    async def signal(
        self,
        queue: str,
        job_id: str,
        name: str,
        payload: object = None,
        *,
        as_type: object = None,
        id: str | None = None,
        delay: Duration | None = None,
    ) -> None:
        """Send a signal to a workflow, which keeps it until it waits for it.

        Of the signals with one `id`, for the same workflow and under the same name, only one counts.
        """
        await self._signal(_values.queue_name(queue), signal_fields(job_id, name, payload, as_type, id, delay))

    async def outcome(self, queue: str, id: str | Ticket | OutboxTicket) -> Outcome | None:
        """Return the job's outcome, or None if it has not ended or its result is gone."""
        return await self._look(queue, self._target(queue, id))

    async def wait(self, queue: str, id: str | Ticket | OutboxTicket, *, timeout: Duration) -> Outcome:
        """Poll for the job's outcome, and raise TimeoutError if there is none in time."""
        target = self._target(queue, id)
        for pause in _pauses(_deadline(timeout)):
            await asyncio.sleep(pause)
            refusal = None
            try:
                if outcome := await self._look(queue, target):
                    return outcome
            except StreamRefused as error:
                refusal = error
        raise refusal or _too_late(target.id)

    async def _look(self, queue: str, target: Target) -> Outcome | None:
        redis, steps, reply = await self.get_redis(), search(self._stream(queue), target), None
        while True:
            try:
                command, arguments = steps.send(reply)
            except StopIteration as end:
                return self._found(end)
            try:
                reply = await getattr(redis, command)(*arguments)
            except Exception as error:
                if command != "xread" or not _lacks_right(error):
                    raise
                reply = error

    async def _signal(self, queue: str, fields: dict[str, str]) -> None:
        await (await self.get_redis()).xadd(self._stream(queue), fields)


def _is_async(redis: Any) -> bool:
    if not hasattr(redis, "xadd"):
        raise TypeError(f"expected a redis-py client such as Redis.from_url(...), not {type(redis).__name__}")
    return inspect.iscoroutinefunction(redis.execute_command)


def _deadline(timeout: Duration) -> float:
    return time.monotonic() + _values.seconds("timeout", timeout)


def _too_late(id: str) -> TimeoutError:
    return TimeoutError(f"timed out waiting for the job {id}")


def _lacks_right(error: Exception) -> bool:
    from redis.exceptions import NoPermissionError  # A process that only runs jobs never loads redis-py.

    return isinstance(error, NoPermissionError)


def _blocks(deadline: float) -> Iterator[int]:
    while (left := deadline - time.monotonic()) > 0:
        yield math.ceil(min(left, _BLOCK_SECONDS) * 1000)


def _pauses(deadline: float) -> Iterator[float]:
    yield 0
    pause = 0.005
    while (left := deadline - time.monotonic()) > 0:
        yield min(left, pause)
        pause = min(pause * 2, 0.25)
