"""Works out from the replies and the handlers' records what became of each entry.

An entry has one life, and one more each time it is retried from the dead. A life ends with a
reply. That is the entry's own outcome, or another's if it was a duplicate or was superseded.
"""

import json
import re
from dataclasses import dataclass, field
from datetime import datetime

from history import NEVER, Entry, Worker, position, time_in

# Redis's times are cut to whole milliseconds.
SLACK = 2
FAILURES = {"fail", "fail_for_long", "timeout"}


@dataclass(eq=False)
class Run:
    token: str
    id: str
    key: str | None
    worker: Worker
    start: float
    end: float
    # None if its process was killed.
    ending: str | None
    notes: dict
    # The worker took the job between this and `start`.
    earliest: float = 0
    # Whether Redis has surely been told how it ended.
    is_settled: bool = False
    # None for a copy that `rerun` has made.
    entry: Entry | None = None

    def __repr__(self):
        return self.token if self.entry else f"a copy of {self.token}"

    @property
    def generation(self):
        """How often its job had continued as new."""
        key = re.sub(r"-edit\d+", "", self.notes["given"]["idempotency_key"])
        return int((key.split("-") + ["0"])[2])

    @property
    def version(self):
        """What differs between the runs of one entry that have different idempotency keys."""
        return self.generation, self.notes["given"]["payload"].get("edit")

    @property
    def cleans_up(self):
        return self.notes["given"].get("cancelled", False)


@dataclass(eq=False)
class Life:
    entry: Entry
    # It began between these two.
    sent: float
    answered: float
    outcome: dict
    owner: Entry | None
    finished: float
    revivals: list = field(default_factory=list)
    runs: list = field(default_factory=list)

    def __repr__(self):
        return self.entry.token

    @property
    def state(self):
        return self.outcome.get("state")

    @property
    def is_own(self):
        return self.owner is self.entry

    @property
    def is_first(self):
        return self is self.entry.lives[0]

    def surely_spans(self, event):
        return self.answered <= event.sent and self.finished > event.answered + SLACK

    def may_meet(self, event):
        return self.sent <= event.answered and self.finished >= event.sent - SLACK


def parse_time(text):
    return datetime.fromisoformat(text).timestamp() * 1000


def stands_for(outcome, entry):
    if not entry.entry_id:
        return False
    last = outcome.get("entry_id", entry.entry_id)
    first = outcome.get("first_entry_id", last)
    return position(first) <= position(entry.entry_id) <= position(last)


def token_in(outcome):
    found = re.search(r"<(\w+)>", json.dumps([outcome["output"], outcome["error"]]))
    return found and found[1]


def same_outcome(one, other):
    names = ("id", "entry_id", "state", "finished_at")
    return all(one.get(name) == other.get(name) for name in names)


def is_copy(outcome, original):
    """A success is put together anew for a duplicate, if its result key has gone."""
    succeeded = outcome["state"] == original["state"] == "succeeded"
    return succeeded or same_outcome(outcome, original)


def owner_of(history, outcome):
    for entry in history.entries:
        if entry.entry_id == outcome.get("entry_id", outcome["id"]):
            return entry
    sharers = [
        entry
        for entry in history.entries
        if any(same_outcome(outcome, reply) for reply in entry.replies)
    ]
    # The outcomes of earlier releases have no entry id.
    named = [entry for entry in history.entries if entry.token == token_in(outcome)]
    if outcome["state"] == "succeeded" and not named:
        named = [
            entry
            for entry in reversed(history.with_id(outcome["id"]))
            for reply in entry.replies
            if reply["state"] == "succeeded" and token_in(reply) == entry.token
            if reply["told_at"] <= outcome.get("told_at", NEVER) + SLACK
        ]
    replacing = [entry for entry in reversed(sharers) if entry.replaces and entry.valid]
    return next(iter(named + replacing + sharers), None)


def reconstruct(history):
    for entry in list(history.entries):
        entry.replies = history.replies[entry.token]
        add_offspring(history, entry)
    for entry in history.entries:
        learn_entry_id(history, entry)
    read_runs(history)
    for entry in history.entries:
        divide(history, entry)
    for run in history.runs:
        run.earliest = earliest_take(history, run)
        run.is_settled = is_settled(history, run)


def learn_entry_id(history, entry):
    """A bulk request that ends in an error gives no entry ids."""
    for reply in entry.replies[:1] if not entry.entry_id else []:
        if owner_of(history, reply) is entry:
            entry.entry_id = reply.get("entry_id")


def add_offspring(history, parent):
    """A follow-up or a child is known by its reply, which has the time at which it was added."""
    for kind, token in parent.offspring.items():
        if replies := history.replies[token]:
            entry_id = replies[0]["id"]
            at = time_in(entry_id)
            entry = Entry(token, parent.payload[kind], {}, at, at + SLACK)
            entry.entry_id, entry.parent, entry.replies = entry_id, parent, replies
            history.entries.append(entry)


def read_runs(history):
    entries = {entry.token: entry for entry in history.entries}
    copies = {call.body["id"] for call in history.successful("rerun")}
    ends = {e["run"]: e for e in history.events if e["event"] == "end"}
    for start in (e for e in history.events if e["event"] == "start"):
        worker, end = history.workers[start["worker"]], ends.get(start["run"], {})
        ended = end.get("at") or max(start["at"], worker.signalled or start["at"])
        seen = start["token"], start["given"]["id"], start["given"]["key"]
        run = Run(*seen, worker, start["at"], ended, end.get("ending"), start | end)
        run.entry = None if run.id in copies else entries.get(run.token)
        history.runs.append(run)
    history.runs.sort(key=lambda run: run.start)


def divide(history, entry):
    """Leaves any runs after the last reply in the last life, where a promise finds them."""
    runs = [run for run in history.runs if run.entry is entry]
    for outcome in entry.replies or [{}]:
        owner = owner_of(history, outcome) if outcome else None
        finished = time_of_ending(entry, owner, outcome)
        life = Life(entry, entry.sent, entry.answered, outcome, owner, finished)
        is_last = len(entry.lives) + 1 >= len(entry.replies)
        life.runs = [run for run in runs if is_last or run.start < life.finished + 1]
        runs = runs[len(life.runs) :]
        if entry.lives:
            date_revival(history, life, entry.lives[-1].finished)
        entry.lives.append(life)


def time_of_ending(entry, owner, outcome):
    """A duplicate can be told long after its original has ended."""
    is_older = owner and not entry.precedes(owner)
    own = [r for r in owner.replies if is_copy(outcome, r)] if is_older else []
    return (own or [outcome])[0].get("told_at", NEVER)


def date_revival(history, life, died):
    alive_by = life.runs[0].start if life.runs else life.finished + SLACK
    life.revivals = [
        call
        for call in history.successful("retry", "retry_dead", "replay")
        if call.covers(life.entry) and call.body.get("count", 1)
        if call.answered >= died and call.sent <= alive_by
    ]
    life.sent = min((call.sent for call in life.revivals), default=died)
    life.answered = max((call.answered for call in life.revivals), default=alive_by)


def earliest_take(history, run):
    bounds = [run.worker.started]
    if run.entry:
        bounds += [life.sent for life in run.entry.lives if run in life.runs]
        bounds += [other.end for other in run.entry.runs if other.start < run.start]
    bounds += [
        snapshot.sent
        for snapshot in history.snapshots
        if snapshot.answered < run.start and run.id not in snapshot.running
    ]
    return min(max(bounds), run.start)


def is_settled(history, run):
    """A worker that is told to stop discounts a failure that came just before."""
    if run.worker.signalled is None:
        return run.ending is not None
    return any(
        run.end < snapshot.sent and snapshot.answered < run.worker.signalled
        for snapshot in history.snapshots
        if run.id not in snapshot.running
    )
