"""The types of the conformance cases."""

import dataclasses
import logging
import os
import signal
import time
from functools import partial
from pathlib import Path
from typing import Any

from ackline import App, ChildFailed, DisableKey, NewJob, PermanentError, Retry, Snooze, current_job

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


@app.task(max_attempts=2, timeout=3600)
def declared(payload: Any, /) -> dict[str, Any]:
    return describe(payload)


@app.task
def large(bytes: int) -> list[str]:
    return ["x" * bytes]


@app.task
def wrapped(payload: Any, /) -> None:
    try:
        try:
            raise OSError("inner")
        except OSError as inner:
            raise LookupError("middle") from inner
    except LookupError as middle:
        raise RuntimeError("outer") from middle


@app.task
def checkpoint_then_hang(payload: Any, /) -> Any:
    job = current_job()
    if job.checkpoint is None:
        job.save_checkpoint({"step": 1})
        job.sleep(3600)
    return job.checkpoint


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
def disable(message: str) -> None:
    raise DisableKey(message)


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
def follow_up(
    queue: str | None = None,
    payload: Any = None,
    id: str | None = None,
    priority: int = 0,
    tags: list[str] | None = None,
    fail: bool = False,
) -> None:
    job = current_job()
    job.follow_up(NewJob(queue or job.queue, "echo", payload, id=id, priority=priority, tags=tags))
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


def append(file: Path, line: str) -> None:
    with file.open("a") as lines:
        print(line, file=lines)


@app.task
def steps(names: list[str], file: Path, fail: bool = False) -> list[Any]:
    job = current_job()

    def note(name: str) -> dict[str, Any]:
        append(file, name)
        return {"name": name, "attempt": job.attempt}

    results = [job.workflow.step(name, partial(note, name)) for name in names]
    if fail and job.attempt == 1:
        raise Retry(0)
    return results


@app.task
def nap(file: Path, seconds: float) -> int:
    job = current_job()
    job.workflow.step("before", lambda: append(file, "before"))
    try:
        job.workflow.sleep("nap", seconds)
    except Exception:
        job.workflow.step("caught", lambda: append(file, "caught"))
    return job.attempt


@app.task
def call(
    type: str,
    payload: Any = None,
    queue: str | None = None,
    priority: int = 0,
    tags: list[str] | None = None,
    catch: bool = False,
) -> dict[str, Any]:
    job = current_job()
    try:
        child = NewJob(queue or job.queue, type, payload, priority=priority, tags=tags)
        return {"output": job.workflow.call("child", child)}
    except ChildFailed as error:
        if not catch:
            raise
        return {"failed": error.failed[0].state, "error": error.failed[0].error}


@app.task
def call_all(jobs: list[dict[str, Any]]) -> object:
    job = current_job()
    try:
        return job.workflow.call_all(
            "children", (NewJob(job.queue, each["type"], each.get("payload")) for each in jobs)
        )
    except ChildFailed as error:
        return {"states": [outcome.state for outcome in error.outcomes]}


@app.task
def signals(times: int, seconds: float | None = None) -> list[object]:
    received = [current_job().workflow.wait_for_signal("go", seconds) for _ in range(times)]
    return ["timeout" if each is None else {"payload": each.payload} for each in received]


@app.task
def nested(payload: Any, /) -> None:
    workflow = current_job().workflow
    workflow.step("outer", lambda: workflow.sleep("inner", 1))
