"""Runs a handler, and turns what it returns or raises into the line that ends the run."""

import asyncio
import base64
import contextlib
import inspect
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from typing import Any, TypeAlias

from . import _forks, _values
from ._codec import OUTPUT, PLAIN, Codec, EncodeError
from ._context import job_scope
from ._errors import DisableKey, PermanentError, Retry, Snooze, Suspended, deciding_error, is_suspension
from ._job import Job, current
from ._link import MAX_LINE, Message
from ._trace import format_trace, message_of

Handler: TypeAlias = Callable[[Job], Any]
Ending: TypeAlias = tuple[bytes, BaseException | None]
# Runs a coroutine on the event loop, and waits for it.
OnLoop: TypeAlias = Callable[[Coroutine[Any, Any, Ending]], Ending]

_BYTES = bytes, bytearray


def run(handler: Handler, job: Job, on_loop: OnLoop | None = None) -> Ending:
    """The caller gives each job its own context. `on_loop` is for a plain wrapper around an async function."""
    current.set(job)
    job._thread = threading.get_ident()
    try:
        with job_scope():
            try:
                output = _call(job, handler, on_loop)
                if on_loop is not None and inspect.isawaitable(output):
                    return on_loop(run_async(lambda _: output, job))
                return _done(job, output), None
            except BaseException as error:
                if not job._is_for_clean_up:
                    raise
                request = _clean_up_request(error)
            job._follow_ups.clear()
            _call(job, lambda _: job.workflow._clean_up(request), None)
            return _cleaned_up(job), None
    except BaseException as error:  # Even sys.exit() in a task should cost only its own attempt.
        return _suspend(job) if job._suspended else (failed(job._run, error), error)
    finally:
        job._end()


async def run_async(handler: Handler, job: Job) -> Ending:
    current.set(job)
    try:
        job._move_to_loop()
        # A cancel that came before this point had no asyncio task to interrupt.
        job.raise_if_cancelled()
        with job_scope():
            try:
                return _done(job, await _acall(job, handler)), None
            except BaseException as error:
                if not job._is_for_clean_up:
                    raise
                request = _clean_up_request(error)
            job._follow_ups.clear()
            await _acall(job, lambda _: job.workflow._aclean_up(request))
            return _cleaned_up(job), None
    except BaseException as error:
        return _suspend(job) if job._suspended else (failed(job._run, error), error)
    finally:
        job._end()


def _call(job: Job, handler: Handler, on_loop: OnLoop | None) -> Any:
    """Call the task's code, and let its steps finish. It has not succeeded if it has caught a suspension."""
    output = None
    try:
        output = _forks.call(handler, job)
    finally:
        goes_on = on_loop is not None and inspect.isawaitable(output)
        if job._workflow is not None and job.cancel_reason is None and not goes_on:
            job._workflow._requests.wind_down()
    if job._suspended:
        raise Suspended
    return output


async def _acall(job: Job, handler: Callable[[Job], Awaitable[object]]) -> object:
    generation = _forks.generation
    try:
        output = await handler(job)
    except BaseException as error:
        _forks.exit_if_forked(generation, error)
        raise
    finally:
        _forks.exit_if_forked(generation, None)
        # When one branch of a gather raises, the others go on, and their steps should still be saved.
        if job._workflow is not None and job.cancel_reason is None:
            with contextlib.suppress(asyncio.CancelledError):
                await job._workflow._requests.awind_down()
    if job._suspended:
        raise Suspended
    return output


def _clean_up_request(raised: BaseException) -> Message:
    return {"op": "clean_up"} if is_suspension(raised) else {"op": "clean_up", "error": _describe(raised)}


def _cleaned_up(job: Job) -> bytes:
    job._output_codec = PLAIN
    return _done(job, None)


def _suspend(job: Job) -> Ending:
    return _values.encode({"op": "suspend", "run": job._run}), job.workflow._requests.put_off_by


def encode_output(output: object, codec: Codec) -> bytes:
    """Return the member of `done` that holds the output, or raise EncodeError."""
    if isinstance(output, _BYTES):
        codec.check(bytes(output), bytes(output), "output")
        return b'"output_base64":"%b"' % base64.b64encode(output)
    try:
        return b'"output":%b' % codec.encode(output, "output", OUTPUT)
    except EncodeError:
        # With these, it is not just the output that is missing: the work has not been done.
        if inspect.iscoroutine(output):
            output.close()
            raise PermanentError("the task returned a coroutine: make it `async def`, and await that") from None
        if isinstance(output, Iterator | AsyncIterator):
            raise PermanentError("the task returned an iterator, which nothing would run: return a list") from None
        raise


def _done(job: Job, output: object) -> bytes:
    start = b'{"op":"done","run":%d,' % job._run
    if job._follow_ups:
        start += b'"follow_ups":%b,' % _values.encode(job._follow_ups)
    try:
        member = encode_output(output, job._output_codec)
        if len(start) + len(member) >= MAX_LINE - 1:
            raise EncodeError("output", f"is {len(member)} bytes, which is over the limit of 64 MiB")
    except EncodeError as error:
        member = b'"output_error":%b' % _values.encode(_values.printable(str(error)))
        if len(start) + len(member) >= MAX_LINE - 1:
            raise PermanentError(f"the follow-ups are {len(start)} bytes, which is over the limit of 64 MiB") from None
    return b"%b%b}" % (start, member)


def failed(run: int, raised: BaseException) -> bytes:
    error = deciding_error(raised)
    message: Message
    if isinstance(error, Snooze):
        message = {"op": "snooze", "run": run, "delay": _values.delay("delay", error.delay), "throttle": error.throttle}
        if text := message_of(error):
            message["reason"] = text
        return _values.encode(message)
    message = {"op": "fail", "run": run, "error": _describe(raised)}
    if isinstance(error, DisableKey):
        message["disable_key"] = True
    else:
        message["permanent"] = isinstance(error, PermanentError)
    if isinstance(error, Retry):
        message["retry_in"] = _values.delay("delay", error.delay)
    return _values.encode(message)


def _describe(raised: BaseException) -> Message:
    error = deciding_error(raised)
    described = {"class": type(error).__name__, "message": message_of(error)}
    # The error is also the reason that a disabled key shows, so it has a trace only for the errors inside it.
    if not isinstance(raised, DisableKey) or raised.__cause__ or raised.__context__:
        described["trace"] = format_trace(raised)
    return described
