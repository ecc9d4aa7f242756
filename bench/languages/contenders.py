"""How each system is filled, started and audited."""

import json
import os
import subprocess
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from rig import Rig

HANDLERS = Path(__file__).resolve().parent / "handlers"
ROOT = HANDLERS.parents[2]
ACKLINE = str(Path(os.environ.get("ACKLINE_BINARY", ROOT / "target/release/ackline")).resolve())
ARTISAN = ["php", str(HANDLERS / "artisan.php")]
STREAM = "ackline:{default}"
TEXT = "x" * 98
# Async Python, Node and Rust run many jobs in one process.
ASYNC_CONCURRENCY = 100

COUNT_SUCCESSES = """
local count = 0
for _, key in ipairs(redis.call('KEYS', ARGV[1])) do
    local result = cjson.decode(redis.call('GET', key))
    if result[ARGV[2]] == ARGV[3] and result[ARGV[4]].ok == true then count = count + 1 end
end
return count
"""


@dataclass(frozen=True)
class Settings:
    rig: Rig
    processes: int
    scale: float


class Contender(ABC):
    name: str
    usual_jobs: int
    """Enough to keep it busy for a few seconds."""
    setup = ""
    """What a reader of the figures has to know about its settings."""

    def __init__(self, settings: Settings) -> None:
        self.rig = settings.rig
        self.processes = settings.processes
        self.jobs = max(1, round(self.usual_jobs * settings.scale))

    @abstractmethod
    def fill(self) -> None: ...

    @abstractmethod
    def commands(self) -> list[list[str]]: ...

    @abstractmethod
    def variables(self) -> dict[str, str]: ...

    @abstractmethod
    def unfinished(self) -> int:
        """This is polled while the clock runs, so it has to be cheap."""

    @abstractmethod
    def ran(self) -> int:
        """Counts the jobs whose handler ran, once the workers have exited."""

    def _run(self, *command: str) -> None:
        subprocess.run(command, env=os.environ | self.variables(), check=True)


class Ackline(Contender):
    payload = json.dumps(TEXT)

    def fill(self) -> None:
        script = (
            "for _ = 1, ARGV[1] do redis.call('XADD', KEYS[1], '*', 'type', 'noop', 'payload', ARGV[2]) end"
        )
        self.rig.client.eval(script, 1, STREAM, self.jobs, self.payload)

    def unfinished(self) -> int:
        return int(self.rig.client.xlen(STREAM))

    def ran(self) -> int:
        return int(
            self.rig.client.eval(COUNT_SUCCESSES, 0, f"{STREAM}:result:*", "state", "succeeded", "output")
        )

    def _worker(self, concurrency: int, binary: str = ACKLINE) -> list[str]:
        flags = f"--redis {self.rig.url} --queue default --concurrency {concurrency} --log warn"
        return [binary, "worker", *flags.split()]


class Laravel(Contender):
    connection: str

    def fill(self) -> None:
        self._run(*ARTISAN, "bench:fill", str(self.jobs), TEXT)

    def variables(self) -> dict[str, str]:
        port, storage = str(self.rig.port), str(self.rig.folder)
        return {"QUEUE_CONNECTION": self.connection, "REDIS_PORT": port, "APP_STORAGE": storage}

    def ran(self) -> int:
        file = self.rig.folder / "runs"
        counts = file.read_text().split()
        file.write_text("")
        return sum(map(int, counts))


class AcklineLaravel(Laravel, Ackline):
    name = "Ackline, Laravel"
    usual_jobs = 15_000
    connection = "ackline"

    def commands(self) -> list[list[str]]:
        return [[*self._worker(self.processes), "--pool", "--", *ARTISAN, "ackline:work"]]


class QueueWork(Laravel):
    name = "Laravel's queue:work"
    usual_jobs = 10_000
    connection = "redis"

    def commands(self) -> list[list[str]]:
        return [[*ARTISAN, "queue:work", "--quiet", "--sleep=0.1"]] * self.processes

    def unfinished(self) -> int:
        script = "return redis.call('LLEN', KEYS[1]) + redis.call('ZCARD', KEYS[2])"
        key = "laravel_database_queues:default"
        return int(self.rig.client.eval(script, 2, key, f"{key}:reserved"))


class AcklineNode(Ackline):
    name = "Ackline, Node"
    usual_jobs = 100_000

    def commands(self) -> list[list[str]]:
        return [[*self._worker(ASYNC_CONCURRENCY), "--pool", "--", "node", str(HANDLERS / "worker.js")]]

    def variables(self) -> dict[str, str]:
        return {"NODE_PATH": str(ROOT / "target/node/node_modules")}


class AcklineRust(Ackline):
    name = "Ackline, Rust"
    usual_jobs = 100_000

    def commands(self) -> list[list[str]]:
        return [self._worker(ASYNC_CONCURRENCY, str(ROOT / "bench/target/release/ackline-worker"))]

    def variables(self) -> dict[str, str]:
        # This is a Contender of bench/src/contender.rs. The worker acts only on the first two members.
        used = {"handler": "Instant", "single_thread": False}
        unused = {"label": "", "system": "Ackline", "extra": "None", "results": True, "delayed": False}
        counts = dict.fromkeys(["jobs", "payload", "workers", "concurrency", "batch"], 0)
        more: dict[str, object] = {"queues": [], "is_timed_from_start": False}
        return {"BENCH_WORKER": json.dumps({**used, **unused, **counts, **more})}
