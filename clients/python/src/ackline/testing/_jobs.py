"""Runs captured jobs in place of a worker."""

import asyncio
import base64
import contextlib
import copy
import dataclasses
import itertools
from collections import Counter
from collections.abc import Coroutine, Iterator
from datetime import UTC, datetime
from typing import Any

from pydantic_core import from_json

from .. import _run, _values
from .._app import App
from .._codec import codec_for, notes
from .._context import Baseline
from .._errors import PermanentError
from .._job import CancelReason, Job
from .._link import Message
from .._new_job import NewJob
from .._outcome import Outcome, read_outcome
from .._signature import Style
from .._tickets import Ticket, new_ticket, overwritten
from ._journal import Journal
from ._recorder import Recorder, Run

# The defaults of the worker.
_MAX_ATTEMPTS = 15
_TIMEOUT = "300000ms"


@dataclasses.dataclass
class _Holder:
    """The newest job that was given an id."""

    job: NewJob
    entry_id: str
    # These two include the entries that it has replaced, and the batches also those of its duplicates.
    first_entry_id: str
    batches: set[str | None]


class Jobs:
    """The jobs that `capture` has caught. `enqueued` holds those that have not run yet, in order."""

    def __init__(self, app: App, max_output: int) -> None:
        self.enqueued: list[NewJob] = []
        self._app = app
        self._max_output = max_output
        # As under a worker, a job sees neither what its producer has set since then, nor what another job has.
        self._baseline = Baseline()
        self._numbers = itertools.count(1)
        self._entry_numbers = itertools.count(1)
        self._ids: dict[NewJob, str] = {}
        self._holders: dict[tuple[str, str], _Holder] = {}
        self._tickets: dict[tuple[str, str], Ticket] = {}
        # Each waits for the end of the workflow that has its id.
        self._successors: dict[tuple[str, str], _Holder] = {}
        # They are kept as the worker stores them.
        self._outcomes: dict[tuple[str, str], Message] = {}
        self._batches: Counter[tuple[str, str | None, str]] = Counter()
        self._journals: dict[tuple[str, str], Journal] = {}
        self._suspended: dict[tuple[str, str], Run] = {}
        self._signal_ids: set[tuple[str, str]] = set()
        self._parents: dict[tuple[str, str], tuple[str, str]] = {}

    def run(
        self,
        job: NewJob,
        *,
        attempt: int = 1,
        checkpoint: object = None,
        cancel_reason: CancelReason | None = None,
    ) -> Run:
        """Run one job once, whether or not it was enqueued. Its follow-ups join `enqueued`.

        A workflow goes as far as it can. If it has not ended, running the same job again replays its stored steps.
        """
        run = self._new_run(job, attempt, checkpoint)
        for each, running in self._executions(run, cancel_reason):
            task = self._app._find(running.type)
            if task._style is Style.ASYNC:
                ending = self._baseline.fresh().run(asyncio.run, _run.run_async(task._handle, running))
            else:
                on_loop = asyncio.run if task._style is Style.WRAPPED else None
                ending = self._baseline.fresh().run(_run.run, task._handle, running, on_loop)
            self._end(each, running, ending)
        return run

    async def arun(
        self,
        job: NewJob,
        *,
        attempt: int = 1,
        checkpoint: object = None,
        cancel_reason: CancelReason | None = None,
    ) -> Run:
        """The same as `run`, for async tests."""
        run, loop = self._new_run(job, attempt, checkpoint), asyncio.get_running_loop()

        def hand_to_loop(rest: Coroutine[Any, Any, _run.Ending]) -> _run.Ending:
            return asyncio.run_coroutine_threadsafe(rest, loop).result()

        for each, running in self._executions(run, cancel_reason):
            task = self._app._find(running.type)
            context = self._baseline.fresh()
            if task._style is Style.ASYNC:
                ending = await loop.create_task(_run.run_async(task._handle, running), context=context)
            else:
                on_loop = hand_to_loop if task._style is Style.WRAPPED else None
                ending = await asyncio.to_thread(context.run, _run.run, task._handle, running, on_loop)
            self._end(each, running, ending)
        return run

    def drain(self) -> list[Run]:
        """Run each job once, and those that they add, without waiting for delays. A task's failure is raised."""
        return [self._checked(self.run(job)) for job in self._pending()]

    async def adrain(self) -> list[Run]:
        """The same as `drain`, for async tests."""
        return [self._checked(await self.arun(job)) for job in self._pending()]

    def _checked(self, run: Run) -> Run:
        # A child's failure is for its parent to handle.
        if (
            run.exception is not None
            and run.state not in ("snoozed", "held")
            and (run.job.queue, run.id) not in self._parents
        ):
            raise run.exception
        return run

    def _pending(self) -> Iterator[NewJob]:
        while self.enqueued:
            open_batches = {(job.queue, job._fields["batch"]) for job in self.enqueued if "batch" in job._fields}
            holders = (self._holders.get((job.queue, self._ids[job])) for job in self.enqueued)
            open_batches |= {(each.job.queue, batch) for each in holders if each for batch in each.batches if batch}
            free = (job for job in self.enqueued if (job.queue, job._fields.get("after_batch")) not in open_batches)
            yield next(free, self.enqueued[0])

    def _add(self, job: NewJob) -> Ticket:
        job = copy.copy(job)  # The same object may be enqueued twice, as two jobs.
        if "id" not in job._fields:
            self._ids[job] = f"test-{next(self._numbers)}"
            self.enqueued.append(job)
            return new_ticket(job, self._ids[job])
        ticket = new_ticket(job, self._new_entry_id())
        key = job.queue, ticket.id
        self._tickets[key] = ticket
        new = _Holder(job, ticket.entry_id, ticket.entry_id, {job._fields.get("batch")})
        holder = self._successors.get(key) or self._holders.get(key)
        if holder is None or not self._is_taken(key, holder.job):
            self._admit(key, new)
        elif (holder.job.type, holder.job._fields.get("key")) != (ticket.type, ticket.key):
            self._refuse(job, ticket)
        elif not ticket.replaces:
            holder.batches |= new.batches
        else:
            self._replace(key, holder, new)
        return ticket

    def _new_entry_id(self) -> str:
        return f"{next(self._entry_numbers):013}-0"

    def _is_taken(self, key: tuple[str, str], holder: NewJob) -> bool:
        if ended := self._outcomes.get(key):
            return bool(ended["state"] == "succeeded" and holder._fields.get("ackline.dedup_ttl") != "0ms")
        return key in self._suspended or key in self._successors or self._waiting(*key) is not None

    def _admit(self, key: tuple[str, str], holder: _Holder) -> None:
        self._outcomes.pop(key, None)
        # Signals that the earlier job has not started to take are left for this one.
        if self._journal(*key).started:
            del self._journals[key]
        self._holders[key], self._ids[holder.job] = holder, key[1]
        self.enqueued.append(holder.job)

    def _replace(self, key: tuple[str, str], earlier: _Holder, new: _Holder) -> None:
        is_kept = key in self._suspended or key in self._successors
        if key in self._successors or not (is_kept or key in self._outcomes):
            new.first_entry_id, new.batches = earlier.first_entry_id, earlier.batches | new.batches
        if is_kept:
            self._successors[key] = new
            return
        if waiting := self._waiting(*key):
            self.enqueued.remove(waiting)
        self._admit(key, new)

    def _refuse(self, job: NewJob, ticket: Ticket) -> None:
        self._batches[job.queue, job._fields.get("batch"), "dead"] += 1
        self._outcomes[job.queue, ticket.entry_id] = {
            "id": ticket.entry_id,
            "entry_id": ticket.entry_id,
            "state": "dead",
            "attempts": 0,
            "finished_at": datetime.now(UTC).isoformat(),
            "error": f"the id {ticket.id} is taken by a job of another type or key",
            "type": ticket.type,
            "key": ticket.key,
        }

    def _resolve(self, queue: str, id: str | Ticket) -> str:
        """Return the id under which the job's outcome is kept."""
        ticket = id if isinstance(id, Ticket) else self._tickets.get((queue, id))
        if ticket is None:
            return str(id)
        if (queue, ticket.entry_id) in self._outcomes:
            return ticket.entry_id
        holder = self._holders.get((queue, ticket.id))
        if holder and holder.first_entry_id > ticket.entry_id:
            raise overwritten(ticket.id)
        return ticket.id

    def _due(self, queue: str, id: str) -> Iterator[NewJob]:
        """Yield what a wait has to run: the job with this id, and then the one that was behind it."""
        successor = self._successors.get((queue, id))
        if job := self._waiting(queue, id):
            yield job
        if successor and successor.job in self.enqueued:
            yield successor.job

    def _waiting(self, queue: str, id: str) -> NewJob | None:
        return next((job for job in self.enqueued if (job.queue, self._ids[job]) == (queue, id)), None)

    def _signal(self, queue: str, fields: dict[str, str]) -> None:
        if id := fields.get("id"):
            if (queue, id) in self._signal_ids:
                return
            self._signal_ids.add((queue, id))
        job_id, name = fields["ackline.job"], fields["ackline.signal"]
        journal = self._journal(queue, job_id)
        journal.signals[name].append(from_json(fields["payload"]))
        if name in journal.waiting_for:
            self._wake(queue, job_id)

    def _wake(self, queue: str, id: str) -> None:
        if (run := self._suspended.get((queue, id))) and run.job not in self.enqueued:
            self.enqueued.append(run.job)

    def _journal(self, queue: str, id: str) -> Journal:
        return self._journals.setdefault((queue, id), Journal(id, self._outcomes))

    def _new_run(self, job: NewJob, attempt: int, checkpoint: object) -> Run:
        if job in self.enqueued:
            self.enqueued.remove(job)
        id = self._ids.get(job) or job._fields.get("id") or f"test-{next(self._numbers)}"
        if "id" in job._fields and (job.queue, id) not in self._holders:
            entry_id = self._new_entry_id()
            self._holders[job.queue, id] = _Holder(job, entry_id, entry_id, set())
        if job._replaces:
            # The earlier job may have added this one, and then ended.
            self._outcomes.pop((job.queue, id), None)
        if earlier := self._suspended.pop((job.queue, id), None):
            attempt = max(attempt, earlier.attempt)
            checkpoint = earlier.checkpoint if checkpoint is None else checkpoint
        # The test gives it as the task would save it, so its own type stands in for `as_type`.
        saved = codec_for(type(checkpoint)).encode(checkpoint, "checkpoint")
        return Run(job=job, id=id, attempt=attempt, checkpoint=from_json(saved))

    def _executions(self, run: Run, reason: CancelReason | None) -> Iterator[tuple[Run, Job]]:
        """Yield each job whose task the caller has to execute and `_end`: this one, its children, and its replays."""
        key = run.job.queue, run.id
        journal = self._journal(*key)
        while True:
            journal.rewind()
            yield run, self._start(run, journal, reason)
            if run.state == "failed" and key in self._parents:
                run.attempt += 1
            elif run.state == "suspended" and journal.new_children:
                while journal.new_children:
                    id, child = journal.new_children.popleft()
                    self._ids[child], self._parents[child.queue, id] = id, key
                    run.children.append(self._new_run(child, 1, None))
                    yield from self._executions(run.children[-1], None)
            elif run.state != "suspended" or not any(journal.signals[name] for name in journal.waiting_for):
                break
        if run.state == "suspended":
            run.waiting_for = journal.waiting_for
            self._suspended[key] = run

    def _start(self, run: Run, journal: Journal, reason: CancelReason | None) -> Job:
        job, id = run.job, run.id
        task = self._app._find(job.type)
        options: Message = {"max_attempts": _MAX_ATTEMPTS, "timeout": _TIMEOUT} | task._declared | job._fields
        message: Message = {
            **{name: job._fields.get(name) for name in ("type", "key", "batch", "traceparent", "tracestate")},
            "run": 1,
            "id": id,
            "queue": job.queue,
            "attempt": run.attempt,
            "max_attempts": int(options["max_attempts"]),
            "idempotency_key": f"{job.queue}-{id}",
            "meta": {**(job.options.get("meta") or {}), notes.FIELD: job._fields.get(notes.FIELD)},
            "checkpoint": copy.deepcopy(run.checkpoint),
            "timeout_ms": int(options["timeout"].removesuffix("ms")),
        }
        if not task._arguments.is_raw:
            with contextlib.suppress(ValueError):
                message["payload"] = from_json(job._data, allow_inf_nan=False)
        if "payload" not in message:
            message["payload_base64"] = base64.b64encode(job._data)
        if batch := job._fields.get("after_batch"):
            states = ("succeeded", "dead", "cancelled", "expired")
            message["finished_batch"] = {"name": batch} | {s: self._batches[job.queue, batch, s] for s in states}
        running = Job(message, b'{"payload":%b}' % job._data, Recorder(run, journal))
        running.cancel_reason = reason
        return running

    def _end(self, run: Run, job: Job, ending: _run.Ending) -> None:
        key = job.queue, job.id
        entry_id = self._holders[key].entry_id if key in self._holders else job.id
        if refusal := self._journal(*key).refusal:
            error = PermanentError(refusal)
            ending = _run.failed(job._run, error), error
        message, run.exception = from_json(ending[0]), ending[1]
        if message["op"] == "done":
            run.state, run.follow_ups = "succeeded", [each.job for each in job._follow_ups]
            for follow_up in run.follow_ups:
                self._add(follow_up)
        elif message["op"] == "snooze":
            run.state = "snoozed"
        elif message["op"] == "suspend":
            run.state = "suspended"
        elif "disable_key" in message:
            run.state = "dead" if job.key is None else "held"
        else:
            run.state = "dead" if message["permanent"] or job.attempt >= job.max_attempts else "failed"
            if job.cancel_reason is None:
                run.checkpoint = None
        if run.state == "succeeded" or run.state == "dead":
            self._batches[job.queue, job.batch, run.state] += 1
            self._outcomes[key] = {
                "id": job.id,
                "entry_id": entry_id,
                "state": run.state,
                "attempts": job.attempt,
                "finished_at": datetime.now(UTC).isoformat(),
                "error": "{class}: {message}".format_map(message["error"]) if "error" in message else None,
                "type": job.type,
                "key": job.key,
                **self._stored_output(message),
            }
            outcome = self._read(key)
            run.output, run.output_error = outcome._output, outcome.output_error
            self._journals.pop(key, None)
            if key in self._parents:
                self._wake(*self._parents[key])
            if successor := self._successors.pop(key, None):
                self._admit(key, successor)
        elif job._workflow is not None:
            # A job that was never enqueued has to keep its id too, or its next run would not find the journal.
            self._ids[run.job] = job.id

    def _stored_output(self, done: Message) -> Message:
        name = "output_base64" if "output_base64" in done else "output"
        size = len(_values.encode(done.get(name)) if name == "output" else base64.b64decode(done[name]))
        error = done.get("output_error")
        if size > self._max_output:
            error = f"the output is {size} bytes, which is over max_output"
        return {"output_truncated": True, "output_error": error} if error else {name: done.get(name)}

    def _read(self, key: tuple[str, str]) -> Outcome:
        return read_outcome(copy.deepcopy(self._outcomes[key]), self._app._output_codec)

    def _stored_outcome(self, queue: str, id: str) -> Outcome | None:
        members = self._outcomes.get((queue, id))
        if members is None:
            return None
        is_kept = not members["attempts"] or self._app._find(members["type"])._declared.get("result_ttl") != "0ms"
        return self._read((queue, id)) if is_kept else None

    def _outcome(self, queue: str, id: str, runs: list[Run]) -> Outcome:
        run = runs[-1] if runs else None
        if (queue, id) in self._outcomes:
            return self._read((queue, id))
        if suspended := self._suspended.get((queue, id)):
            cause = " or ".join(f"the signal {name!r}" for name in suspended.waiting_for) or "a job that it called"
            raise TimeoutError(f"the job {id} is suspended, and waits for {cause}")
        if run and run.state == "held":
            raise TimeoutError(f"the job {id} is held, since it has disabled its key") from run.exception
        raise TimeoutError(f"the job {id} has not ended after one run") from (run.exception if run else None)
