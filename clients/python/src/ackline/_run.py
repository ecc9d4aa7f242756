"""Runs a handler, and turns what it returns or raises into the line that ends the run."""

import asyncio
import base64
import inspect
import traceback
from collections.abc import Callable
from typing import Any, TypeAlias

from . import _values
from ._errors import PermanentError, Retry, Snooze
from ._job import Job, Message, current

MAX_LINE = 64 << 20

Handler: TypeAlias = Callable[[Job], Any]
Ending: TypeAlias = tuple[bytes, BaseException | None]


def run(handler: Handler, job: Job) -> Ending:
    token = current.set(job)
    try:
        output = handler(job)
        if inspect.iscoroutine(output):
            output.close()
            raise PermanentError("the task returned a coroutine: it and its decorators must be `async def`")
        return _done(job, output), None
    except BaseException as error:  # Even sys.exit() in a task should cost only its own attempt.
        return failed(job._run, error), error
    finally:
        job._ended = True
        current.reset(token)


async def run_async(handler: Handler, job: Job) -> Ending:
    token = current.set(job)
    try:
        # A cancel that came before this point had no asyncio task to interrupt.
        job.raise_if_cancelled()
        if task := asyncio.current_task():
            job._interrupt = task.cancel
        return _done(job, await handler(job)), None
    except BaseException as error:
        return failed(job._run, error), error
    finally:
        job._ended = True
        job._interrupt = None
        current.reset(token)


def _done(job: Job, output: object) -> bytes:
    message: Message = {"op": "done", "run": job._run}
    if isinstance(output, bytes | bytearray):
        message["output_base64"] = base64.b64encode(output).decode()
    else:
        message["output"] = output
    if job._follow_ups:
        message["follow_ups"] = [
            {"queue": each.queue, "fields": {**each._fields, "payload": each._data.decode()}}
            for each in job._follow_ups
        ]
    try:
        line = _values.encode(message)
    except ValueError as error:
        raise PermanentError(f"the output has no JSON form: {error}") from None
    if len(line) >= MAX_LINE:
        raise PermanentError(f"the output and follow-ups are {len(line)} bytes, which is over the limit of 64 MiB")
    return line


def failed(run: int, error: BaseException) -> bytes:
    try:
        text = _values.printable(str(error))
    except Exception:
        text = "the exception's __str__ failed"
    message: Message
    if isinstance(error, Snooze):
        message = {"op": "snooze", "run": run, "delay": _values.delay("delay", error.delay), "throttle": error.throttle}
        if text:
            message["reason"] = text
    else:
        trace = _values.printable("".join(traceback.format_exception(error)))
        message = {
            "op": "fail",
            "run": run,
            "permanent": isinstance(error, PermanentError),
            "error": {"class": type(error).__name__, "message": text, "trace": trace},
        }
        if isinstance(error, Retry):
            message["retry_in"] = _values.delay("delay", error.delay)
    return _values.encode(message)
