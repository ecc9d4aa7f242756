"""Durable steps, sleeps, calls and signals. The worker keeps the journal, so this only asks."""

import contextlib
import inspect
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar, overload

from pydantic_core import from_json

from . import _values
from ._errors import ChildFailed, PermanentError, Suspended
from ._link import MAX_LINE, Message
from ._new_job import NewJob, WireJob
from ._outcome import read_outcome
from ._requests import Requests
from ._signal import Signal
from ._values import Duration

# Only these types are sure to come back from JSON as they went in.
Scalar = TypeVar("Scalar", str, bool, int, float, None)

_MAX_RESULT = 1 << 20
_inside_step: ContextVar[tuple["Workflow", str] | None] = ContextVar("ackline.step", default=None)


class Workflow:
    """The durable operations of a running job, from `job.workflow`.

    After a suspension, a retry or a crash, the task runs again from its start, and each operation that has finished
    returns what it returned before. Operations are told apart by their names, and then by their order.
    """

    def __init__(self, requests: Requests) -> None:
        self._requests = requests

    @overload
    def step(self, name: str, function: Callable[[], Scalar]) -> Scalar: ...

    @overload
    def step(self, name: str, function: Callable[[], object]) -> Any: ...

    def step(self, name: str, function: Callable[[], object]) -> Any:
        """Run the function unless its result is stored already, and return that result as plain JSON values.

        A step that raises, or that is cut off before its result is stored, runs again.
        """
        reply = self._requests.ask(self._message("step", name))
        if reply["status"] == "ready":
            return reply.get("value")
        if self._requests.suspended:
            raise Suspended
        with self._inside(name):
            result = function()
        if inspect.iscoroutine(result):
            result.close()
            raise PermanentError(f"the step {name!r} returned a coroutine: use `await job.workflow.astep(...)`")
        save = _save_message(name, reply, result)
        self._requests.ask(save)
        return save["value"]

    @overload
    async def astep(self, name: str, function: Callable[[], Awaitable[Scalar]]) -> Scalar: ...

    @overload
    async def astep(self, name: str, function: Callable[[], object]) -> Any: ...

    async def astep(self, name: str, function: Callable[[], object]) -> Any:
        """The same as `step`, for async tasks. What the function returns is awaited, if it can be."""
        message = self._message("step", name)
        with self._requests.stepping():
            reply = await self._requests.aask(message)
            if reply["status"] == "ready":
                return reply.get("value")
            if not self._requests.suspended:
                self._requests.check_open()
                with self._inside(name):
                    result = function()
                    if inspect.isawaitable(result):
                        result = await result
                save = _save_message(name, reply, result)
                if (await self._requests.aask(save))["status"] == "ready":
                    return save["value"]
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
        return _outputs(name, self._requests.ask(self._call_message(name, jobs))["value"])

    async def acall_all(self, name: str, jobs: Iterable[NewJob]) -> list[Any]:
        """The same as `call_all`, for async tasks."""
        return _outputs(name, await self._value(self._call_message(name, jobs)))

    @overload
    def wait_for_signal(self, name: str, timeout: None = None) -> Signal: ...

    @overload
    def wait_for_signal(self, name: str, timeout: Duration) -> Signal | None: ...

    def wait_for_signal(self, name: str, timeout: Duration | None = None) -> Signal | None:
        """Suspend until the job has a signal of this name, and return it. Return None once the timeout has passed."""
        return _signal(self._requests.ask(self._wait_message(name, timeout)).get("value"))

    @overload
    async def await_for_signal(self, name: str, timeout: None = None) -> Signal: ...

    @overload
    async def await_for_signal(self, name: str, timeout: Duration) -> Signal | None: ...

    async def await_for_signal(self, name: str, timeout: Duration | None = None) -> Signal | None:
        """The same as `wait_for_signal`, for async tasks."""
        return _signal(await self._value(self._wait_message(name, timeout)))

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


def _save_message(name: str, reply: Message, result: object) -> Message:
    try:
        data = _values.encode(result)
        if len(data) > _MAX_RESULT:
            raise PermanentError(f"the result of the step {name!r} is {len(data)} bytes, over the limit of 1 MiB")
        return {"op": "save_step", "step": reply["step"], "value": from_json(data)}
    except ValueError as error:
        raise PermanentError(f"the result of the step {name!r} has no JSON form: {error}") from None


def _outputs(name: str, members: list[Message]) -> list[Any]:
    outcomes = [read_outcome(each) for each in members]
    if failed := [each for each in outcomes if each.state != "succeeded" or each.output_truncated]:
        raise ChildFailed(name, outcomes, failed)
    return [each.output for each in outcomes]


def _signal(value: Message | None) -> Signal | None:
    return None if value is None else Signal(value.get("payload"))
