"""The exceptions with which a task chooses how its run ends."""

from . import _values
from ._values import Duration


class PermanentError(Exception):
    """Raise it, or a subclass, to make the job dead without a retry."""


class Retry(Exception):
    """Raise it to fail this attempt, and to retry after `delay` in place of the backoff."""

    def __init__(self, delay: Duration, message: str = "the task asked for a retry") -> None:
        super().__init__(message)
        self.delay = _values.seconds("delay", delay)


class Snooze(Exception):
    """Raise it to run again after `delay` without spending an attempt. `throttle` also holds the queue."""

    def __init__(self, delay: Duration, reason: str = "", *, throttle: bool = False) -> None:
        super().__init__(reason)
        self.delay = _values.seconds("delay", delay)
        self.throttle = throttle


class Cancelled(BaseException):
    """Raised by `Job.raise_if_cancelled`. Like asyncio's own, it passes through `except Exception`."""


class CheckpointError(Exception):
    """The checkpoint was not saved."""
