"""The options that a task declares. The worker learns them in the hello, so they hold for every producer."""

from collections.abc import Callable, Mapping
from typing import TypedDict

from . import _values
from ._values import Duration


class WorkerOptions(TypedDict, total=False):
    """The options that only a task can declare, and not a single job."""

    kill_after: Duration | None
    max_snooze: Duration | None
    result_ttl: Duration | None
    max_crashes: int | None


_WRITERS: dict[str, Callable[[str, object], str | int]] = {
    "timeout": _values.timeout,
    "kill_after": _values.pause,
    "backoff": _values.pause,
    "max_backoff": _values.pause,
    "max_snooze": _values.pause,
    "result_ttl": _values.pause,
    "expires_in": _values.span,
    "max_attempts": _values.count,
    "max_crashes": _values.count,
    "at_most_once": _values.flag,
}
DECLARABLE = frozenset(_WRITERS)


def declare(options: Mapping[str, object]) -> dict[str, str | int]:
    """Check the options, and return them as the hello has them."""
    if unknown := options.keys() - DECLARABLE:
        raise TypeError(f"unknown option {min(unknown)!r}: the options are {', '.join(_WRITERS)}")
    return {name: _WRITERS[name](name, value) for name, value in options.items() if value is not None}
