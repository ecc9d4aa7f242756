"""The running job, as its task sees it."""

import asyncio
import copy
import logging
import threading
import time
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Literal, ParamSpec, TypeAlias, TypeVar

from pydantic_core import from_json

from . import _forks, _middleware, _retries, _values
from ._codec import PLAIN, Codec, DecodeError, codec_for, notes
from ._errors import Cancelled, CheckpointError, PermanentError, Retry, Snooze, deciding_error, is_suspension
from ._interrupts import Interruptible
from ._link import Link, Message
from ._new_job import NewJob, WireJob
from ._values import Duration
from ._workflow import Requests, Rest, Workflow

CancelReason: TypeAlias = Literal["timeout", "cancelled", "shutdown", "lost"]
P = ParamSpec("P")
R = TypeVar("R")

# A function that looks for a cancellation itself gets this long to notice its timeout.
_NOTICE_SECONDS = 0.1

# Cancellations are rare, so all jobs share one condition and none pays for making its own.
_cancellation = threading.Condition()
_making_workflow = threading.Lock()


@dataclass(frozen=True, slots=True)
class FinishedBatch:
    """The totals that a batch's callback is told."""

    name: str
    succeeded: int
    dead: int
    cancelled: int
    expired: int


class Job:
    """One run of a job. A task gets it from `current_job()`."""

    # These are set on a job only when it needs them, so that other jobs pay nothing.
    _workflow: Workflow | None = None
    _async_task: asyncio.Task[Any] | None = None
    _rest: Rest | None = None
    _thread: int | None = None
    _output_codec: Codec = PLAIN
    _retries = _retries.DEFAULT
    _middleware = _middleware.NONE
    _cancel_reason: CancelReason | None = None
    _has_noticed_cancel = False
    _interruptible: Interruptible | None = None
    # The reason for which its code has been interrupted with `Cancelled`.
    _interrupted: CancelReason | None = None
    # Gives what a plain function is interrupted with when it should stop, for a framework with rules of its own.
    _interruption: Callable[[CancelReason], BaseException | None] | None = None
    _is_foreign = False
    # Its process is to be replaced after it.
    _retires = False

    def __init__(self, message: Message, line: bytes, link: Link) -> None:
        self.id: str = message["id"]
        self.queue: str = message["queue"]
        self.type: str | None = message.get("type")
        self.attempt: int = message["attempt"]
        self.max_attempts: int = message["max_attempts"]
        self.idempotency_key: str = message["idempotency_key"]
        self.key: str | None = message.get("key")
        self.batch: str | None = message.get("batch")
        self.traceparent: str | None = message.get("traceparent")
        self.tracestate: str | None = message.get("tracestate")
        self.meta: dict[str, str] = message["meta"]
        self.checkpoint: Any = message.get("checkpoint")
        self._message = message
        self._line = line
        self._notes = self.meta.pop(notes.FIELD, None)
        self._sentry_headers: dict[str, str] = {}
        if "sentry-trace" in self.meta:
            trace, baggage = self.meta.pop("sentry-trace"), self.meta.pop("sentry-baggage", "")
            self._sentry_headers = {"sentry-trace": trace, "baggage": baggage}
        self._run: int = message["run"]
        self._link = link
        self._deadline: float = time.monotonic() + message["timeout_ms"] / 1000
        self._follow_ups: list[WireJob] = []
        self._ended = False

    @property
    def cancel_reason(self) -> CancelReason | None:
        """Why the job should stop, if it should. A function that has seen a reason here is not interrupted."""
        self._has_noticed_cancel = self._cancel_reason is not None
        return self._cancel_reason

    @property
    def finished_batch(self) -> FinishedBatch | None:
        """The batch's totals, if this job is its callback."""
        batch = self._message.get("finished_batch")
        if batch is None:
            return None
        return FinishedBatch(batch["name"], batch["succeeded"], batch["dead"], batch["cancelled"], batch["expired"])

    @property
    def workflow(self) -> Workflow:
        """The job's durable steps, sleeps, calls and signals."""
        if self._is_foreign:
            raise RuntimeError("a Celery task cannot be a workflow")
        with _making_workflow:
            if self._workflow is None:
                requests = Requests(self._run, self._link, self._thread)
                if self._rest is not None:
                    requests.branches.move_to_loop(self._rest, self._async_task)
                self._workflow = Workflow(requests, self.type, self._follow_ups, self._middleware)
                if self._ended:
                    requests.finish()
            return self._workflow

    @property
    def seconds_left(self) -> float:
        """How long the run has until it is cancelled with the reason "timeout"."""
        return max(0.0, self._deadline - time.monotonic())

    def raise_if_cancelled(self) -> None:
        """Raise `Cancelled` if the job should stop. Async tasks are also cancelled in asyncio's usual way."""
        if self.cancel_reason is not None:
            raise Cancelled(self.cancel_reason)

    def sleep(self, duration: Duration) -> None:
        """Sleep in a plain task, but raise `Cancelled` as soon as the job should stop."""
        seconds = _values.seconds("duration", duration)
        with _cancellation:
            _cancellation.wait_for(lambda: self.cancel_reason, seconds)
        self.raise_if_cancelled()

    def progress(self, value: object) -> None:
        """Report a value of at most 4 KiB as JSON, which `ackline job show` prints."""
        shown = _bounded("progress", _values.encode(value), 4 << 10)
        self._link.send({"op": "progress", "run": self._run, "value": shown})

    def log(self, message: str, level: int = logging.INFO) -> None:
        """Write a line to the job's log, and to the worker's. The levels are those of `logging`."""
        self._link.send(self._log_message(message, level))

    def load_checkpoint(self, *, as_type: object = None) -> Any:
        """Return the checkpoint as the type with which it was saved, or None if there is none."""
        if self.checkpoint is None:
            return None
        try:
            return codec_for(as_type).decode(copy.deepcopy(self.checkpoint), "checkpoint")
        except DecodeError as error:
            raise PermanentError(f"the checkpoint does not fit its type: {error}") from None

    def save_checkpoint(self, value: object, *, as_type: object = None) -> None:
        """Save a value of at most 1 MiB as JSON, and return once it is in Redis. None deletes it."""
        self._check_owns_checkpoint()
        self._store_checkpoint(value, as_type)

    async def asave_checkpoint(self, value: object, *, as_type: object = None) -> None:
        """The same as `save_checkpoint`, for async tasks."""
        self._check_owns_checkpoint()
        message = self._checkpoint_message(value, as_type)
        reply = asyncio.wrap_future(self._link.request(message))
        rest = self._rest if self._workflow is None else self._workflow._requests.branches.rest_here()
        self._saved(message, await (rest.hold(reply) if rest and rest.loop is reply.get_loop() else reply))

    def follow_up(self, job: NewJob) -> None:
        """Add a job in the step that records this one's success. If this run does not succeed, it is dropped."""
        if self._ended:
            raise RuntimeError("the job has ended, so it cannot add a follow-up")
        if self._workflow is not None:
            self._workflow._refuse_inside_step("follow_up")
        self._follow_ups.append(WireJob(self._middleware.applied(job, traces=True)))

    @property
    def _suspended(self) -> bool:
        return self._workflow is not None and self._workflow._requests.suspended

    @property
    def _is_for_clean_up(self) -> bool:
        return bool(self._message.get("cancelled"))

    def _log_message(self, message: str, level: int) -> Message:
        names = ((logging.ERROR, "error"), (logging.WARNING, "warn"), (logging.INFO, "info"))
        name = next((name for least, name in names if level >= least), "debug")
        return {"op": "log", "run": self._run, "level": name, "message": _values.printable(message)}

    def _is_worth_reporting(self, raised: BaseException) -> bool:
        """Whether an error tracker should hear of what has ended the run."""
        error = deciding_error(raised)
        if self._cancel_reason is not None:
            return self._cancel_reason == "timeout"
        is_planned = isinstance(error, Snooze) or (isinstance(error, Retry) and self.attempt < self.max_attempts)
        return not (is_planned or is_suspension(raised) or self._retries.is_expected(raised))

    def _call(self, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Call a plain function of the application's, which a timeout interrupts."""
        self._interruptible = Interruptible()
        with self._interruptible:
            result = _forks.call(function, *args, **kwargs)
        # After a bare `except`, the result lacks whatever the interruption has cut off.
        if self._interrupted and not self._is_foreign:
            raise Cancelled(self._interrupted)
        return result

    def _move_to_loop(self) -> None:
        """The calling asyncio task is the handler's from here on."""
        self._rest = Rest()
        self._async_task = asyncio.current_task(self._rest.loop)
        if self._workflow is not None:
            self._workflow._requests.branches.move_to_loop(self._rest, self._async_task)

    def _end(self) -> None:
        self._ended = True
        self._async_task = None
        if self._workflow is not None:
            self._workflow._requests.finish()

    def _check_owns_checkpoint(self) -> None:
        if self._is_foreign:
            raise CheckpointError("a Celery task has no checkpoint, since its retries are kept there")

    def _store_checkpoint(self, value: object, as_type: object = None) -> None:
        message = self._checkpoint_message(value, as_type)
        self._saved(message, self._link.wait(self._link.request(message)))

    def _checkpoint_message(self, value: object, as_type: object) -> Message:
        if self._ended:
            raise CheckpointError("the job has ended")
        data = b"null" if value is None else codec_for(as_type).encode(value, "checkpoint")
        return {"op": "checkpoint", "run": self._run, "value": _bounded("a checkpoint", data, 1 << 20)}

    def _saved(self, message: Message, reply: Message) -> None:
        if reply.get("error") is not None:
            raise CheckpointError(reply["error"])
        self.checkpoint = message["value"]

    def _cancel(self, reason: CancelReason) -> None:
        if self._cancel_reason is not None:
            return
        with _cancellation:
            self._cancel_reason = reason
            _cancellation.notify_all()
        if self._async_task is not None:
            self._async_task.cancel(reason)
        elif reason == "timeout" or self._interruption is not None:
            timer = threading.Timer(_NOTICE_SECONDS, self._interrupt, [reason])
            timer.daemon = True
            timer.start()

    def _interrupt(self, reason: CancelReason) -> None:
        error = Cancelled(reason) if self._interruption is None else self._interruption(reason)
        if error is not None and self._interruptible is not None and not self._has_noticed_cancel:
            if isinstance(error, Cancelled):
                # It may leave a connection in the middle of a request, and the next job would get the reply.
                self._interrupted, self._retires = reason, True
            self._interruptible.interrupt(error)


def _bounded(name: str, data: bytes, limit: int) -> Any:
    if len(data) > limit:
        raise ValueError(f"{name} is at most {limit} bytes as JSON, but this is {len(data)}")
    return from_json(data)


current: ContextVar[Job] = ContextVar("ackline.job")


def current_job() -> Job:
    """Return the job that the calling task runs for."""
    try:
        return current.get()
    except LookupError:
        raise RuntimeError("no job is running here. In a test, run the task through ackline.testing") from None
