"""Runs a handler, and turns what it returns or raises into the line that ends the run."""

import asyncio
import base64
import contextlib
import inspect
import traceback
from collections.abc import Callable
from typing import Any, TypeAlias

from . import _values
from ._errors import DisableKey, PermanentError, Retry, Snooze
from ._job import Job, current
from ._link import MAX_LINE, Message

Handler: TypeAlias = Callable[[Job], Any]
Ending: TypeAlias = tuple[bytes, BaseException | None]


def run(handler: Handler, job: Job) -> Ending:
    token = current.set(job)
    try:
        output = handler(job)
        if inspect.iscoroutine(output):
            output.close()
            raise PermanentError("the task returned a coroutine: it and its decorators must be `async def`")
        return _suspend(job) if job._suspended else (_done(job, output), None)
    except BaseException as error:  # Even sys.exit() in a task should cost only its own attempt.
        return _suspend(job) if job._suspended else (failed(job._run, error), error)
    finally:
        job._ended = True
        current.reset(token)


async def run_async(handler: Handler, job: Job) -> Ending:
    token = current.set(job)
    try:
        # A cancel that came before this point had no asyncio task to interrupt.
        job.raise_if_cancelled()
        job._async_task = asyncio.current_task()
        try:
            output = await handler(job)
        finally:
            # When one branch of a gather raises, the others go on, and their steps should still be saved.
            if job._workflow is not None and job.cancel_reason is None:
                with contextlib.suppress(asyncio.CancelledError):
                    await job._workflow._requests.close()
        return _suspend(job) if job._suspended else (_done(job, output), None)
    except BaseException as error:
        return _suspend(job) if job._suspended else (failed(job._run, error), error)
    finally:
        job._ended = True
        job._async_task = None
        current.reset(token)


def _suspend(job: Job) -> Ending:
    return _values.encode({"op": "suspend", "run": job._run}), None


def _done(job: Job, output: object) -> bytes:
    message: Message = {"op": "done", "run": job._run}
    if isinstance(output, bytes | bytearray):
        message["output_base64"] = base64.b64encode(output).decode()
    else:
        message["output"] = output
    if job._follow_ups:
        message["follow_ups"] = job._follow_ups
    try:
        line = _values.encode(message)
    except ValueError as error:
        raise PermanentError(f"the output has no JSON form: {error}") from None
    if len(line) >= MAX_LINE:
        raise PermanentError(f"the output and follow-ups are {len(line)} bytes, which is over the limit of 64 MiB")
    return line


def failed(run: int, raised: BaseException) -> bytes:
    error = raised
    # A TaskGroup wraps what its tasks raise, which should not turn a permanent error into one that is retried.
    while isinstance(error, BaseExceptionGroup) and error.split((PermanentError, DisableKey))[1] is None:
        error = error.exceptions[0]
    try:
        text = _values.printable(str(error))
    except Exception:
        text = "the exception's __str__ failed"
    message: Message
    if isinstance(error, Snooze):
        message = {"op": "snooze", "run": run, "delay": _values.delay("delay", error.delay), "throttle": error.throttle}
        if text:
            message["reason"] = text
    elif isinstance(error, DisableKey):
        reason = {"class": type(error).__name__, "message": text}
        message = {"op": "fail", "run": run, "disable_key": True, "error": reason}
    else:
        trace = _values.printable("".join(traceback.format_exception(raised)))
        message = {
            "op": "fail",
            "run": run,
            "permanent": isinstance(error, PermanentError),
            "error": {"class": type(error).__name__, "message": text, "trace": trace},
        }
        if isinstance(error, Retry):
            message["retry_in"] = _values.delay("delay", error.delay)
    return _values.encode(message)
