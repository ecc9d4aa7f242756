"""Runs a handler, and turns what it returns or raises into the line that ends the run."""

import asyncio
import base64
import contextlib
import inspect
import logging
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from typing import Any, TypeAlias

from . import _forks, _telemetry, _values
from ._codec import OUTPUT, PLAIN, Codec, EncodeError
from ._errors import DisableKey, PermanentError, Snooze, Suspended, Verdict, deciding_error, is_suspension
from ._job import Job, current
from ._link import MAX_LINE, Message
from ._middleware import Layer, enter
from ._trace import format_trace, message_of

Handler: TypeAlias = Callable[[Job], Any]
Ending: TypeAlias = tuple[bytes, BaseException | None]
# Runs a coroutine on the event loop, and waits for it.
OnLoop: TypeAlias = Callable[[Coroutine[Any, Any, Ending]], Ending]

_BYTES = bytes, bytearray


def run(handler: Handler, job: Job, on_loop: OnLoop | None = None, *, reports: bool = True) -> Ending:
    """The caller gives each job its own context. `on_loop` is for a plain wrapper around an async function.

    Without `reports`, Sentry and OpenTelemetry are left to the handler.
    """
    current.set(job)
    layers = _layers(job) if reports else None
    if not layers:
        return _run_task(handler, job, on_loop)
    with _Layered(job) as layered:
        enter(layered, layers, job)
        layered.end(_run_task(handler, job, on_loop))
    return layered.ending


async def run_async(handler: Handler, job: Job) -> Ending:
    current.set(job)
    if not (layers := _layers(job)):
        return await _arun_task(handler, job)
    with _Layered(job) as layered:
        enter(layered, layers, job)
        layered.end(await _arun_task(handler, job))
    return layered.ending


def _layers(job: Job) -> list[Layer[Job]]:
    own = job._middleware.around_run
    return _telemetry.layers() + own if _telemetry.is_loaded() else own


class _Layered(contextlib.ExitStack):
    """Holds a run's middleware, and ends the run with any error that this raises."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self._job = job
        self.ending: Ending = (b"", None)

    def end(self, ending: Ending) -> None:
        self.ending = ending
        if ending[1] is not None:
            raise ending[1]

    def __exit__(self, *details: Any) -> bool:
        error = details[1]
        try:
            super().__exit__(*details)
        except BaseException as other:
            error = other
        if error is not None and error is not self.ending[1]:
            self.ending = _failure(self._job, error)
        self._job._end()
        return True


def _run_task(handler: Handler, job: Job, on_loop: OnLoop | None) -> Ending:
    job._thread = threading.get_ident()
    try:
        try:
            output = _call(job, handler, on_loop)
            if on_loop is not None and inspect.isawaitable(output):
                return on_loop(_arun_task(lambda _: output, job))
            return _done(job, output), None
        except BaseException as error:
            if not job._is_for_clean_up:
                raise
            request = _clean_up_request(error)
        job._follow_ups.clear()
        _call(job, lambda _: job.workflow._clean_up(request), None)
        return _cleaned_up(job), None
    except BaseException as error:  # Even sys.exit() in a task should cost only its own attempt.
        return _suspend(job) if job._suspended else _failure(job, error)
    finally:
        job._end()


async def _arun_task(handler: Handler, job: Job) -> Ending:
    current.set(job)
    try:
        job._move_to_loop()
        # A cancel that came before this point had no asyncio task to interrupt.
        job.raise_if_cancelled()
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
        return _suspend(job) if job._suspended else _failure(job, error)
    finally:
        job._end()


def _call(job: Job, handler: Handler, on_loop: OnLoop | None) -> Any:
    """Call the task's code, and let its steps finish. It has not succeeded if it has caught a suspension."""
    output = None
    try:
        output = _forks.call(handler, job)
    finally:
        goes_on = on_loop is not None and inspect.isawaitable(output)
        if job._workflow is not None and job._cancel_reason is None and not goes_on:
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
        if job._workflow is not None and job._cancel_reason is None:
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


def _failure(job: Job, raised: BaseException) -> Ending:
    error = deciding_error(raised)
    if isinstance(error, Snooze):
        delay = _values.delay("delay", error.delay)
        message: Message = {"op": "snooze", "run": job._run, "delay": delay, "throttle": error.throttle}
        if text := message_of(error):
            message["reason"] = text
        return _values.encode(message), raised
    if isinstance(error, Verdict):
        return failed(job._run, error.error, **error.members), raised
    if isinstance(error, DisableKey):
        return failed(job._run, raised, disable_key=True), raised
    members: Message = {"permanent": job._retries.is_permanent(error)}
    try:
        if not members["permanent"] and (wait := job._retries.delay(job.attempt, error)):
            members["retry_in"] = wait
    except Exception as fault:
        job.log(f"retry_delay has failed, so the backoff applies: {fault!r}", logging.ERROR)
    return failed(job._run, raised, **members), raised


def failed(run: int, error: BaseException, **members: object) -> bytes:
    return _values.encode({"op": "fail", "run": run, "error": _describe(error), **members})


def _describe(raised: BaseException) -> Message:
    error = deciding_error(raised)
    described = {"class": type(error).__name__, "message": message_of(error)}
    # The error is also the reason that a disabled key shows, so it has a trace only for the errors inside it.
    if not isinstance(raised, DisableKey) or raised.__cause__ or raised.__context__:
        described["trace"] = format_trace(raised)
    return described
