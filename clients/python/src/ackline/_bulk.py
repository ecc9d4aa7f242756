"""Adds many jobs in chunks, and keeps track of which of them Redis has taken."""

from collections.abc import Iterable, Iterator, Sequence

from ._new_job import NewJob

_CHUNK_JOBS = 1000
_CHUNK_BYTES = 1 << 20


class EnqueueError(Exception):
    """`enqueue_many` did not add every job. Each job is in one of three groups, by its position among the jobs.

    `added` maps positions to ids. Redis did not answer for those in `uncertain`, and has none of those in `not_added`.
    """

    def __init__(self, added: dict[int, str], uncertain: list[int], not_added: list[int], reason: str) -> None:
        super().__init__(added, uncertain, not_added, reason)
        self.added = added
        self.uncertain = uncertain
        self.not_added = not_added
        self._reason = reason

    def __str__(self) -> str:
        groups = {"added": list(self.added), "may have been added": self.uncertain, "not added": self.not_added}
        parts = [f"{len(group)} {label}{_spans(group)}" for label, group in groups.items()]
        return f"not all jobs were enqueued: {', '.join(parts)}. {self._reason}"


def checked(jobs: Iterable[NewJob]) -> list[NewJob]:
    jobs = list(jobs)
    for position, job in enumerate(jobs):
        if not isinstance(job, NewJob):
            raise TypeError(f"jobs[{position}] is a {type(job).__name__}, and not a NewJob, so no job was added")
    return jobs


class Bulk:
    """One call of `enqueue_many`. The client sends each of its `chunks`, and passes the replies to `record`."""

    def __init__(self, jobs: list[NewJob]) -> None:
        self.ids: list[str] = []
        self._jobs = jobs

    def chunks(self) -> Iterator[list[NewJob]]:
        chunk: list[NewJob] = []
        size = 0
        for job in self._jobs:
            own = len(job._data) + sum(map(len, job._fields.values()))
            if chunk and (len(chunk) == _CHUNK_JOBS or size + own > _CHUNK_BYTES):
                yield chunk
                chunk, size = [], 0
            chunk.append(job)
            size += own
        if chunk:
            yield chunk

    def record(self, replies: Sequence[str | bytes | Exception]) -> None:
        """Take a chunk's replies, and raise EnqueueError if any is an error."""
        start = len(self.ids)
        errors = {start + at: reply for at, reply in enumerate(replies) if isinstance(reply, Exception)}
        added = {
            start + at: self._jobs[start + at]._id(reply)
            for at, reply in enumerate(replies)
            if not isinstance(reply, Exception)
        }
        if not errors:
            self.ids += added.values()
            return
        from redis import ResponseError  # A process that only runs jobs never loads redis-py.

        refused = [position for position, error in errors.items() if isinstance(error, ResponseError)]
        uncertain = [position for position, error in errors.items() if not isinstance(error, ResponseError)]
        unsent = range(start + len(replies), len(self._jobs))
        first = next(iter(errors.values()))
        reason = f"{type(first).__name__}: {first}"
        raise EnqueueError(dict(enumerate(self.ids)) | added, uncertain, [*refused, *unsent], reason) from first


def _spans(positions: list[int]) -> str:
    spans: list[list[int]] = []
    for position in positions:
        if spans and spans[-1][1] == position - 1:
            spans[-1][1] = position
        else:
            spans.append([position, position])
    shown = [str(first) if first == last else f"{first} to {last}" for first, last in spans[:5]]
    return f" ({', '.join(shown)}{', …' if len(spans) > 5 else ''})" if spans else ""
