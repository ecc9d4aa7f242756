"""Tells the outcome of one job from those of other jobs that have had its id."""

import contextlib
import json
from collections import OrderedDict
from collections.abc import Generator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple, TypeAlias

from ._new_job import NewJob

_REMEMBERED = 10_000


class Ticket(NamedTuple):
    """Names one job, even if others have its id. `Ticket(*values)` makes it again from its stored values."""

    id: str
    entry_id: str
    type: str | None
    key: str | None
    replaces: bool


class UnknownOutcome(Exception):
    """The job's outcome has been overwritten, or cannot be told from that of another job with its id."""


class StreamRefused(UnknownOutcome):
    """Whether the job is a duplicate cannot be seen. If it is not one, its own outcome can still come."""


@dataclass(slots=True)
class Target:
    """The job whose outcome is wanted."""

    id: str
    ticket: Ticket | None = None
    # An entry that the caller may mean too: it has this id, and another type or key.
    rival: str | None = None
    # Once a remembered job has been answered, its id can mean a later job again.
    answered: bool = False
    # Without the right to read the stream, an earlier outcome itself has to say whether the job is its duplicate.
    may_infer: bool = False
    # Its outcome is in this reply stream.
    reply_to: str | None = None


class Memory:
    """The newest job that a client has added with each id, so that the id alone is enough to wait for it."""

    def __init__(self) -> None:
        self._targets: OrderedDict[tuple[str, str], Target] = OrderedDict()

    def add(self, job: NewJob, ticket: Ticket) -> Target:
        queue, target = job.queue, Target(ticket.id, ticket, may_infer="ackline.dedup_ttl" not in job._fields)
        if ticket.id == ticket.entry_id:
            return target
        # There is no lock, since a forked child could inherit it locked. Each of these steps is atomic.
        earlier = self._targets.get((queue, ticket.id))
        if earlier and earlier.ticket and not earlier.answered:
            is_same = (earlier.ticket.type, earlier.ticket.key) == (ticket.type, ticket.key)
            target.rival = earlier.rival if is_same else earlier.ticket.entry_id
        self._targets[queue, ticket.id] = target
        with contextlib.suppress(KeyError):
            self._targets.move_to_end((queue, ticket.id))
        if len(self._targets) > _REMEMBERED:
            self._targets.popitem(last=False)
        return target

    def target(self, queue: str, id: str | Ticket) -> Target:
        return Target(id.id, id) if isinstance(id, Ticket) else self._targets.get((queue, id)) or Target(id)


def new_ticket(job: NewJob, entry_id: str | bytes) -> Ticket:
    return Ticket(job._id(entry_id), _text(entry_id), job.type, job._fields.get("key"), job._replaces)


def overwritten(id: str) -> UnknownOutcome:
    return UnknownOutcome(f"the outcome of the job {id} is gone, since a later job has had its id")


# It yields each method of redis-py to call, with its arguments, so that it serves both kinds of client.
# If the user has no right to XREAD, the reply is the error.
Search: TypeAlias = Generator[tuple[str, tuple[Any, ...]], Any, dict[str, Any] | None]


def search(stream: str, target: Target) -> Search:
    """Return the outcome of the job, of its original if it is a duplicate, or of the job that has replaced it."""

    def read(id: str) -> Search:
        data = yield "get", (f"{stream}:result:{id}",)
        return None if data is None else json.loads(data)

    if target.reply_to:
        reply = yield "xread", ({f"{stream}:reply:{target.reply_to}": 0},)
        if isinstance(reply, Exception):
            raise reply
        return json.loads(find_reply(reply) or "null")  # type: ignore[no-any-return]
    ticket, answered = target.ticket, target.answered
    outcome = yield from read(target.id)
    if ticket is None or ticket.id == ticket.entry_id:
        return outcome
    entry = _position(ticket.entry_id)
    if outcome and _position(outcome.get("entry_id", "0-0")) < entry:
        # A job that is no duplicate deletes the earlier outcome before it leaves the stream.
        is_open = ticket.replaces or not _is_alike(outcome, ticket)
        if not is_open:
            before = f"{entry[0]}-{entry[1] - 1}" if entry[1] else f"{entry[0] - 1}-{2**64 - 1}"
            reply = yield "xread", ({stream: before}, 1)
            if not isinstance(reply, Exception):
                is_open = _first_entry(reply) == ticket.entry_id
            elif target.may_infer:
                is_open = not _had_its_id(outcome, entry[0])
            else:
                reason = f"to see whether the job {ticket.id} is a duplicate, the Redis user needs +xread"
                raise StreamRefused(reason) from reply
        outcome = None if is_open else (yield from read(ticket.id))
    # This is read last, since a conflict is recorded before any later outcome of the id.
    if conflict := (yield from read(ticket.entry_id)):
        target.answered = True
        return conflict
    if outcome is None:
        return None
    if target.rival and (yield from read(target.rival)):
        raise UnknownOutcome(f"this client has added the id {ticket.id} with several types or keys, so pass a Ticket")
    target.answered = True
    is_alike = outcome.get("entry_id") == ticket.entry_id or _is_alike(outcome, ticket)
    is_later = _position(outcome.get("first_entry_id") or outcome.get("entry_id", "0-0")) > entry
    if is_later and not (answered and is_alike):
        raise overwritten(ticket.id)
    # If it is not alike, the job was a conflict whose own outcome has expired.
    return outcome if is_alike else None


def _is_alike(outcome: dict[str, Any], ticket: Ticket) -> bool:
    return (outcome.get("type"), outcome.get("key")) == (ticket.type, ticket.key)


def _had_its_id(outcome: dict[str, Any], milliseconds: int) -> bool:
    """By default, a success keeps its id for as long as its outcome is stored."""
    finished_at = round(datetime.fromisoformat(outcome["finished_at"]).timestamp() * 1000)
    return outcome["state"] == "succeeded" or finished_at > milliseconds


def _position(entry_id: str) -> tuple[int, int]:
    time, _, sequence = entry_id.partition("-")
    return int(time), int(sequence)


def _first_entry(response: Any) -> str | None:
    # redis-py nests the entries of XREAD differently for each protocol, and for some of its versions.
    entries = response and (next(iter(response.values())) if isinstance(response, dict) else response[0][1])
    while entries and isinstance(entries, list | tuple):
        entries = entries[0]
    return _text(entries) if entries else None


def _text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else value


def find_reply(response: object) -> Any:
    """Return the last one, since a job that is retried from the dead list replies again."""
    # redis-py nests the entries of XREAD differently for each protocol, and for some of its versions.
    if isinstance(response, dict):
        if data := response.get(b"result") or response.get("result"):
            return data
        response = list(response.values())
    if isinstance(response, list | tuple):
        return next(filter(None, map(find_reply, reversed(response))), None)
    return None
