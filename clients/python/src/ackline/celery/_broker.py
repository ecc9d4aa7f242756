"""The Redis of Celery's broker, and what is kept there beside the jobs."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable, Mapping
from typing import Any

import redis
from celery.utils.functional import maybe_list
from celery.worker import state

from .. import _values
from .._admin import Admin
from .._client import Client

# A task may start if its turn is this near, and waits for that in its slot.
_MAX_SLEEP_MS = 1000

# `gate` is when the next task may start, and `line` is the end of the turns that waiting tasks have been told.
_TAKE_TURN = """#!lua flags=allow-oom
local interval, has_waited, max_sleep = tonumber(ARGV[1]), ARGV[2] == '1', tonumber(ARGV[3])
local clock = redis.call('TIME')
local now = clock[1] * 1000 + clock[2] / 1000
local stored = redis.call('HMGET', KEYS[1], 'gate', 'line')
local gate, line = tonumber(stored[1]) or 0, tonumber(stored[2]) or 0
-- The tasks in a line that nobody comes back from have been cancelled.
local is_its_turn = has_waited or line <= math.max(now, gate) or now - gate > interval + max_sleep
local starts = is_its_turn and gate - now <= (has_waited and max_sleep or 10)
local turn = math.max(now, gate, starts and 0 or line)
line = math.max(line, turn + interval)
redis.call('HSET', KEYS[1], 'gate', string.format('%.3f', starts and turn + interval or gate),
  'line', string.format('%.3f', line))
redis.call('PEXPIREAT', KEYS[1], string.format('%.0f', line + 1000))
return { starts and 1 or 0, math.ceil(turn - now) }
"""

_admins: dict[tuple[tuple[str, str], ...], Admin] = {}


def prefix_of(transport_options: Mapping[str, Any]) -> str:
    """Applications that share a Redis under different `global_keyprefix`es must not share their queues."""
    own = re.sub(r"[^A-Za-z0-9_.-]+", ":", transport_options.get("global_keyprefix") or "").strip(":")
    return _values.key_prefix(f"{own}:ackline" if own else None)


class Broker:
    def __init__(self, pool: redis.ConnectionPool, prefix: str) -> None:
        self.redis: Any = redis.Redis(connection_pool=pool)
        self.client = Client(self.redis, prefix=prefix)
        self.prefix = prefix
        self._revoked = f"{prefix}:celery:revoked"
        self._queues = f"{prefix}:celery:queues"

    @property
    def admin(self) -> Admin:
        """Celery keeps many connections, and those to one Redis share the binary."""
        name = tuple(sorted((name, value) for name, value in self.client._environment().items() if "ACKLINE" in name))
        return _admins.get(name) or _admins.setdefault(name, Admin(self.client))

    def note_queues(self, queues: Iterable[str]) -> None:
        self.redis.sadd(self._queues, *queues)

    def queues(self) -> set[str]:
        """Return the queues that a worker has run Celery's tasks from."""
        return {name.decode() for name in self.redis.smembers(self._queues)}

    def revoke(self, marks: Iterable[str]) -> None:
        """A mark holds for the tasks that have been sent, and for those that are sent before it expires.

        Those can wait for any time, so as many expired marks are kept as in Celery's workers.
        """
        now = time.time()
        if scores := dict.fromkeys(marks, now + state.REVOKE_EXPIRES):
            with self.redis.pipeline() as pipeline:
                _, expired = pipeline.zadd(self._revoked, scores).zcount(self._revoked, 0, now).execute()
            if expired > state.REVOKES_MAX:
                self.redis.zremrangebyrank(self._revoked, 0, expired - state.REVOKES_MAX - 1)

    def is_revoked(self, marks: list[str], sent_at: float) -> bool:
        return any(float(until or 0) > sent_at for until in self.redis.zmscore(self._revoked, marks))

    def revoked_ids(self) -> list[str]:
        marks = (mark.decode() for mark in self.redis.zrangebyscore(self._revoked, time.time(), "+inf"))
        return [mark.removeprefix("id ") for mark in marks if mark.startswith("id ")]

    def take_turn(self, task: str, per_second: float, *, has_waited: bool) -> tuple[bool, float]:
        """Return whether a task with a rate limit may start, and after how many seconds. If not, it asks again then."""
        key = f"{self.prefix}:celery:rate:{task}"
        starts, wait = self.redis.eval(_TAKE_TURN, 1, key, 1000 / per_second, int(has_waited), _MAX_SLEEP_MS)
        return bool(starts), wait / 1000


def stored_state(backend: Any, task_id: str) -> str | None:
    """Some backends keep no states, and an application may have none."""
    try:
        return backend.get_state(task_id) if backend.persistent else None
    except NotImplementedError:
        return None


def id_mark(task_id: object) -> str:
    return f"id {task_id}"


def terminated_mark(task_id: object) -> str:
    return f"terminated {task_id}"


def soft_mark(task_id: object) -> str:
    """The task was terminated with the signal that raises SoftTimeLimitExceeded."""
    return f"soft {task_id}"


def stamp_marks(stamps: Mapping[str, Any]) -> list[str]:
    return [f"stamp {name} {value!r}" for name, values in stamps.items() for value in maybe_list(values) or []]
