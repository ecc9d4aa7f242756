"""Moves the tasks that wait in Celery's own lists, or that its workers had taken, to Ackline."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from celery import states
from kombu.transport import redis as redis_transport
from kombu.utils import json

from .._new_job import NewJob
from ._broker import id_mark, stored_state
from ._messages import TaskMessage
from ._transport import plain_connection

_PAGE = 100

# Each script moves one task. It adds the job first, so that an error leaves the task where it was.
_FROM_LIST = """
if not redis.call('LPOS', KEYS[2], ARGV[1], 'RANK', -1) then return 0 end
redis.call('XADD', KEYS[1], '*', unpack(ARGV, 2))
return redis.call('LREM', KEYS[2], -1, ARGV[1])
"""
_FROM_UNACKED = """
if redis.call('HEXISTS', KEYS[2], ARGV[1]) == 0 then return 0 end
redis.call('XADD', KEYS[1], '*', unpack(ARGV, 2))
redis.call('HDEL', KEYS[2], ARGV[1])
redis.call('ZREM', KEYS[3], ARGV[1])
return 1
"""


class Mover:
    """`moved` counts the tasks of each queue, and `left` counts the reasons for those that have stayed."""

    def __init__(self, app: Any, connection: Any, queues: list[str]) -> None:
        self.moved: Counter[str] = Counter()
        self.left: Counter[str] = Counter()
        self._app, self._connection = app, connection
        self._channel = connection.default_channel
        self._broker = self._channel.broker
        self._redis = self._broker.redis
        self._prefix: str = self._channel.global_keyprefix
        self._is_chosen = bool(queues)
        self._queues = set(queues) or _known_queues(app)

    def run(self) -> None:
        # What workers had taken is older than what waits.
        self._move_unacked()
        for key, queue in sorted(self._lists()):
            if queue in self._queues:
                self._move_list(key, queue)
            elif not self._is_chosen and self._is_own(self._redis.lindex(key, -1)):
                self.left[_unknown(queue)] += self._redis.llen(key)

    def _lists(self) -> Iterator[tuple[bytes, str]]:
        """Each priority has a list of its own."""
        steps = tuple(f"{self._channel.sep}{step}" for step in self._channel.priority_steps)
        for key in set(self._redis.scan_iter(count=1000, _type="list")):
            if (name := key.decode(errors="replace")).startswith(self._prefix):
                name = name.removeprefix(self._prefix)
                yield key, next((name.removesuffix(step) for step in steps if name.endswith(step)), name)

    def _is_own(self, raw: bytes | None) -> bool:
        try:
            return json.loads(raw)["headers"]["task"] in self._app.tasks
        except (ValueError, TypeError, KeyError):
            return False

    def _move_list(self, key: bytes, queue: str) -> None:
        # The oldest is last. Those that stay gather at that end.
        staying = 0
        while page := self._redis.lrange(key, -staying - _PAGE, -staying - 1):
            for raw in reversed(page):
                if job := self._job(queue, raw, lambda whole: whole):
                    self._move(_FROM_LIST, job, [key], raw)
                else:
                    staying += 1

    def _move_unacked(self) -> None:
        keys = [self._prefix + self._channel.unacked_key, self._prefix + self._channel.unacked_index_key]
        tags = self._redis.zrange(keys[1], 0, -1)
        tags += set(self._redis.hkeys(keys[0])) - set(tags)
        if tags and (workers := self._running_workers()):
            self.left[f"Celery's workers hold them. Stop {', '.join(workers)}, and run this again"] += len(tags)
            return
        for tag in tags:
            if (raw := self._redis.hget(keys[0], tag)) is None:
                continue
            _, exchange, routing_key = json.loads(raw)
            queues = list(redis_transport.Channel._lookup(self._channel, exchange, routing_key))
            if len(queues) != 1:
                self.left[f"the exchange {exchange} does not route them to one queue"] += 1
            elif queues[0] in self._queues:
                if job := self._job(queues[0], raw, lambda whole: whole[0]):
                    self._move(_FROM_UNACKED, job, keys, tag)
            elif not self._is_chosen:
                self.left[_unknown(queues[0])] += 1

    def _running_workers(self) -> list[str]:
        with plain_connection(self._connection) as connection:
            mailbox = self._app.control.mailbox(connection)
            # With the application's pool of producers, Ackline would answer.
            mailbox.producer_pool = None
            return sorted(name for reply in mailbox.multi_call("ping") for name in reply)

    def _job(self, queue: str, raw: bytes, message_in: Callable[[Any], Any]) -> NewJob | None:
        try:
            if message := TaskMessage.from_kombu(message_in(json.loads(raw))):
                job: NewJob = self._channel.job_for(queue, message)
                # Celery leaves a revoked task in its queue, and only its workers and its backend know better.
                if stored_state(self._app.backend, message.headers["id"]) == states.REVOKED:
                    self._broker.revoke([id_mark(message.headers["id"])])
                return job
            self.left[f"they are in the queue {queue}, and are not tasks"] += 1
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            self.left[f"they are in the queue {queue}, and cannot be read ({type(error).__name__}: {error})"] += 1
        return None

    def _move(self, script: str, job: NewJob, keys: list[Any], handle: bytes) -> None:
        fields = [part for pair in {**job._fields, "payload": job._data}.items() for part in pair]
        stream = self._broker.client._stream(job.queue)
        if not self.moved[job.queue]:
            self._broker.note_queues([job.queue])
        self.moved[job.queue] += self._redis.eval(script, 1 + len(keys), stream, *keys, handle, *fields)


def _unknown(queue: str) -> str:
    return f"the settings do not name their queue. If it is this application's, add --queue {queue}"


def _known_queues(app: Any) -> set[str]:
    names = {*app.amqp.queues}
    for name, task in app.tasks.items():
        # A router of the application's own may need the arguments.
        with contextlib.suppress(Exception):
            options = {"queue": task.queue} if getattr(task, "queue", None) else {}
            names.add(app.amqp.router.route(options, name, (), {}, task)["queue"].name)
    return names
