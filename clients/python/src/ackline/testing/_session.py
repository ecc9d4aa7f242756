"""Takes one job, with the jobs that it calls, from its first run to its end."""

import base64
import copy
import threading
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from .. import _values
from .._app import App
from .._codec import notes
from .._errors import PermanentError
from .._job import CancelReason
from .._link import Message
from .._new_job import NewJob, Payload, wire_payload
from .._outcome import read_outcome
from . import _messages
from ._calls import Calls
from ._engine import Engine
from ._execution import Execution
from ._ledger import Ledger
from ._report import ReplayError, Run


@dataclass(frozen=True)
class Settings:
    app: App
    max_output: int
    crash_at: int | None


class Session:
    """Its methods yield each execution, which the caller has to perform and `end`.

    The engine is started only once the job turns out to be a workflow. From then on, it decides what runs.
    """

    def __init__(self, settings: Settings, ledger: Ledger, run: Run, signals: list[dict[str, str]]) -> None:
        self.run = run
        self.is_running = False
        self._settings = settings
        self._ledger = ledger
        self._signals = signals
        self._engine: Engine | None = None
        self._starting = threading.Lock()
        self._failure: Exception | None = None
        self._generation = 0
        # The latest run of each descendant with its parent's id, and the ids of those that `run` shows.
        self._descendants: dict[str, tuple[Run, str]] = {}
        self._shown: set[str] = set()
        self._calls: defaultdict[str, Calls] = defaultdict(Calls)

    @property
    def is_workflow(self) -> bool:
        return self._engine is not None

    def has_descendant(self, queue: str, id: str) -> bool:
        return id in self._descendants and self._descendants[id][0].job.queue == queue

    def signal(self, fields: dict[str, str]) -> None:
        with self._starting:
            if self._engine is None:
                self._signals.append(fields)
            else:
                self._engine.send({"op": "signal", "fields": fields})

    def start(self, reason: CancelReason | None) -> Iterator[Execution]:
        message = _messages.run_message(self._settings.app, self.run)
        execution = self._execution(self.run, message, b'{"payload":%b}' % self.run.job._data, reason)
        yield execution
        # The task may have caught it.
        if self._failure is not None:
            raise self._failure
        if self._engine is None:
            self._note(self.run, _messages.ran_message(execution.job, execution.ending, self._settings.max_output))
            self._add_follow_ups(execution)
        else:
            self._engine.send(execution.ending)
            yield from self._follow(self._engine, execution, reason)

    def go_on(self, command: Message, run: Run, reason: CancelReason | None) -> Iterator[Execution]:
        """Resume or cancel a workflow that is at rest, and report in `run`."""
        self.run = run
        self._shown.clear()
        self._ledger.keep(run.job, run.id)
        engine = self._begun_engine()
        engine.send(command)
        yield from self._follow(engine, None, reason)

    def replay(self, path: str) -> Iterator[Execution]:
        engine = self._engine = Engine(self._hello())
        engine.send({"op": "replay", "path": path})
        while (event := engine.next_event())[0]["op"] != "rest":
            if event[0]["op"] == "run":
                execution = Execution(self.run, *event, self._begun_engine, Calls())
                yield execution
                engine.send(execution.ending)
        if error := event[0].get("error"):
            raise ReplayError(error) from self.run.exception

    def close(self) -> None:
        if self._engine is not None:
            self._engine.close()

    def _follow(self, engine: Engine, latest: Execution | None, reason: CancelReason | None) -> Iterator[Execution]:
        while True:
            message, line = engine.next_event()
            if message["op"] == "run":
                is_own = message["parent"] is None
                run = self._own_run(message) if is_own else self._child_run(message)
                latest = self._execution(run, message, line, reason if is_own else None)
                yield latest
                engine.send(latest.ending)
            elif message["op"] == "rest":
                self._note(self.run, message)
                self.run.waiting_for = message.get("waiting_for") or []
                return
            elif message["op"] == "ran":
                if message["parent"] is not None and message["id"] in self._descendants:
                    self._note(self._show(message["id"]), message)
                if latest is not None and latest.run.id == message["id"] and message["state"] == "succeeded":
                    self._add_follow_ups(latest)

    def _execution(self, run: Run, message: Message, line: bytes, reason: CancelReason | None) -> Execution:
        run.attempt = message["attempt"]
        message["checkpoint"] = copy.deepcopy(run.checkpoint)
        message["finished_batch"] = self._ledger.finished_batch(run.job)
        self._calls[run.id].begin_run(message.get("generation", 0))
        execution = Execution(run, message, line, self._begun_engine, self._calls[run.id])
        execution.job._cancel_reason = reason
        return execution

    def _own_run(self, message: Message) -> Run:
        generation = message["generation"]
        if generation != self._generation:
            self._generation, self.run.checkpoint = generation, None
        message["idempotency_key"] = f"{self.run.job.queue}-{self.run.id}" + (f"-{generation}" if generation else "")
        return self.run

    def _child_run(self, message: Message) -> Run:
        id = message["id"]
        if id not in self._descendants:
            call = self._calls[message["parent"]].take(_called_job(message))
            self._descendants[id] = Run(job=_called_job(message, call), id=id), message["parent"]
        return self._show(id)

    def _show(self, id: str) -> Run:
        """Return a descendant's run within `self.run`. The runs that a test already has stay as they are."""
        if id not in self._descendants:
            return self.run
        run, parent = self._descendants[id]
        if id not in self._shown:
            self._shown.add(id)
            run = Run(job=run.job, id=id, attempt=run.attempt, state=run.state, checkpoint=run.checkpoint)
            self._descendants[id] = run, parent
            self._show(parent).children.append(run)
        return run

    def _note(self, run: Run, report: Message) -> None:
        run.state = "failed" if report["state"] == "retrying" else report["state"]
        if run.state in ("dead", "failed") and run.exception is None:
            # It is the worker that has ended the job, and not the task.
            run.exception = (PermanentError if run.state == "dead" else RuntimeError)(report.get("error"))
        if members := report.get("outcome"):
            self._ledger.end(run.job, members)
            outcome = read_outcome(copy.deepcopy(members), self._settings.app._output_codec)
            run.output, run.output_error = outcome._output, outcome.output_error

    def _add_follow_ups(self, execution: Execution) -> None:
        execution.run.follow_ups = [each.job for each in execution.job._follow_ups]
        for job in execution.run.follow_ups:
            self._ledger.add(job)

    def _begun_engine(self) -> Engine:
        with self._starting:
            if self._engine is None:
                try:
                    self._engine = Engine(self._hello())
                except (OSError, RuntimeError) as error:
                    self._failure = error
                    raise
                while self._signals:
                    self._engine.send({"op": "signal", "fields": self._signals.pop(0)})
                run = self.run
                job = wire_payload(run.job._fields, run.job._data)
                self._engine.send(
                    {"op": "begin", "queue": run.job.queue, "id": run.id, "attempt": run.attempt, "job": job}
                )
                self._ledger.keep(run.job, run.id)
            return self._engine

    def _hello(self) -> Message:
        settings = self._settings
        hello = {"op": "hello", "protocol": 1, "max_output": settings.max_output, **settings.app._hello()}
        return hello if settings.crash_at is None else hello | {"crash_at": settings.crash_at}


def _called_job(message: Message, call: NewJob | None = None) -> NewJob:
    """The engine does not say which call a child has come from, so this has the options that its task can see."""
    encoded, meta = message.get("payload_base64"), dict(message["meta"])
    taken = meta.pop(notes.FIELD, None)
    data = _values.encode(message.get("payload")) if encoded is None else base64.b64decode(encoded)
    options = {name: message.get(name) for name in ("key", "batch", "traceparent", "tracestate")}
    options |= {"meta": meta, "priority": call and call.priority, "tags": call and call.tags}
    given: Message = {name: value for name, value in options.items() if value}
    return NewJob(message["queue"], message.get("type"), Payload(data, encoded is None, taken), **given)
