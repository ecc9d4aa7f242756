"""Runs captured jobs in place of a worker."""

import asyncio
import contextlib
import copy
import os
from collections import defaultdict
from collections.abc import Coroutine, Generator, Iterator
from typing import Any, TypeAlias

from pydantic_core import from_json

from .. import _run
from .._codec import codec_for
from .._context import Baseline
from .._job import CancelReason
from .._link import Message
from .._new_job import NewJob
from .._outcome import Outcome, read_outcome
from .._signature import Style
from .._tickets import Ticket
from . import _messages
from ._execution import Execution
from ._ledger import Key, Ledger
from ._report import Run
from ._session import Session, Settings

# It yields what has to be executed, so that plain and async tests share it.
Plan: TypeAlias = Generator[Execution, None, None]


class Jobs:
    """The jobs that `capture` has caught. `enqueued` holds those that have not run yet, in order."""

    def __init__(self, settings: Settings) -> None:
        self._ledger = Ledger()
        self.enqueued = self._ledger.enqueued
        self._settings = settings
        self._app = settings.app
        # As under a worker, a job sees neither what its producer has set since then, nor what another job has.
        self._baseline = Baseline()
        # The jobs that are running, and the workflows that can go on. That includes dead ones, which can be retried.
        self._sessions: dict[Key, Session] = {}
        self._early_signals: defaultdict[Key, list[dict[str, str]]] = defaultdict(list)

    def run(
        self,
        job: NewJob,
        *,
        attempt: int = 1,
        checkpoint: object = None,
        cancel_reason: CancelReason | None = None,
    ) -> Run:
        """Run one job once, whether or not it was enqueued. Its follow-ups join `enqueued`.

        A workflow goes as far as it can. If it waits, has failed or is dead, running the same job again resumes it.
        """
        run = self._new_run(job, attempt, checkpoint)
        self._execute(self._plan_run(run, cancel_reason))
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
        run = self._new_run(job, attempt, checkpoint)
        await self._aexecute(self._plan_run(run, cancel_reason))
        return run

    def drain(self) -> list[Run]:
        """Run each job once, and those that they add, by priority and without delays. A task's failure is raised."""
        return [_checked(self.run(job)) for job in self._ledger.pending()]

    async def adrain(self) -> list[Run]:
        """The same as `drain`, for async tests."""
        return [_checked(await self.arun(job)) for job in self._ledger.pending()]

    def cancel(self, queue: str, id: str) -> Run:
        """Cancel a job that has not started, or a workflow that has not ended, and run the workflow's clean-up."""
        run = self._run_to_cancel(queue, id)
        self._execute(self._plan_cancel(run))
        return run

    async def acancel(self, queue: str, id: str) -> Run:
        """The same as `cancel`, for async tests."""
        run = self._run_to_cancel(queue, id)
        await self._aexecute(self._plan_cancel(run))
        return run

    def replay(self, path: str | os.PathLike[str]) -> None:
        """Raise `ReplayError` unless the task takes the path of a journal that `ackline job export` has written.

        No step and no called job runs.
        """
        self._execute(self._plan_replay(path))

    async def areplay(self, path: str | os.PathLike[str]) -> None:
        """The same as `replay`, for async tests."""
        await self._aexecute(self._plan_replay(path))

    def _add(self, jobs: list[NewJob]) -> list[Ticket]:
        with self._app._middleware.enqueueing(jobs, traces=False) as ready:
            return [self._ledger.add(job) for job in ready]

    def _execute(self, plan: Plan) -> None:
        with contextlib.closing(plan):
            for execution in plan:
                job, context = execution.job, self._baseline.fresh()
                task, job._middleware = self._app._find(job.type), self._app._middleware
                if task._style is Style.ASYNC:
                    execution.end(context.run(asyncio.run, _run.run_async(task._handle, job)))
                else:
                    on_loop = asyncio.run if task._style is Style.WRAPPED else None
                    execution.end(context.run(_run.run, task._handle, job, on_loop))

    async def _aexecute(self, plan: Plan) -> None:
        loop = asyncio.get_running_loop()

        def hand_to_loop(rest: Coroutine[Any, Any, _run.Ending]) -> _run.Ending:
            return asyncio.run_coroutine_threadsafe(rest, loop).result()

        with contextlib.closing(plan):
            for execution in plan:
                job, context = execution.job, self._baseline.fresh()
                task, job._middleware = self._app._find(job.type), self._app._middleware
                if task._style is Style.ASYNC:
                    execution.end(await loop.create_task(_run.run_async(task._handle, job), context=context))
                else:
                    on_loop = hand_to_loop if task._style is Style.WRAPPED else None
                    execution.end(await asyncio.to_thread(context.run, _run.run, task._handle, job, on_loop))

    def _new_run(self, job: NewJob, attempt: int, checkpoint: object) -> Run:
        key = job.queue, self._ledger.take(job)
        if session := self._sessions.get(key):
            earlier = session.run
            if session.is_running:
                raise RuntimeError(f"the job {earlier.id} is running already")
            if earlier.state == "dead" and earlier.job is not job:
                self._sessions.pop(key).close()
            elif checkpoint is None:
                checkpoint = earlier.checkpoint
        # The test gives it as the task would save it, so its own type stands in for `as_type`.
        saved = codec_for(type(checkpoint)).encode(checkpoint, "checkpoint")
        return Run(job=job, id=key[1], attempt=attempt, checkpoint=from_json(saved))

    def _run_to_cancel(self, queue: str, id: str) -> Run:
        is_under_way = (queue, id) in self._ledger.under_way
        job = self._sessions[queue, id].run.job if is_under_way else self._ledger.waiting(queue, id)
        if job is None:
            raise LookupError(f"the queue {queue} has no job {id} that is enqueued, or that is an unfinished workflow")
        return self._new_run(job, 1, None)

    def _plan_run(self, run: Run, reason: CancelReason | None) -> Plan:
        key = run.job.queue, run.id
        if session := self._sessions.get(key):
            command: Message = {"op": "resume", "attempt": run.attempt} if run.attempt > 1 else {"op": "resume"}
            if run.attempt == 1:
                run.attempt = session.run.attempt
            yield from self._attend(key, session.go_on(command, run, reason))
        else:
            session = self._sessions[key] = Session(self._settings, self._ledger, run, self._early_signals[key])
            yield from self._attend(key, session.start(reason))

    def _plan_cancel(self, run: Run) -> Plan:
        key = run.job.queue, run.id
        if session := self._sessions.get(key):
            run.attempt = session.run.attempt
            yield from self._attend(key, session.go_on({"op": "cancel"}, run, None))
        else:
            run.state = "cancelled"
            self._early_signals.pop(key, None)
            self._ledger.end(run.job, _messages.outcome(run.id, run.state, 0, run.job.type, run.job._fields.get("key")))

    def _plan_replay(self, path: str | os.PathLike[str]) -> Plan:
        unreported = Run(job=NewJob(self._app._queue, None))
        with contextlib.closing(Session(self._settings, self._ledger, unreported, [])) as session:
            yield from session.replay(os.path.abspath(path))

    def _attend(self, key: Key, executions: Iterator[Execution]) -> Plan:
        """Keep the session afterwards only if it can go on."""
        session, can_go_on = self._sessions[key], False
        session.is_running = True
        try:
            yield from executions
            can_go_on = session.is_workflow and session.run.state not in ("succeeded", "cancelled", "expired")
        finally:
            session.is_running = False
            if key in self._ledger.outcomes:
                self._early_signals.pop(key, None)
            if not can_go_on:
                self._ledger.under_way.discard(key)
                self._sessions.pop(key).close()

    def _signal(self, queue: str, fields: dict[str, str]) -> None:
        key = queue, fields["ackline.job"]
        own = self._sessions.get(key)
        if own and own.run.state == "dead" and not own.is_running and key not in self._ledger.outcomes:
            # A later job has the id of the dead one.
            own = None
        if session := own or next((each for each in self._sessions.values() if each.has_descendant(*key)), None):
            session.signal(fields)
            is_awaited = own is None or fields["ackline.signal"] in session.run.waiting_for
            if is_awaited and session.run.state == "suspended" and not session.is_running:
                self._ledger.wake(session.run.job)
        elif key not in self._ledger.outcomes:
            self._early_signals[key].append(fields)

    def _close(self) -> None:
        while self._sessions:
            self._sessions.popitem()[1].close()
        self._ledger.under_way.clear()

    def _read(self, key: Key) -> Outcome:
        return read_outcome(copy.deepcopy(self._ledger.outcomes[key]), self._app._output_codec)

    def _stored_outcome(self, queue: str, id: str) -> Outcome | None:
        members = self._ledger.outcomes.get((queue, id))
        if members is None:
            return None
        is_kept = not members["attempts"] or self._app._find(members.get("type"))._declared.get("result_ttl") != "0ms"
        return self._read((queue, id)) if is_kept else None

    def _outcome(self, queue: str, id: str, runs: list[Run]) -> Outcome:
        run = runs[-1] if runs else None
        if (queue, id) in self._ledger.outcomes:
            return self._read((queue, id))
        if (session := self._sessions.get((queue, id))) and session.run.state == "suspended":
            cause = " or ".join(f"the signal {name!r}" for name in session.run.waiting_for) or "a job that it called"
            raise TimeoutError(f"the job {id} is suspended, and waits for {cause}")
        if run and run.state == "held":
            raise TimeoutError(f"the job {id} is held, since it has disabled its key") from run.exception
        raise TimeoutError(f"the job {id} has not ended after one run") from (run.exception if run else None)


def _checked(run: Run) -> Run:
    if run.exception is not None and run.state not in ("snoozed", "held"):
        raise run.exception
    return run
