"""Keeps what Redis would: the jobs that wait, who has each id, and the outcomes."""

import copy
import dataclasses
import itertools
from collections import Counter
from collections.abc import Iterator
from typing import TypeAlias

from .._link import Message
from .._new_job import NewJob
from .._tickets import Ticket, new_ticket, overwritten
from . import _messages

# A queue and an id.
Key: TypeAlias = tuple[str, str]


@dataclasses.dataclass
class _Holder:
    """The newest job that was given an id."""

    job: NewJob
    entry_id: str
    # These two include the entries that it has replaced, and the batches also those of its duplicates.
    first_entry_id: str
    batches: set[str | None]


class Ledger:
    def __init__(self) -> None:
        self.enqueued: list[NewJob] = []
        # They are kept as the worker stores them.
        self.outcomes: dict[Key, Message] = {}
        # The workflows that have started and not ended.
        self.under_way: set[Key] = set()
        self._numbers = itertools.count(1)
        self._entry_numbers = itertools.count(1)
        self._ids: dict[NewJob, str] = {}
        self._holders: dict[Key, _Holder] = {}
        self._tickets: dict[Key, Ticket] = {}
        # Each waits for the end of the workflow that has its id.
        self._successors: dict[Key, _Holder] = {}
        self._batches: Counter[tuple[str, str | None, str]] = Counter()

    def add(self, job: NewJob) -> Ticket:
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

    def take(self, job: NewJob) -> str:
        """Return the id of a job that is about to run, whether or not it was enqueued."""
        if job in self.enqueued:
            self.enqueued.remove(job)
        id = self._ids.get(job) or job._fields.get("id") or f"test-{next(self._numbers)}"
        if "id" in job._fields and (job.queue, id) not in self._holders:
            entry_id = self._new_entry_id()
            self._holders[job.queue, id] = _Holder(job, entry_id, entry_id, set())
        # An earlier job may have added this one and then ended, or this one may be retried after its death.
        self.outcomes.pop((job.queue, id), None)
        return id

    def keep(self, job: NewJob, id: str) -> None:
        """Note that a workflow has begun. Even if it was never enqueued, its next run has to have the same id."""
        self._ids[job] = id
        self.under_way.add((job.queue, id))

    def wake(self, job: NewJob) -> None:
        if job not in self.enqueued:
            self.enqueued.append(job)

    def end(self, job: NewJob, outcome: Message) -> None:
        key = job.queue, outcome["id"]
        entry_id = self._holders[key].entry_id if key in self._holders else key[1]
        self.outcomes[key] = _tagged(outcome, job) | {"entry_id": entry_id}
        self._batches[job.queue, job._fields.get("batch"), outcome["state"]] += 1
        self.under_way.discard(key)
        if successor := self._successors.pop(key, None):
            self._admit(key, successor)

    def finished_batch(self, job: NewJob) -> Message | None:
        if batch := job._fields.get("after_batch"):
            states = ("succeeded", "dead", "cancelled", "expired")
            return {"name": batch} | {state: self._batches[job.queue, batch, state] for state in states}
        return None

    def pending(self) -> Iterator[NewJob]:
        """Yield the next job to run, for as long as there is one."""
        while self.enqueued:
            open_batches = {(job.queue, job._fields["batch"]) for job in self.enqueued if "batch" in job._fields}
            holders = (self._holders.get((job.queue, self._ids[job])) for job in self.enqueued)
            open_batches |= {(each.job.queue, batch) for each in holders if each for batch in each.batches if batch}
            free = [job for job in self.enqueued if (job.queue, job._fields.get("after_batch")) not in open_batches]
            yield _most_urgent(free or self.enqueued)

    def resolve(self, queue: str, id: str | Ticket) -> str:
        """Return the id under which the job's outcome is kept."""
        ticket = id if isinstance(id, Ticket) else self._tickets.get((queue, id))
        if ticket is None:
            return str(id)
        if (queue, ticket.entry_id) in self.outcomes:
            return ticket.entry_id
        holder = self._holders.get((queue, ticket.id))
        if holder and holder.first_entry_id > ticket.entry_id:
            raise overwritten(ticket.id)
        return ticket.id

    def due(self, queue: str, id: str) -> Iterator[NewJob]:
        """Yield what a wait has to run: the job with this id, and then the one that was behind it."""
        successor = self._successors.get((queue, id))
        if job := self.waiting(queue, id):
            yield job
        if successor and successor.job in self.enqueued:
            yield successor.job

    def waiting(self, queue: str, id: str) -> NewJob | None:
        return next((job for job in self.enqueued if (job.queue, self._ids[job]) == (queue, id)), None)

    def _new_entry_id(self) -> str:
        return f"{next(self._entry_numbers):013}-0"

    def _is_taken(self, key: Key, holder: NewJob) -> bool:
        if ended := self.outcomes.get(key):
            return bool(ended["state"] == "succeeded" and holder._fields.get("ackline.dedup_ttl") != "0ms")
        return key in self.under_way or key in self._successors or self.waiting(*key) is not None

    def _admit(self, key: Key, holder: _Holder) -> None:
        self.outcomes.pop(key, None)
        self._holders[key], self._ids[holder.job] = holder, key[1]
        self.enqueued.append(holder.job)

    def _replace(self, key: Key, earlier: _Holder, new: _Holder) -> None:
        is_kept = key in self.under_way or key in self._successors
        if key in self._successors or not (is_kept or key in self.outcomes):
            new.first_entry_id, new.batches = earlier.first_entry_id, earlier.batches | new.batches
        if is_kept:
            self._successors[key] = new
            return
        if waiting := self.waiting(*key):
            self.enqueued.remove(waiting)
        self._admit(key, new)

    def _refuse(self, job: NewJob, ticket: Ticket) -> None:
        self._batches[job.queue, job._fields.get("batch"), "dead"] += 1
        error = f"the id {ticket.id} is taken by a job of another type or key"
        outcome = _messages.outcome(ticket.entry_id, "dead", 0, ticket.type, ticket.key)
        self.outcomes[job.queue, ticket.entry_id] = _tagged(outcome, job) | {"error": error}


def _tagged(outcome: Message, job: NewJob) -> Message:
    return outcome | {"tags": job.tags} if job.tags else outcome


def _most_urgent(jobs: list[NewJob]) -> NewJob:
    """The kit does not know which queues are ordered, so no job passes an earlier one with its key."""
    heads: dict[object, NewJob] = {}
    for job in jobs:
        heads.setdefault((job.queue, job._fields["key"]) if "key" in job._fields else job, job)
    return max(heads.values(), key=lambda job: job.priority)
