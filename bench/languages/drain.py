"""Times one contender while it drains a backlog."""

import subprocess
import time
from contextlib import ExitStack
from dataclasses import dataclass

from contenders import Contender
from rig import Rig, cpu_seconds, family, running

# The clock starts once this share has ended, by when every process has found the backlog.
WARM_UP = 0.2
STALL_SECONDS = 60
# The processes have started once they use less than this share of a core together, for so many seconds.
IDLE_SHARE, IDLE_SECONDS = 0.2, 0.5
# Each `queue:work` polls, so many of them are allowed more.
POLLING_SHARE = 0.012

Backlog = dict[bytes, bytes]


class Failed(Exception):
    """A run whose figures would mean nothing."""


@dataclass(frozen=True)
class Run:
    rate: float
    memory: int
    processes: int
    start_cpu: float


def prepare(rig: Rig, contender: Contender) -> Backlog:
    """Enqueues the jobs, and returns a copy of their keys, since restoring that is far quicker."""
    rig.client.flushall()
    contender.fill()
    if (found := contender.unfinished()) != contender.jobs:
        raise Failed(f"{contender.name}: enqueued {contender.jobs} jobs, but Redis has {found}")
    return {key: rig.client.dump(key) for key in rig.client.keys()}  # noqa: SIM118 (not a dict)


def drain(rig: Rig, contender: Contender, backlog: Backlog) -> Run:
    rig.client.flushall()
    rig.log.write_text("")

    with ExitStack() as stack:
        workers = [
            stack.enter_context(running(command, contender.variables(), rig.log))
            for command in contender.commands()
        ]
        _wait_until_idle(contender, workers)
        start_cpu = sum(map(cpu_seconds, workers))
        # dramatiq loses a job whose id arrives before its body, so the keys arrive together.
        with rig.client.pipeline() as transaction:
            for key, value in backlog.items():
                transaction.restore(key, 0, value, replace=True)
            transaction.execute()
        began, left = _wait_for(contender, workers, int(contender.jobs * (1 - WARM_UP)))
        if left == 0:
            raise Failed(f"{contender.name}: the backlog is too small to time; raise --scale")
        ended, _ = _wait_for(contender, workers, 0)
        # Reading PSS walks the page tables, so it waits until the clock has stopped.
        memory = [member.memory_full_info().pss for worker in workers for member in family(worker)]

    if (ran := contender.ran()) != contender.jobs:
        raise Failed(f"{contender.name}: {ran} of {contender.jobs} jobs ran")
    return Run(left / (ended - began), sum(memory), len(memory), start_cpu)


def _wait_until_idle(contender: Contender, workers: list[subprocess.Popen[bytes]]) -> None:
    """The first process could otherwise end the warm-up while the others still load their code."""
    share = max(IDLE_SHARE, POLLING_SHARE * len(workers))
    used, deadline = 0.0, time.monotonic() + STALL_SECONDS
    while time.monotonic() < deadline:
        time.sleep(IDLE_SECONDS)
        before, used = used, sum(map(cpu_seconds, workers))
        if 0 <= used - before < share * IDLE_SECONDS:
            return
    raise Failed(f"{contender.name}: its processes stay busy without jobs")


def _wait_for(contender: Contender, workers: list[subprocess.Popen[bytes]], most: int) -> tuple[float, int]:
    """Returns when it first saw at most `most` unfinished jobs, and how many those were."""
    least, moved = contender.jobs, time.monotonic()
    while True:
        left, now = contender.unfinished(), time.monotonic()
        if left <= most:
            return now, left
        if left < least:
            least, moved = left, now
        if any(worker.poll() is not None for worker in workers):
            raise Failed(f"{contender.name}: a worker exited with {left} jobs left")
        if now - moved > STALL_SECONDS:
            raise Failed(f"{contender.name}: stalled with {left} jobs left")
        time.sleep(0.01)
