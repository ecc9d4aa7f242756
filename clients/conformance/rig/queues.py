"""Adds and reads a queue's jobs without any of the libraries under test."""

import json
import subprocess
import time
import uuid
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from .processes import ACKLINE
from .servers import Deployment
from .waiting import PATIENCE, until


def unique() -> str:
    return f"n{uuid.uuid4().hex[:12]}"


@dataclass(frozen=True)
class Queue:
    redis: Deployment
    name: str = field(default_factory=unique)
    prefix: str = "ackline"

    @property
    def key(self) -> str:
        return f"{self.prefix}:{{{self.name}}}"

    def add_raw(self, job_type: str, payload: str | bytes, **fields: str | int) -> str:
        entry = self.redis.client.xadd(self.key, {"type": job_type, "payload": payload, **fields})
        return str(fields.get("id", entry))

    def add(self, job_type: str, payload: object = None, **fields: str | int) -> str:
        return self.add_raw(job_type, json.dumps(payload, ensure_ascii=False), **fields)

    def signal(self, job: str, name: str, payload: object, **own: str) -> None:
        fields = {"ackline.signal": name, "ackline.job": job, "payload": json.dumps(payload), **own}
        self.redis.client.xadd(self.key, fields)

    def outcome(self, job: str) -> Any:
        key = f"{self.key}:result:{job}"
        return json.loads(until(f"the outcome of {job}", lambda: self.redis.client.get(key)))

    def output(self, job: str) -> Any:
        outcome = self.outcome(job)
        assert outcome["state"] == "succeeded", outcome
        return outcome["output"]

    def entries(self) -> list[dict[str, str]]:
        return [fields for _, fields in self.redis.client.xrange(self.key)]

    def command(self, *arguments: str) -> list[str]:
        return [str(ACKLINE), "--redis", self.redis.url, "--prefix", self.prefix, *arguments]

    def act(self, action: str, job: str) -> Any:
        """Runs `ackline job ACTION`, and returns what it prints."""
        command = self.command("--json", "job", action, self.name, job)
        return json.loads(subprocess.check_output(command, timeout=PATIENCE))

    def shown_key(self, key: str) -> Any:
        command = self.command("key", "show", self.name, key, "--json")
        return json.loads(subprocess.check_output(command, timeout=PATIENCE))

    def shown_with(self, job: str, **wanted: object) -> Any:
        """Waits until `ackline job show` has these members, and returns all that it has."""

        def look() -> Any:
            shown = self.act("show", job)
            return shown if all(shown.get(name) == value for name, value in wanted.items()) else None

        return until(f"{job} to have {wanted}", look)

    def suspended_for(self, job: str, signal: str) -> None:
        def look() -> bool:
            shown = self.act("show", job)
            waits = [
                it["name"] for it in shown.get("workflow", {}).get("steps", []) if it["state"] == "waiting"
            ]
            return shown["state"] == "suspended" and signal in waits

        until(f"{job} to wait for {signal}", look)

    def seconds_until_due(self, job: str, state: str) -> float:
        due = datetime.fromisoformat(self.shown_with(job, state=state)["due_at"])
        return due.timestamp() - time.time()
