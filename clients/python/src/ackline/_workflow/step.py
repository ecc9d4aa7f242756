"""Runs a step's function as often as the worker says, and reports each result or failure."""

import asyncio
import inspect
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from pydantic_core import from_json

from .. import _forks, _values
from .._codec import DecodeError, EncodeError, codec_for, result_codec
from .._errors import DisableKey, PermanentError, Retry, Snooze, deciding_error
from .._link import Message
from .._trace import message_of
from . import failures
from .requests import Requests

_MAX_RESULT = 1 << 20
_running: ContextVar["Step | None"] = ContextVar("ackline.step", default=None)


def refuse_inside_step(requests: Requests, operation: str, name: str | None = None) -> None:
    step = _running.get()
    if step is not None and step._requests is requests:
        subject = operation if name is None else f"{operation}({name!r})"
        raise PermanentError(
            f"{subject} cannot be used inside the step {step._name!r}, since a stored step does not run again: "
            "move it out of the step's function"
        )


class Step:
    """One use of a step. The first run also returns the result as read from its JSON, just as a replay will."""

    def __init__(self, requests: Requests, name: str, function: Callable[[], object], as_type: object) -> None:
        self._requests = requests
        self._name = name
        self._function = function
        self._codec = result_codec(function) if as_type is None else codec_for(as_type)
        self._error: Exception | None = None

    def run(self, message: Message) -> Any:
        under_way = self._requests.start_step(None)
        try:
            reply = self._requests.ask(message)
            while reply["status"] == "run":
                message = self._attempt(reply)
                reply = self._requests.ask(message)
        finally:
            self._requests.end_step(under_way)
        if reply["status"] == "suspended":
            raise self._requests.suspension()
        return self._result(message, reply)

    async def arun(self, message: Message) -> Any:
        under_way = self._requests.start_step(asyncio.get_running_loop())
        try:
            reply = await self._requests.aask(message)
            while reply["status"] == "run":
                message = await self._aattempt(reply)
                reply = await self._requests.aask(message)
        finally:
            self._requests.end_step(under_way)
        if reply["status"] == "suspended":
            raise await self._requests.asuspension()
        return self._result(message, reply)

    def _attempt(self, reply: Message) -> Message:
        token = _running.set(self)
        try:
            result = _forks.call(self._function)
            if inspect.iscoroutine(result):
                result.close()
                advice = "use `await job.workflow.astep(...)`"
                raise PermanentError(f"the step {self._name!r} returned a coroutine: {advice}")
            return self._save_message(reply, result)
        except Exception as error:
            return self._fail_message(reply, error)
        except BaseException:
            self._requests.drop(reply["request"])
            raise
        finally:
            _running.reset(token)

    async def _aattempt(self, reply: Message) -> Message:
        token = _running.set(self)
        try:
            result = self._function()
            if inspect.isawaitable(result):
                result = await self._requests.inside(result)
            return self._save_message(reply, result)
        except Exception as error:
            return self._fail_message(reply, error)
        except BaseException:
            self._requests.drop(reply["request"])
            raise
        finally:
            _running.reset(token)

    def _save_message(self, reply: Message, result: object) -> Message:
        try:
            data = self._codec.encode(result, "result")
        except EncodeError as error:
            raise PermanentError(f"{self._subject} cannot be stored: {error}") from error.__cause__
        if len(data) > _MAX_RESULT:
            raise PermanentError(f"{self._subject} is {len(data)} bytes, over the limit of 1 MiB")
        return {"op": "save_step", "step": reply["step"], "value": from_json(data)}

    def _fail_message(self, reply: Message, error: Exception) -> Message:
        self._error = error
        message = {"op": "fail_step", "step": reply["step"]}
        deciding = deciding_error(error)
        if isinstance(deciding, Snooze | DisableKey):
            self._requests.put_off_by = self._requests.put_off_by or error
            message["value"] = {"class": type(deciding).__name__, "message": message_of(deciding)}
            if isinstance(deciding, DisableKey):
                return message | {"disable_key": True}
            return message | {"delay": _values.delay("delay", deciding.delay), "throttle": deciding.throttle}
        message["value"] = failures.describe(error)
        if isinstance(deciding, PermanentError):
            message["permanent"] = True
        elif isinstance(deciding, Retry):
            message["retry_in"] = _values.delay("delay", deciding.delay)
        return message

    def _result(self, last_request: Message, reply: Message) -> Any:
        if reply["status"] == "failed":
            raise failures.restore(reply["value"], self._function) if self._error is None else self._error
        holder = last_request if last_request["op"] == "save_step" else reply
        try:
            return self._codec.decode(holder.get("value"), "result")
        except DecodeError as error:
            raise PermanentError(f"{self._subject}, as it is stored, does not fit its type: {error}") from None

    @property
    def _subject(self) -> str:
        return f"the result of the step {self._name!r}"
