"""The exceptions with which a task chooses how its run ends."""

from . import _values
from ._outcome import Outcome, Unreadable
from ._values import Duration


class PermanentError(Exception):
    """Raise it, or a subclass, to make the job dead without a retry."""


class ChildFailed(PermanentError):
    """A called job did not succeed, or its output cannot be read. Unless it is caught, the caller is dead.

    `outcomes` has every job of the call in order, and `failed` has those that gave no output.
    """

    def __init__(self, name: str, outcomes: list[Outcome], failed: list[Outcome]) -> None:
        super().__init__(name, outcomes, failed)
        self.name = name
        self.outcomes = outcomes
        self.failed = failed

    def __str__(self) -> str:
        first = self.failed[0]
        problem = f"the job {first.id} is {first.state}"
        if isinstance(first._output, Unreadable):
            problem = first._output.reason
        count = f" for {len(self.failed)} of {len(self.outcomes)} jobs" if len(self.outcomes) > 1 else ""
        error = f": {first.error}" if first.error else ""
        return f"the call {self.name!r} failed{count}: {problem}{error}"


class StepFailed(Exception):
    """Stands in for a step's stored exception in a replay, if this process does not have that exception's class.

    It has the same message, and `class_name` names the class. It is also an instance of the nearest base that is known.
    """

    def __init__(self, message: str, class_name: str) -> None:
        super().__init__(message)
        self.class_name = class_name


class Retry(Exception):
    """Raise it to fail this attempt, and to retry after `delay` in place of the backoff."""

    def __init__(self, delay: Duration, message: str = "the task asked for a retry") -> None:
        super().__init__(message)
        self.delay = _values.seconds("delay", delay)


class Snooze(Exception):
    """Raise it to run again after `delay` without spending an attempt. `throttle` also slows the queue."""

    def __init__(self, delay: Duration, reason: str = "", *, throttle: bool = False) -> None:
        super().__init__(reason)
        self.delay = _values.seconds("delay", delay)
        self.throttle = throttle


class DisableKey(Exception):
    """Raise it to disable the job's key, which holds its jobs until it is resumed. A job without a key is dead."""


class Cancelled(BaseException):
    """Raised by `Job.raise_if_cancelled`, and at a timeout. It passes through `except Exception`."""


class Suspended(BaseException):
    """Ends the run of a workflow that has to wait. It passes through `except Exception`, and should not be caught."""


class Verdict(Exception):
    """Ends a run with an error and with these members of `fail`, for a framework that decides on retries itself."""

    def __init__(self, error: BaseException, **members: object) -> None:
        super().__init__(error)
        self.error = error
        self.members = members


class CheckpointError(Exception):
    """The checkpoint was not saved."""


def unknown_arguments(task: str, names: list[str]) -> Snooze:
    """As with an unknown type, a newer version that knows them may be rolling out."""
    return Snooze(5, _values.printable(f"{task} does not know the argument {', '.join(names)}", 1000))


def deciding_error(error: BaseException) -> BaseException:
    """A TaskGroup wraps what its tasks raise, which should not change how the job ends."""
    while isinstance(error, BaseExceptionGroup):
        if all(error.split(kind)[1] is not None for kind in ((PermanentError, DisableKey), Snooze, Retry)):
            break
        error = error.exceptions[0]
    return error


def is_suspension(error: object) -> bool:
    """A suspension ends every branch of a workflow, and the task need not collect it from each."""
    return isinstance(error, Suspended) or (isinstance(error, BaseExceptionGroup) and error.split(Suspended)[1] is None)
