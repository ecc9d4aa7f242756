"""The two things that run a workflow: the real worker, and a library's test kit."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from .queues import Queue


class Engine(Protocol):
    def add(self, job_type: str, payload: object = None, **fields: str | int) -> str: ...

    def signal(self, job: str, name: str, payload: object = None, **fields: str) -> None: ...

    def cancel(self, job: str) -> None: ...

    def outcome(self, job: str) -> Any: ...

    def wait_for(self, job: str, signal: str) -> None:
        """Lets the job run until it is suspended for this signal."""


def output(engine: Engine, job: str) -> Any:
    outcome = engine.outcome(job)
    assert outcome["state"] == "succeeded", outcome
    return outcome["output"]


@dataclass(frozen=True)
class OnWorker:
    queue: Queue

    def add(self, job_type: str, payload: object = None, **fields: str | int) -> str:
        return self.queue.add(job_type, payload, **fields)

    def signal(self, job: str, name: str, payload: object = None, **fields: str) -> None:
        self.queue.signal(job, name, payload, **fields)

    def cancel(self, job: str) -> None:
        self.queue.act("cancel", job)

    def outcome(self, job: str) -> Any:
        return self.queue.outcome(job)

    def wait_for(self, job: str, signal: str) -> None:
        self.queue.suspended_for(job, signal)


@dataclass(frozen=True)
class InKit:
    process: subprocess.Popen[str]

    def ask(self, action: str, **members: object) -> Any:
        assert self.process.stdin and self.process.stdout
        print(json.dumps({"action": action, **members}), file=self.process.stdin, flush=True)
        reply = json.loads(self.process.stdout.readline())
        if "error" in reply:
            raise RuntimeError(reply["error"])
        return reply.get("value")

    def add(self, job_type: str, payload: object = None, **fields: str | int) -> str:
        return str(self.ask("add", type=job_type, payload=payload, **fields))

    def signal(self, job: str, name: str, payload: object = None, **fields: str) -> None:
        self.ask("signal", job=job, name=name, payload=payload, **fields)

    def cancel(self, job: str) -> None:
        self.ask("cancel", job=job)

    def outcome(self, job: str) -> Any:
        return self.ask("finish", job=job)

    def wait_for(self, job: str, signal: str) -> None:
        assert self.outcome(job) == {"state": "suspended"}, f"{job} does not wait for {signal}"

    def replay(self, path: Path) -> None:
        self.ask("replay", path=str(path))
