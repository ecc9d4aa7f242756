"""The types of the conformance cases."""

import dataclasses
import logging
import os
import signal
import time
from pathlib import Path
from typing import Any

from ackline import App, NewJob, PermanentError, Retry, Snooze, current_job

app = App()


@app.task
def echo(payload: Any, /) -> Any:
    return payload


@app.task
def describe(payload: Any, /) -> dict[str, Any]:
    job = current_job()
    names = "id type queue attempt max_attempts key idempotency_key meta batch traceparent seconds_left"
    batch = dataclasses.asdict(job.finished_batch) if job.finished_batch else None
    return {name: getattr(job, name) for name in names.split()} | {"finished_batch": batch, "pid": os.getpid()}


@app.task(type="bytes")
def count_bytes(payload: bytes, /) -> int:
    return len(payload)


@app.task
def fail(message: str) -> None:
    raise RuntimeError(message)


@app.task
def give_up(message: str) -> None:
    raise PermanentError(message)


@app.task
def retry_in(seconds: float) -> int:
    if current_job().attempt == 1:
        raise Retry(seconds)
    return current_job().attempt


@app.task
def snooze(seconds: float) -> Any:
    job = current_job()
    if job.checkpoint is None:
        job.save_checkpoint({"step": 1})
        raise Snooze(seconds)
    return job.checkpoint


@app.task
def wait(file: Path) -> None:
    job = current_job()
    job.progress({"waiting": True})
    try:
        job.sleep(3600)
    finally:
        file.write_text(str(job.cancel_reason))


@app.task
def log(message: str) -> None:
    current_job().log(f"logged {message}", logging.WARNING)
    print(f"printed {message}")


@app.task
def follow_up(queue: str | None = None, payload: Any = None, id: str | None = None, fail: bool = False) -> None:
    job = current_job()
    job.follow_up(NewJob(queue or job.queue, "echo", payload, id=id))
    if fail:
        raise RuntimeError("failed after adding a follow-up")


@app.task
def block(file: Path, seconds: float) -> bool:
    with file.open("a") as lines:
        print(os.getpid(), file=lines)
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        pass
    return True


@app.task
def crash(payload: Any, /) -> None:
    os.kill(os.getpid(), signal.SIGKILL)


@app.task
def unencodable(payload: Any, /) -> object:
    return object()
