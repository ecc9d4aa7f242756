"""Durable steps, sleeps, calls and signals. The worker keeps the journal, so this only asks."""

import contextlib
import inspect
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar, cast, overload

from pydantic_core import from_json

from . import _forks, _values
from ._codec import PLAIN, Codec, DecodeError, EncodeError, codec_for, result_codec
from ._errors import ChildFailed, PermanentError, Suspended
from ._link import MAX_LINE, Message
from ._new_job import NewJob, WireJob
from ._outcome import Unreadable, read_outcome
from ._requests import Requests
from ._signal import Signal
from ._values import Duration

T = TypeVar("T")

_MAX_RESULT = 1 << 20
_inside_step: ContextVar[tuple["Workflow", str] | None] = ContextVar("ackline.step", default=None)


class Workflow:
    """The durable operations of a running job, from `job.workflow`.

    After a suspension, a retry or a crash, the task runs again from its start, and each operation that has finished
    returns what it returned before. Operations are told apart by their names, and then by their order.
    """

    def __init__(self, requests: Requests) -> None:
        self._requests = requests

    def step(self, name: str, function: Callable[[], T], *, as_type: object = None) -> T:
        """Run the function unless its result is stored already, and return that result.

        The result's type is `as_type`, or else the function's return annotation. Without either, it has to be plain
        JSON values. A step that raises, or that is cut off before its result is stored, runs again.
        """
        step = _Step(name, function, as_type)
        reply = self._requests.ask(self._message("step", name))
        if reply["status"] == "ready":
            return cast(T, step.read(reply))
        if self._requests.suspended:
            raise Suspended
        with self._inside(name):
            result = _forks.call(function)
        if inspect.iscoroutine(result):
            result.close()
            raise PermanentError(f"the step {name!r} returned a coroutine: use `await job.workflow.astep(...)`")
        save = step.save_message(reply, result)
        self._requests.ask(save)
        return cast(T, step.read(save))

    @overload
    async def astep(self, name: str, function: Callable[[], Awaitable[T]], *, as_type: object = None) -> T: ...

    @overload
    async def astep(self, name: str, function: Callable[[], T], *, as_type: object = None) -> T: ...

    async def astep(self, name: str, function: Callable[[], object], *, as_type: object = None) -> Any:
        """The same as `step`, for async tasks. What the function returns is awaited, if it can be."""
        message, step = self._message("step", name), _Step(name, function, as_type)
        with self._requests.stepping():
            reply = await self._requests.aask(message)
            if reply["status"] == "ready":
                return step.read(reply)
            if not self._requests.suspended:
                self._requests.check_open()
                with self._inside(name):
                    result = function()
                    if inspect.isawaitable(result):
                        result = await result
                save = step.save_message(reply, result)
                if (await self._requests.aask(save))["status"] == "ready":
                    return step.read(save)
        raise await self._requests.suspension()

    def sleep(self, name: str, duration: Duration) -> None:
        """Suspend the job for this long. It takes no slot meanwhile, and spends no attempt."""
        self._requests.ask(self._sleep_message(name, duration))

    async def asleep(self, name: str, duration: Duration) -> None:
        """The same as `sleep`, for async tasks."""
        await self._value(self._sleep_message(name, duration))

    def call(self, name: str, job: NewJob) -> Any:
        """Add a job, suspend until it has ended, and return its output. Raise `ChildFailed` if it has none to give."""
        return self.call_all(name, [job])[0]

    async def acall(self, name: str, job: NewJob) -> Any:
        """The same as `call`, for async tasks."""
        return (await self.acall_all(name, [job]))[0]

    def call_all(self, name: str, jobs: Iterable[NewJob]) -> list[Any]:
        """The same as `call`, for jobs that run side by side. It waits for all, and keeps their outputs in order."""
        jobs = list(jobs)
        return _outputs(name, jobs, self._requests.ask(self._call_message(name, jobs))["value"])

    async def acall_all(self, name: str, jobs: Iterable[NewJob]) -> list[Any]:
        """The same as `call_all`, for async tasks."""
        jobs = list(jobs)
        return _outputs(name, jobs, await self._value(self._call_message(name, jobs)))

    @overload
    def wait_for_signal(self, name: str, timeout: None = None, *, as_type: object = None) -> Signal: ...

    @overload
    def wait_for_signal(self, name: str, timeout: Duration, *, as_type: object = None) -> Signal | None: ...

    def wait_for_signal(self, name: str, timeout: Duration | None = None, *, as_type: object = None) -> Signal | None:
        """Suspend until the job has a signal of this name, and return it. Return None once the timeout has passed."""
        return _signal(name, codec_for(as_type), self._requests.ask(self._wait_message(name, timeout)).get("value"))

    @overload
    async def await_for_signal(self, name: str, timeout: None = None, *, as_type: object = None) -> Signal: ...

    @overload
    async def await_for_signal(self, name: str, timeout: Duration, *, as_type: object = None) -> Signal | None: ...

    async def await_for_signal(
        self, name: str, timeout: Duration | None = None, *, as_type: object = None
    ) -> Signal | None:
        """The same as `wait_for_signal`, for async tasks."""
        return _signal(name, codec_for(as_type), await self._value(self._wait_message(name, timeout)))

    async def _value(self, message: Message) -> Any:
        reply = await self._requests.aask(message)
        if reply["status"] == "suspended":
            raise await self._requests.suspension()
        return reply.get("value")

    def _message(self, op: str, name: str) -> Message:
        self._refuse_inside_step(f"{op}({name!r})")
        self._requests.check_open()
        return {"op": op, "name": _values.label("name", name)}

    def _sleep_message(self, name: str, duration: Duration) -> Message:
        return self._message("sleep", name) | {"delay": _values.delay("duration", duration)}

    def _call_message(self, name: str, jobs: Iterable[NewJob]) -> Message:
        message = self._message("call", name) | {"jobs": [WireJob(job) for job in jobs]}
        # The margin is for the numbers of the run and the request.
        if (size := len(_values.encode(message))) >= MAX_LINE - 100:
            raise PermanentError(f"the jobs of the call {name!r} are {size} bytes, which is over the limit of 64 MiB")
        return message

    def _wait_message(self, name: str, timeout: Duration | None) -> Message:
        message = self._message("wait_for_signal", name)
        return message if timeout is None else message | {"timeout": _values.delay("timeout", timeout)}

    @contextlib.contextmanager
    def _inside(self, name: str) -> Iterator[None]:
        token = _inside_step.set((self, name))
        try:
            yield
        finally:
            _inside_step.reset(token)

    def _refuse_inside_step(self, operation: str) -> None:
        inside = _inside_step.get()
        if inside is not None and inside[0] is self:
            raise PermanentError(
                f"{operation} cannot be used inside the step {inside[1]!r}, since a stored step does not run again: "
                "move it out of the step's function"
            )


class _Step:
    """Writes and reads a step's result. The first run also returns it as read, just as a replay will."""

    def __init__(self, name: str, function: Callable[[], object], as_type: object) -> None:
        self._subject = f"the result of the step {name!r}"
        self._codec = result_codec(function) if as_type is None else codec_for(as_type)

    def save_message(self, reply: Message, result: object) -> Message:
        try:
            data = self._codec.encode(result, "result")
        except EncodeError as error:
            raise PermanentError(f"{self._subject} cannot be stored: {error}") from error.__cause__
        if len(data) > _MAX_RESULT:
            raise PermanentError(f"{self._subject} is {len(data)} bytes, over the limit of 1 MiB")
        return {"op": "save_step", "step": reply["step"], "value": from_json(data)}

    def read(self, message: Message) -> Any:
        try:
            return self._codec.decode(message.get("value"), "result")
        except DecodeError as error:
            raise PermanentError(f"{self._subject}, as it is stored, does not fit its type: {error}") from None


def _outputs(name: str, jobs: list[NewJob], members: list[Message]) -> list[Any]:
    codecs = {job.type: job._output_codec for job in jobs if job._output_codec is not None}
    outcomes = [read_outcome(each, lambda type: codecs.get(type, PLAIN)) for each in members]
    if failed := [each for each in outcomes if each.state != "succeeded" or isinstance(each._output, Unreadable)]:
        raise ChildFailed(name, outcomes, failed)
    return [each.output for each in outcomes]


def _signal(name: str, codec: Codec, value: Message | None) -> Signal | None:
    try:
        return None if value is None else Signal(codec.decode(value.get("payload"), "payload"))
    except DecodeError as error:
        raise PermanentError(f"the signal {name!r} does not fit its type: {error}") from None
