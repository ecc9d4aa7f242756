"""What Django's results need beyond a job's outcome: the call, and the start and error of each attempt."""

import contextlib
import json
from typing import Any

from redis import RedisCluster
from redis.exceptions import OutOfMemoryError, RedisClusterException, RedisError

from .._client import Client
from .._values import encode

REDIS_ERRORS = (RedisError, RedisClusterException)

# How long a record waits for its job to run, or to be retried. It matches how long the worker keeps dead jobs.
PENDING_SECONDS = 30 * 86400

# Running jobs is what empties a full Redis, so their records are written past its limit, as the worker's own are.
_WRITE_WHEN_FULL = """#!lua flags=allow-oom
redis.call("HSET", KEYS[1], unpack(ARGV, 2))
redis.call("PEXPIRE", KEYS[1], ARGV[1])
"""


class Records:
    """Each record is a Redis hash of JSON values."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._prefix = f"{client._prefix}:django:"

    def write(self, id: str, values: dict[str, Any], keep_seconds: float) -> dict[str, Any]:
        """Add the values, and return the whole record."""
        pipeline = self._client.redis.pipeline(transaction=False)
        if values:
            pipeline.hset(self._prefix + id, mapping={name: encode(value) for name, value in values.items()})
        pipeline.pexpire(self._prefix + id, int(keep_seconds * 1000))
        pipeline.hgetall(self._prefix + id)
        replies = pipeline.execute(raise_on_error=False)
        # redis-py's own error would quote the command, and so the task's arguments.
        if error := next((reply for reply in replies if isinstance(reply, Exception)), None):
            raise error
        return _parse(replies[-1])

    def write_even_if_full(self, id: str, values: dict[str, Any], keep_seconds: float) -> dict[str, Any]:
        try:
            return self.write(id, values, keep_seconds)
        except OutOfMemoryError:
            pairs = [part for name, value in values.items() for part in (name, encode(value))]
            self._client.redis.eval(_WRITE_WHEN_FULL, 1, self._prefix + id, int(keep_seconds * 1000), *pairs)
            return self.read(id)

    def note_entry(self, id: str, entry_id: str) -> None:
        """The job has been added, so an error here must not make the caller add it again."""
        pipeline = self._client.redis.pipeline(transaction=False)
        pipeline.hset(self._prefix + id, "entry_id", encode(entry_id))
        # The job may have ended already, and its record with it.
        pipeline.pexpire(self._prefix + id, 1, nx=True)
        with contextlib.suppress(*REDIS_ERRORS):
            pipeline.execute()

    def disconnect(self) -> None:
        redis = self._client.redis
        if isinstance(redis, RedisCluster):
            redis.disconnect_connection_pools()  # type: ignore[no-untyped-call]
        else:
            redis.connection_pool.disconnect()

    def read(self, id: str) -> dict[str, Any]:
        return _parse(self._client.redis.hgetall(self._prefix + id))


def _parse(fields: dict[Any, Any]) -> dict[str, Any]:
    return {text(name): json.loads(value) for name, value in fields.items()}


def text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else value


def numbered(record: dict[str, Any], kind: str) -> list[Any]:
    """Return the values named `kind:ATTEMPT`, in the order of the attempts. None stands for a deleted one."""
    names = (name for name, value in record.items() if name.startswith(f"{kind}:") and value is not None)
    attempts = sorted(int(name.partition(":")[2]) for name in names)
    return [record[f"{kind}:{attempt}"] for attempt in attempts]
