"""What was seen while a scenario ran. Times are Unix milliseconds.

The moment at which something took effect is not known. It lies between `sent` and `answered`.
"""

import math
from dataclasses import dataclass, field

NEVER = math.inf


def position(entry_id):
    return tuple(map(int, entry_id.split("-")))


def time_in(entry_id):
    return position(entry_id)[0]


@dataclass(eq=False)
class Entry:
    token: str
    fields: dict
    payload: dict
    sent: float
    answered: float = NEVER
    valid: bool = True
    entry_id: str | None = None
    # What the API answered, if it was asked.
    duplicate: bool | None = None
    original: str | None = None
    # The entries before it in the same request.
    bulk_before: list = field(default_factory=list)
    parent: "Entry | None" = None
    replies: list = field(default_factory=list)
    lives: list = field(default_factory=list)

    def __repr__(self):
        return self.token

    @property
    def id(self):
        return self.fields.get("id")

    @property
    def key(self):
        return self.fields.get("key")

    @property
    def kind(self):
        return self.fields.get("type"), self.key

    @property
    def replaces(self):
        return "ackline.replace" in self.fields or "ackline.debounce" in self.fields

    @property
    def is_workflow(self):
        return "workflow" in self.payload or "child" in self.payload

    @property
    def offspring(self):
        """The tokens of the jobs that its handler adds."""
        kinds = [kind for kind in ("follow_up", "child") if kind in self.payload]
        return {kind: f"{self.token}_{kind}" for kind in kinds}

    @property
    def is_child(self):
        return self.token.endswith("_child")

    @property
    def is_signal(self):
        return "ackline.signal" in self.fields

    @property
    def is_conflict(self):
        first = self.replies[0] if self.replies else {}
        renamed = self.id and first.get("id") not in (None, self.id)
        return bool(self.valid and renamed)

    @property
    def is_sound(self):
        return self.valid and not self.is_conflict

    @property
    def runs(self):
        return [run for life in self.lives for run in life.runs]

    def precedes(self, other):
        return self.answered <= other.sent or self in other.bulk_before


@dataclass(eq=False)
class Call:
    do: str
    sent: float
    answered: float = NEVER
    status: int | None = None
    body: dict = field(default_factory=dict)
    # An id or an entry id.
    target: str | None = None
    key: str | None = None
    before: float = NEVER
    details: dict = field(default_factory=dict)

    def __repr__(self):
        words = [self.do, self.target or self.key, f"({self.status})"]
        return " ".join(filter(None, words))

    @property
    def ok(self):
        return self.status is not None and self.status < 300

    def covers(self, entry):
        if self.target:
            return self.target in (entry.id, entry.entry_id)
        added = time_in(entry.entry_id) if entry.entry_id else entry.sent
        return self.key in (None, entry.key) and added < self.before


@dataclass
class Worker:
    started: float
    settings: dict
    signalled: float | None = None
    killed: bool = False


@dataclass
class Snapshot:
    """The ids of the jobs that workers held."""

    sent: float
    answered: float
    running: set


@dataclass
class History:
    scenario: dict
    entries: list = field(default_factory=list)
    conflicts_refused: list = field(default_factory=list)
    calls: list = field(default_factory=list)
    workers: list = field(default_factory=list)
    snapshots: list = field(default_factory=list)
    events: list = field(default_factory=list)
    runs: list = field(default_factory=list)
    # What the steps themselves found wrong, as pairs of a promise and a text.
    findings: list = field(default_factory=list)
    drain_began: float = NEVER
    drained: bool = False
    totals: dict = field(default_factory=dict)
    replies: dict = field(default_factory=dict)
    results: dict = field(default_factory=dict)
    dead: list = field(default_factory=list)
    alerts: list = field(default_factory=list)
    disablings: list = field(default_factory=list)

    def calls_of(self, *names):
        return [call for call in self.calls if call.do in names]

    def successful(self, *names):
        return [call for call in self.calls_of(*names) if call.ok]

    def with_id(self, id):
        return [entry for entry in self.entries if id and entry.id == id]

    def lives(self):
        return [life for entry in self.entries for life in entry.lives]

    def ever_set(self, name):
        return any(worker.settings.get(name) for worker in self.workers)
