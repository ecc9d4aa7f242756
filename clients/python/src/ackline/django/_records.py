"""What Django's results need beyond a job's outcome: the call, and the start and error of each attempt."""

import json
from typing import Any

from .._values import encode

# How long a record waits for its job to run. It matches how long the worker keeps dead jobs.
PENDING_SECONDS = 30 * 86400


class Records:
    """Each record is a Redis hash of JSON values. The job itself never depends on it."""

    def __init__(self, redis: Any, prefix: str) -> None:
        self._redis = redis
        self._prefix = f"{prefix}:django:"

    def write(self, id: str, values: dict[str, Any], keep_seconds: float) -> dict[str, Any]:
        """Add the values, and return the whole record."""
        pipeline = self._redis.pipeline(transaction=False)
        if values:
            pipeline.hset(self._prefix + id, mapping={name: encode(value) for name, value in values.items()})
        pipeline.pexpire(self._prefix + id, int(keep_seconds * 1000))
        pipeline.hgetall(self._prefix + id)
        return _parse(pipeline.execute()[-1])

    def read(self, id: str) -> dict[str, Any]:
        return _parse(self._redis.hgetall(self._prefix + id))


def _parse(fields: dict[Any, Any]) -> dict[str, Any]:
    return {name.decode() if isinstance(name, bytes) else name: json.loads(value) for name, value in fields.items()}


def numbered(record: dict[str, Any], kind: str) -> list[Any]:
    """Return the values named `kind:ATTEMPT`, in the order of the attempts."""
    attempts = sorted(int(name.partition(":")[2]) for name in record if name.startswith(f"{kind}:"))
    return [record[f"{kind}:{attempt}"] for attempt in attempts]
