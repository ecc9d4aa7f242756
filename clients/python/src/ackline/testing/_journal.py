"""Answers a workflow's requests as the worker would, except that no time has to pass."""

import copy
from collections import Counter, defaultdict, deque
from typing import Any, TypeAlias

from .._link import Message
from .._new_job import NewJob

# An operation, its name, and which use of that name it is.
_Use: TypeAlias = tuple[str, str, int]

_SUSPENDED: Message = {"status": "suspended"}


class Journal:
    """What one job has stored. `outcomes` is where its children's outcomes appear, by queue and id."""

    def __init__(self, id: str, outcomes: dict[tuple[str, str], Message]) -> None:
        self.signals: defaultdict[str, deque[Any]] = defaultdict(deque)
        self.new_children: deque[tuple[str, NewJob]] = deque()
        self.waiting_for: list[str] = []
        self.refusal: str | None = None
        self.started = False
        self._id = id
        self._outcomes = outcomes
        self._values: dict[_Use, Any] = {}
        self._calls: dict[_Use, list[tuple[str, str]]] = {}
        self._children = 0
        self._uses: Counter[tuple[str, str]] = Counter()

    def rewind(self) -> None:
        self.started = True
        self._uses.clear()
        self.waiting_for = []

    def answer(self, message: Message) -> Message:
        if message["op"] == "save_step":
            self._values[message["step"]] = copy.deepcopy(message["value"])
            return _ready(None)
        op, name = message["op"], message["name"]
        self._uses[op, name] += 1
        use = op, name, self._uses[op, name]
        if use in self._values or op == "sleep":
            return _ready(self._values.get(use))
        if op == "step":
            return {"status": "run", "step": use}
        if op == "call":
            return self._call(use, [each.job for each in message["jobs"]])
        if self.signals[name]:
            self._values[use] = {"payload": self.signals[name].popleft()}
        elif "timeout" in message:
            self._values[use] = None
        else:
            self.waiting_for.append(name)
            return _SUSPENDED
        return _ready(self._values[use])

    def _call(self, use: _Use, jobs: list[NewJob]) -> Message:
        if use not in self._calls:
            if any(job._fields.keys() & {"id", "after_batch"} for job in jobs):
                self.refusal = f"a job of the call {use[1]!r} has `id` or `after_batch`, which a called job cannot have"
                return _SUSPENDED
            self._calls[use] = [self._add_child(copy.copy(job)) for job in jobs]
        if not all(child in self._outcomes for child in self._calls[use]):
            return _SUSPENDED
        return _ready([self._outcomes[child] for child in self._calls[use]])

    def _add_child(self, job: NewJob) -> tuple[str, str]:
        self._children += 1
        id = f"{self._id}.{self._children}"
        # An earlier job with the parent's id may have had a child with this one.
        self._outcomes.pop((job.queue, id), None)
        self.new_children.append((id, job))
        return job.queue, id


def _ready(value: object) -> Message:
    # A copy, so that what the task does to a value is not there in the replay.
    return {"status": "ready", "value": copy.deepcopy(value)}
