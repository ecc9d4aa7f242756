"""A library's conformance producer, aimed at one queue."""

import json
import os
import subprocess
from dataclasses import dataclass
from typing import Any

from .processes import ACKLINE, program
from .queues import Queue
from .waiting import PATIENCE

SETTINGS = ("ACKLINE_REDIS", "ACKLINE_SENTINEL", "ACKLINE_PREFIX", "REDIS_URL")


class Refused(Exception):
    """The producer exited with 1. This holds what it printed to stderr."""


@dataclass(frozen=True)
class Producer:
    language: str
    queue: Queue
    variables: dict[str, str] | None = None
    """If there are any, they are all that the producer is told about Redis and the prefix."""

    def enqueue(self, job_type: str, payload: object = None, **options: object) -> Any:
        return self._call("enqueue", type=job_type, payload=payload, options=options)

    def enqueue_and_wait(
        self, job_type: str, payload: object = None, wait_seconds: float = PATIENCE, **options: object
    ) -> Any:
        return self._call(
            "enqueue_and_wait", type=job_type, payload=payload, options=options, wait_seconds=wait_seconds
        )

    def wait(self, job: str, wait_seconds: float = PATIENCE) -> Any:
        return self._call("wait", options={"id": job}, wait_seconds=wait_seconds)

    def submit(self, job_type: str, payload: object = None, **options: object) -> Any:
        return self._call("submit", type=job_type, payload=payload, options=options)

    def wait_with(self, ticket: object, wait_seconds: float = PATIENCE) -> Any:
        return self._call("wait", ticket=ticket, wait_seconds=wait_seconds)

    def enqueue_then_wait(
        self, job_type: str, payload: object = None, wait_seconds: float = PATIENCE, **options: object
    ) -> Any:
        return self._call(
            "enqueue_then_wait", type=job_type, payload=payload, options=options, wait_seconds=wait_seconds
        )

    def signal(self, job: str, name: str, payload: object = None) -> Any:
        return self._call("signal", signal=name, payload=payload, options={"id": job})

    def admin(self, operation: str, options: dict[str, str] | None = None, **members: object) -> Any:
        return self._call("admin", operation=operation, options=options or {}, **members)

    def _call(self, action: str, **members: object) -> Any:
        request = {"redis": self.queue.redis.address, "action": action, "queue": self.queue.name, **members}
        if self.variables is not None:
            request["redis"] = {"env": True}
        elif self.queue.prefix != Queue.prefix:
            request["prefix"] = self.queue.prefix
        command = [program(self.language, "producer"), json.dumps(request)]
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(SETTINGS)}
        variables = inherited | {"ACKLINE_BINARY": str(ACKLINE)} | (self.variables or {})
        ended = subprocess.run(
            command, env=variables, capture_output=True, text=True, timeout=2 * PATIENCE, check=False
        )
        if ended.returncode == 1:
            raise Refused(ended.stderr)
        assert ended.returncode == 0, ended
        return json.loads(ended.stdout)
