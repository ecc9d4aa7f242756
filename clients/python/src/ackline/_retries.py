"""A task's own rules for its exceptions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias, TypedDict

from . import _values
from ._errors import DisableKey, PermanentError, Retry, Snooze
from ._values import Duration

Classes: TypeAlias = type[Exception] | tuple[type[Exception], ...]


class RetryOptions(TypedDict, total=False):
    """The options of a task that stay in its process."""

    retry_on: Classes
    give_up_on: Classes
    expected: Classes
    retry_delay: Callable[[int, Exception], Duration | None]


NAMES = frozenset(RetryOptions.__annotations__)


@dataclass(frozen=True, slots=True)
class RetryPolicy:
    retry_on: Classes = Exception
    give_up_on: Classes = ()
    expected: Classes = ()
    retry_delay: Callable[[int, Exception], Duration | None] | None = None

    def is_permanent(self, error: BaseException) -> bool:
        """With Ackline's own exceptions, the task has said what it wants."""
        if not isinstance(error, Exception) or isinstance(error, PermanentError | Retry | Snooze | DisableKey):
            return isinstance(error, PermanentError)
        errors = _leaves(error)
        return all(isinstance(each, self.give_up_on) or not isinstance(each, self.retry_on) for each in errors)

    def is_expected(self, error: BaseException) -> bool:
        return all(isinstance(each, self.expected) for each in _leaves(error))

    def delay(self, attempt: int, error: BaseException) -> str | None:
        """Return the wait that takes the place of the backoff, if there is one."""
        if isinstance(error, Retry):
            return _values.delay("delay", error.delay)
        if self.retry_delay is None or not isinstance(error, Exception):
            return None
        delay = self.retry_delay(attempt, error)
        return None if delay is None else _values.delay("the result of retry_delay", delay)


DEFAULT = RetryPolicy()


def policy_of(options: Mapping[str, Any]) -> RetryPolicy:
    """Check and collect those of a task's options that are about its exceptions."""
    own = {name: value for name, value in options.items() if name in NAMES}
    for name, value in own.items():
        if name == "retry_delay":
            if not callable(value):
                raise TypeError("retry_delay must be a function of the attempt and the error. A duration is a backoff")
            continue
        classes = own[name] = tuple(value) if isinstance(value, tuple | list) else (value,)
        if not all(isinstance(each, type) and issubclass(each, Exception) for each in classes):
            raise TypeError(f"{name} must be a class of exceptions, or a tuple of those")
    return RetryPolicy(**own)


def _leaves(error: BaseException) -> list[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        return [leaf for each in error.exceptions for leaf in _leaves(each)]
    return [error]
