"""Starts processes so that none outlives the test, and waits for conditions."""

import os
import socket
import subprocess
import time

BINARY = os.path.abspath(os.environ["ACKLINE_BINARY"])
PATIENCE = 20

started = set()


def now():
    """Redis runs on this host, so its times can be compared with this one."""
    return time.time() * 1000


def until(condition, seconds=PATIENCE):
    """Gives the condition's first true value, or None after the deadline."""
    deadline, pause = time.monotonic() + seconds, 0.005
    while not (value := condition()):
        if time.monotonic() > deadline:
            return None
        time.sleep(pause)
        pause = min(pause * 1.6, 0.15)
    return value


def require(what, condition):
    if not until(condition):
        raise TimeoutError(f"gave up waiting for {what}")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def spawn(command, log, **variables):
    # The caller's own ACKLINE_ variables could point at a real Redis.
    environment = {"PATH": os.environ["PATH"], **variables}
    with log.open("ab") as output:
        process = subprocess.Popen(
            command,
            cwd=log.parent,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    started.add(process)
    return process


def end(process):
    process.kill()
    process.wait()
    started.discard(process)


def end_all():
    while started:
        end(started.pop())
