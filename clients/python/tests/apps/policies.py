"""Retry policies, middleware, logging and timeouts."""

import asyncio
import contextlib
import contextvars
import logging.handlers
import os
import queue
import time
from pathlib import Path

import ackline

app = ackline.App.from_env(queue=os.environ.get("POLICIES_QUEUE", "default"))
tenant = contextvars.ContextVar("tenant", default=None)
logger = logging.getLogger(__name__)
ERRORS = {each.__name__: each for each in (ConnectionError, ConnectionRefusedError, KeyError)}


@app.around_enqueue
def stamp(job):
    if job.payload == {"name": "forbidden"}:
        raise PermissionError("not this one")
    if tenant.get():
        job.update(key=tenant.get(), meta={"tenant": tenant.get()})
    yield


@app.around_run
def restore(job):
    token = tenant.set(job.meta.get("tenant"))
    try:
        yield
    except Exception as error:
        job.log(f"middleware saw {type(error).__name__}")
    finally:
        tenant.reset(token)
    if job.meta.get("commit") == "fails":
        raise ackline.PermanentError("the commit failed")


@app.task(retry_on=OSError, give_up_on=ConnectionRefusedError, max_attempts=3, retry_delay=lambda attempt, _: 0)
def picky(name: str) -> None:
    raise ERRORS[name]("no")


@app.task(retry_delay=lambda attempt, error: 3600 * attempt)
def patient() -> None:
    raise KeyError("later")


@app.task
def whose() -> str | None:
    return tenant.get()


@app.task
async def whose_async() -> str | None:
    await asyncio.sleep(0)
    return tenant.get()


@app.task
def whose_child() -> str | None:
    return ackline.current_job().workflow.call("child", whose.prepare())


@app.task
def chatty() -> None:
    logger.debug("too fine")
    logger.info("kneading %d loaves", 3)
    try:
        raise KeyError("salt")
    except KeyError:
        logger.exception("out of stock")


@app.task(max_attempts=1, timeout=0.3, kill_after=25)
def hang(file: str, how: str) -> None:
    try:
        while True:
            if how == "cooperates":
                ackline.current_job().sleep(60)
            elif how == "sleeps":
                time.sleep(60)
    finally:
        time.sleep(0.3)
        Path(file).write_text(str(os.getpid()))


@app.task(max_attempts=1, timeout=0.3)
def careless() -> str:
    with contextlib.suppress(BaseException):
        time.sleep(60)
    return "partial"


class Hiding(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return super().format(record).replace("hunter2", "***")


@app.task
def log_through_a_queue() -> None:
    own, writer, records = logging.Logger("queued"), logging.StreamHandler(), queue.Queue()
    writer.setFormatter(Hiding())
    own.addHandler(logging.handlers.QueueHandler(records))
    listener = logging.handlers.QueueListener(records, writer)
    listener.start()
    own.warning("the password is %s", "hunter2")
    listener.stop()


@app.task
def report() -> None:
    job = ackline.current_job()
    job.progress({"page": 1})
    job.sleep(60)


@app.task
def pid() -> list[int]:
    return [os.getpid(), os.getppid()]
