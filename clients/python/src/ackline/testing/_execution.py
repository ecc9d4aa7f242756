"""One call of a task's function."""

from collections.abc import Callable

from pydantic_core import from_json

from .._job import Job
from .._link import Message, Reply
from .._run import Ending
from ._calls import Calls
from ._engine import Engine
from ._report import Run


class Execution:
    """The task's link. It notes progress, logs and checkpoints in the `Run`, and leaves the rest to the engine."""

    def __init__(self, run: Run, message: Message, line: bytes, engine: Callable[[], Engine], calls: Calls) -> None:
        self.run = run
        self.job = Job(message, line, self)
        # The message that has ended the run, without its follow-ups.
        self.ending: Message = {}
        self._engine = engine
        self._calls = calls

    def end(self, ending: Ending) -> None:
        self.ending, self.run.exception = from_json(ending[0]), ending[1]
        self.ending.pop("follow_ups", None)
        if self.ending["op"] == "fail" and "disable_key" not in self.ending and self.job.cancel_reason is None:
            self.run.checkpoint = None

    def send(self, message: Message) -> None:
        if message["op"] == "progress":
            self.run.progress.append(message["value"])
        elif message["op"] == "log":
            self.run.logs.append(message["message"])
        else:
            self._engine().send(message)

    def request(self, message: Message) -> Reply:
        if message["op"] != "checkpoint":
            self._calls.note(message)
            return self._engine().request(message)
        self.run.checkpoint = message["value"]
        reply = Reply(0)
        reply.set_result({"error": None})
        return reply

    def wait(self, reply: Reply) -> Message:
        return reply.result()

    def forget(self, reply: Reply) -> None:
        self._engine().forget(reply)
