"""The operations of a workflow."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sized
from typing import Any, NoReturn, TypeVar, cast, overload

from .._codec import codec_for
from .._errors import PermanentError
from .._link import Message
from .._middleware import Middleware
from .._new_job import NewJob
from .._signal import Signal
from .._values import Duration
from . import answers, messages
from .answers import Winner
from .requests import Requests
from .step import Step, refuse_inside_step

T = TypeVar("T")


class Workflow:
    """The durable operations of a running job, from `job.workflow`.

    After a suspension, a retry or a crash, the task runs again from its start, and each operation that has finished
    gives what it gave before. Operations are told apart by their names, and then by their order.
    """

    def __init__(self, requests: Requests, type: str | None, follow_ups: Sized, middleware: Middleware) -> None:
        self._requests = requests
        self._type = type
        self._follow_ups = follow_ups
        self._middleware = middleware
        self._clean_ups: list[Callable[[], object]] = []

    def step(
        self,
        name: str,
        function: Callable[[], T],
        *,
        as_type: object = None,
        max_attempts: int | None = None,
        backoff: Duration | None = None,
        max_backoff: Duration | None = None,
    ) -> T:
        """Run the function unless its result is stored already, and return that result.

        The result's type is `as_type`, or else the function's return annotation. Without either, it has to be plain
        JSON values. With `max_attempts`, the step is retried by itself before it raises. If the task goes on from an
        exception, each replay raises it again. A step that is cut off before its result is stored runs again.
        """
        message = self._checked(messages.step(name, max_attempts, backoff, max_backoff))
        return cast(T, Step(self._requests, name, function, as_type).run(message))

    @overload
    async def astep(
        self,
        name: str,
        function: Callable[[], Awaitable[T]],
        *,
        as_type: object = None,
        max_attempts: int | None = None,
        backoff: Duration | None = None,
        max_backoff: Duration | None = None,
    ) -> T: ...

    @overload
    async def astep(
        self,
        name: str,
        function: Callable[[], T],
        *,
        as_type: object = None,
        max_attempts: int | None = None,
        backoff: Duration | None = None,
        max_backoff: Duration | None = None,
    ) -> T: ...

    async def astep(
        self,
        name: str,
        function: Callable[[], object],
        *,
        as_type: object = None,
        max_attempts: int | None = None,
        backoff: Duration | None = None,
        max_backoff: Duration | None = None,
    ) -> Any:
        """The same as `step`, for async tasks. What the function returns is awaited, if it can be."""
        message = self._checked(messages.step(name, max_attempts, backoff, max_backoff))
        return await Step(self._requests, name, function, as_type).arun(message)

    def sleep(self, name: str, duration: Duration) -> None:
        """Suspend the job for this long. It takes no slot meanwhile, and spends no attempt."""
        self._value(messages.sleep(name, duration))

    async def asleep(self, name: str, duration: Duration) -> None:
        """The same as `sleep`, for async tasks."""
        await self._avalue(messages.sleep(name, duration))

    def call(self, name: str, job: NewJob) -> Any:
        """Add a job, suspend until it has ended, and return its output. Raise `ChildFailed` if it has none to give."""
        return self.call_all(name, [job])[0]

    async def acall(self, name: str, job: NewJob) -> Any:
        """The same as `call`, for async tasks."""
        return (await self.acall_all(name, [job]))[0]

    def call_all(self, name: str, jobs: Iterable[NewJob]) -> list[Any]:
        """The same as `call`, for jobs that run side by side. It waits for all, and keeps their outputs in order."""
        jobs = [self._child(job) for job in jobs]
        return answers.outputs(name, jobs, self._value(messages.call(name, jobs)))

    async def acall_all(self, name: str, jobs: Iterable[NewJob]) -> list[Any]:
        """The same as `call_all`, for async tasks."""
        jobs = [self._child(job) for job in jobs]
        return answers.outputs(name, jobs, await self._avalue(messages.call(name, jobs)))

    @overload
    def wait_for_signal(self, name: str, timeout: None = None, *, as_type: object = None) -> Signal: ...

    @overload
    def wait_for_signal(self, name: str, timeout: Duration, *, as_type: object = None) -> Signal | None: ...

    def wait_for_signal(self, name: str, timeout: Duration | None = None, *, as_type: object = None) -> Signal | None:
        """Suspend until the job has a signal of this name, and return it. Return None once the timeout has passed."""
        return answers.signal(name, codec_for(as_type), self._value(messages.wait_for_signal(name, timeout)))

    @overload
    async def await_for_signal(self, name: str, timeout: None = None, *, as_type: object = None) -> Signal: ...

    @overload
    async def await_for_signal(self, name: str, timeout: Duration, *, as_type: object = None) -> Signal | None: ...

    async def await_for_signal(
        self, name: str, timeout: Duration | None = None, *, as_type: object = None
    ) -> Signal | None:
        """The same as `wait_for_signal`, for async tasks."""
        return answers.signal(name, codec_for(as_type), await self._avalue(messages.wait_for_signal(name, timeout)))

    def first(
        self,
        name: str,
        *,
        signals: Iterable[str] = (),
        sleeps: Mapping[str, Duration] | None = None,
        jobs: Mapping[str, NewJob] | None = None,
    ) -> Winner:
        """Suspend until one of the signals has come, one of the sleeps is over, or one of the jobs has ended.

        The jobs that lose are cancelled, and the signals that lose are left for later waits. Raise `ChildFailed` if a
        job wins and has no output to give.
        """
        return answers.winner(jobs, self._value(messages.first(name, signals, sleeps, self._children(jobs))))

    async def afirst(
        self,
        name: str,
        *,
        signals: Iterable[str] = (),
        sleeps: Mapping[str, Duration] | None = None,
        jobs: Mapping[str, NewJob] | None = None,
    ) -> Winner:
        """The same as `first`, for async tasks."""
        return answers.winner(jobs, await self._avalue(messages.first(name, signals, sleeps, self._children(jobs))))

    def patched(self, name: str) -> bool:
        """Return False if the workflow had passed this point before the code had this call, and otherwise True."""
        return bool(self._value(messages.named("patched", name)))

    async def apatched(self, name: str) -> bool:
        """The same as `patched`, for async tasks."""
        return bool(await self._avalue(messages.named("patched", name)))

    def continue_as_new(self, job: NewJob) -> NoReturn:
        """Start this task afresh under the same id, with the arguments and the `meta` of a job that it has prepared."""
        self._value(self._continue_message(job))
        raise RuntimeError("the worker has answered continue_as_new without ending the run")

    async def acontinue_as_new(self, job: NewJob) -> NoReturn:
        """The same as `continue_as_new`, for async tasks."""
        await self._avalue(self._continue_message(job))
        raise RuntimeError("the worker has answered continue_as_new without ending the run")

    def on_cancel(self, function: Callable[[], object]) -> None:
        """Run a plain or async function if the workflow is cancelled. It may use the workflow's operations.

        The functions run after the task has been replayed and has unwound, and the last one runs first.
        """
        if not callable(function):
            raise TypeError(f"on_cancel needs a function, not {type(function).__name__}")
        message = self._checked({"op": "on_cancel"})
        if not self._clean_ups:
            self._requests.tell(message)
        self._clean_ups.append(function)

    def _clean_up(self, request: Message) -> None:
        self._requests.reopen_for_clean_up()
        self._value(request)
        while self._clean_ups:
            if inspect.iscoroutine(result := self._clean_ups.pop()()):
                asyncio.run(result)

    async def _aclean_up(self, request: Message) -> None:
        self._requests.reopen_for_clean_up()
        await self._avalue(request)
        while self._clean_ups:
            if inspect.isawaitable(result := self._clean_ups.pop()()):
                await result

    def _child(self, job: NewJob) -> NewJob:
        # A replay has to ask for the same child, and a span is new in each run. The worker passes the trace on.
        return self._middleware.applied(job, traces=False) if isinstance(job, NewJob) else job

    def _children(self, jobs: Mapping[str, NewJob] | None) -> dict[str, NewJob]:
        return {name: self._child(job) for name, job in (jobs or {}).items()}

    def _refuse_inside_step(self, operation: str) -> None:
        refuse_inside_step(self._requests, operation)

    def _value(self, message: Message) -> Any:
        reply = self._requests.ask(self._checked(message))
        if reply["status"] == "suspended":
            raise self._requests.suspension()
        return reply.get("value")

    async def _avalue(self, message: Message) -> Any:
        reply = await self._requests.aask(self._checked(message))
        if reply["status"] == "suspended":
            raise await self._requests.asuspension()
        return reply.get("value")

    def _checked(self, message: Message) -> Message:
        refuse_inside_step(self._requests, message["op"], message.get("name"))
        self._requests.check_open()
        return message

    def _continue_message(self, job: NewJob) -> Message:
        if self._type is not None and job.type != self._type:
            raise PermanentError(f"continue_as_new needs a job of the type {self._type!r}, not {job.type!r}")
        if self._follow_ups:
            raise PermanentError("continue_as_new would lose the follow-ups that the task has added: call those jobs")
        return messages.continue_as_new(self._child(job))
