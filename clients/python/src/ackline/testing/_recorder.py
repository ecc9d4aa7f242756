"""Notes what a run tells the worker."""

import dataclasses
from concurrent.futures import Future
from typing import Any, Literal

from .._link import Message
from .._new_job import NewJob
from .._outcome import HasOutput, OutputField
from ._journal import Journal


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class Run(HasOutput):
    """What one run of a job did. A run that has `failed` would be retried, and a `dead` one would not.

    One that is `held` has disabled its key. With an `output_error`, reading `output` raises `OutputError`.
    `checkpoint` is what the next run would get.

    A workflow's run includes its calls, whose runs are in `children`. It is left `suspended` only if it cannot go on:
    it is `waiting_for` signals of these names, or a child has not ended.
    """

    job: NewJob
    id: str = ""
    attempt: int = 1
    state: Literal["succeeded", "failed", "dead", "snoozed", "suspended", "held"] = "failed"
    output: Any = OutputField()  # noqa: RUF009
    output_error: str | None = None
    exception: BaseException | None = None
    checkpoint: Any = None
    progress: list[Any] = dataclasses.field(default_factory=list)
    logs: list[str] = dataclasses.field(default_factory=list)
    follow_ups: list[NewJob] = dataclasses.field(default_factory=list)
    children: list["Run"] = dataclasses.field(default_factory=list)
    waiting_for: list[str] = dataclasses.field(default_factory=list)


class Recorder:
    def __init__(self, run: Run, journal: Journal) -> None:
        self._run = run
        self._journal = journal

    def send(self, message: Message) -> None:
        if message["op"] == "progress":
            self._run.progress.append(message["value"])
        else:
            self._run.logs.append(message["message"])

    def request(self, message: Message) -> Future[Message]:
        reply: Future[Message] = Future()
        if message["op"] == "checkpoint":
            self._run.checkpoint = message["value"]
            reply.set_result({"error": None})
        else:
            reply.set_result(self._journal.answer(message))
        return reply

    def wait(self, reply: Future[Message]) -> Message:
        return reply.result()
