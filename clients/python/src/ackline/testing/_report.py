"""What a test is told about a job."""

import dataclasses
from typing import Any, Literal

from .._new_job import NewJob
from .._outcome import HasOutput, OutputField


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class Run(HasOutput):
    """What one run of a job did. A run that has `failed` would be retried, and a `dead` one would not.

    One that is `held` has disabled its key. With an `output_error`, reading `output` raises `OutputError`.
    `checkpoint` is what the next run would get.

    A workflow's run includes its replays, and the runs of the jobs that it has called are in `children`. It is left
    `suspended` only if it cannot go on: it is `waiting_for` signals of these names, or a child has not ended.
    """

    job: NewJob
    id: str = ""
    attempt: int = 1
    state: Literal["succeeded", "failed", "dead", "snoozed", "suspended", "held", "cancelled", "expired"] = "failed"
    output: Any = OutputField()  # noqa: RUF009
    output_error: str | None = None
    exception: BaseException | None = None
    checkpoint: Any = None
    progress: list[Any] = dataclasses.field(default_factory=list)
    logs: list[str] = dataclasses.field(default_factory=list)
    follow_ups: list[NewJob] = dataclasses.field(default_factory=list)
    children: list["Run"] = dataclasses.field(default_factory=list)
    waiting_for: list[str] = dataclasses.field(default_factory=list)


class ReplayError(AssertionError):
    """The task has not taken the path of the journal that it was replayed against."""
