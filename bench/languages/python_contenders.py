"""Ackline's Python library and its rivals. All of them store results."""

import json
import sys

import redis

from contenders import (
    ACKLINE,
    ASYNC_CONCURRENCY,
    COUNT_SUCCESSES,
    HANDLERS,
    ROOT,
    TEXT,
    Ackline,
    Contender,
    Settings,
)
from rig import HOST

COUNT_DRAMATIQ_SUCCESSES = """
local count = 0
for _, key in ipairs(redis.call('KEYS', '*')) do
    if cjson.decode(redis.call('LINDEX', key, 0)).ok == true then count = count + 1 end
end
return count
"""
COUNT_CHASQUI_SUCCESSES = """
local count = 0
for _, key in ipairs(redis.call('KEYS', '{chasqui:default}:result:*')) do
    if cmsgpack.unpack(redis.call('GET', key)).ok == true then count = count + 1 end
end
return count
"""


class AcklinePython(Ackline):
    name = "Ackline, Python"
    usual_jobs = 20_000
    payload = json.dumps({"text": TEXT})

    def commands(self) -> list[list[str]]:
        return [
            [*self._worker(self.processes), "--pool", "--", sys.executable, "-m", "ackline", "ackline_tasks"]
        ]

    def variables(self) -> dict[str, str]:
        return {"PYTHONPATH": f"{HANDLERS}:{ROOT / 'clients/python/src'}"}


class AcklineAsyncPython(AcklinePython):
    name = "Ackline, async Python"
    usual_jobs = 50_000
    setup = f"concurrency {ASYNC_CONCURRENCY} in one Python process"

    def commands(self) -> list[list[str]]:
        program = [sys.executable, "-m", "ackline", "ackline_async_tasks"]
        return [[*self._worker(ASYNC_CONCURRENCY), "--pool", "--", *program]]


class PythonRival(Contender):
    module: str
    """In the folder of handlers. Run as a program, it enqueues jobs."""

    def fill(self) -> None:
        self._run(sys.executable, "-m", self.module, str(self.jobs), TEXT)

    def variables(self) -> dict[str, str]:
        return {"PYTHONPATH": str(HANDLERS), "BENCH_REDIS": self.rig.url}


class RivalWithResultsApart(PythonRival):
    """Its results have a database to themselves, so that DBSIZE counts them."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._results = redis.Redis(HOST, self.rig.port, db=1)

    def unfinished(self) -> int:
        return self.jobs - self._results.dbsize()


class Celery(RivalWithResultsApart):
    name = "Celery"
    usual_jobs = 4_000
    module = "celery_tasks"
    setup = "prefork, late acks"

    def commands(self) -> list[list[str]]:
        flags = f"--pool prefork --concurrency {self.processes} --loglevel WARNING"
        chatter = "--without-gossip --without-mingle --without-heartbeat"
        return [[sys.executable, *f"-m celery --app {self.module} worker {flags} {chatter}".split()]]

    def ran(self) -> int:
        return int(
            self._results.eval(COUNT_SUCCESSES, 0, "celery-task-meta-*", "status", "SUCCESS", "result")
        )


class CeleryOnAckline(Celery):
    """The same application, with its one changed setting."""

    name = "Celery on Ackline"
    usual_jobs = 10_000
    setup = "the same task and result backend"

    def commands(self) -> list[list[str]]:
        flags = f"--redis {self.rig.url} --queue celery --concurrency {self.processes} --log warn"
        program = [sys.executable, "-m", "ackline", "--celery", self.module]
        return [[ACKLINE, "worker", *flags.split(), "--pool", "--", *program]]

    def variables(self) -> dict[str, str]:
        path = f"{HANDLERS}:{ROOT / 'clients/python/src'}"
        return super().variables() | {"PYTHONPATH": path, "BENCH_TRANSPORT": "ackline.celery:Transport"}


class WithPandas(Celery):
    """For the cost of a large application's processes."""

    usual_jobs = 2_000

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.processes = 16
        self.setup = "16 processes, with pandas imported"

    def variables(self) -> dict[str, str]:
        return super().variables() | {"BENCH_IMPORT": "pandas"}


class WithPandasOnAckline(WithPandas, CeleryOnAckline):
    pass


class Dramatiq(RivalWithResultsApart):
    name = "dramatiq"
    usual_jobs = 10_000
    module = "dramatiq_tasks"
    threads = 8
    # Its consumer sleeps whenever it has prefetched all that it may, which by default is two jobs a thread.
    prefetch = 256
    setup = f"{threads} threads in each process, which prefetches {prefetch} jobs"

    def commands(self) -> list[list[str]]:
        flags = f"--processes {self.processes} --threads {self.threads}"
        return [[sys.executable, "-m", "dramatiq", self.module, *flags.split()]]

    def variables(self) -> dict[str, str]:
        # An idle process polls only once a second by default, so it could miss the warm-up.
        tuning = {"dramatiq_queue_prefetch": str(self.prefetch), "dramatiq_worker_timeout": "100"}
        return super().variables() | tuning

    def ran(self) -> int:
        return int(self._results.eval(COUNT_DRAMATIQ_SUCCESSES, 0))


class ChasquiMq(PythonRival):
    name = "ChasquiMQ, Python"
    usual_jobs = 30_000
    module = "chasqui_fill"
    batch = 256
    setup = f"concurrency {ASYNC_CONCURRENCY}, reads of {batch}, and no events, scheduler or delayed jobs"

    def commands(self) -> list[list[str]]:
        return [[sys.executable, "-m", "chasqui_worker", str(ASYNC_CONCURRENCY), str(self.batch)]]

    def unfinished(self) -> int:
        return int(self.rig.client.xlen("{chasqui:default}:stream"))

    def ran(self) -> int:
        return int(self.rig.client.eval(COUNT_CHASQUI_SUCCESSES, 0))
