"""Finds the priority and the tags of a called job, which the engine does not tell."""

from collections import Counter, defaultdict
from typing import TypeAlias

from .. import _values
from .._link import Message
from .._new_job import NewJob

_Likeness: TypeAlias = tuple[str, str | None, str | None, bytes]


class Calls:
    """The jobs that one workflow has called. Of those that are alike, the nth to start stands for the nth call."""

    def __init__(self) -> None:
        self._generation = 0
        self._jobs: defaultdict[_Likeness, list[NewJob]] = defaultdict(list)
        self._started: Counter[_Likeness] = Counter()

    def begin_run(self, generation: int) -> None:
        """A replay makes the earlier calls again."""
        self._jobs.clear()
        if generation != self._generation:
            self._generation = generation
            self._started.clear()

    def note(self, request: Message) -> None:
        candidates = (each["job"] for each in request.get("of", ()) if "job" in each)
        for called in (*request.get("jobs", ()), *candidates):
            self._jobs[_likeness(called.job)].append(called.job)

    def take(self, child: NewJob) -> NewJob | None:
        likeness = _likeness(child)
        jobs, position = self._jobs[likeness], self._started[likeness]
        self._started[likeness] += 1
        return jobs[position] if position < len(jobs) else None


def _likeness(job: NewJob) -> _Likeness:
    data = _values.encode(job.payload) if job._is_json else job._data
    return job.queue, job.type, job._fields.get("key"), data
