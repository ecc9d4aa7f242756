"""Finds an exception's class by its name, among those that the process has already."""

import functools
import inspect
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

from .._errors import StepFailed

_STAND_IN = "_ackline_stand_in"
MESSAGE = "_ackline_message"


def lineage(error_class: type) -> list[list[str]]:
    """Return the module and the qualified name of the class, and then those of its bases."""
    bases = (each for each in error_class.__mro__ if issubclass(each, Exception) and each is not Exception)
    return [[str(each.__module__), each.__qualname__] for each in bases if _STAND_IN not in vars(each)] or [
        ["builtins", "Exception"]
    ]


def find(module: str, qualname: str, function: Callable[..., Any]) -> type[Exception] | None:
    """`function` is the step's. It helps to choose among the classes that each run of a task defines again."""
    found: Any = sys.modules.get(module)
    for name in qualname.split("."):
        # getattr could make a lazy module import something.
        found = vars(found).get(name) if issubclass(type(found), types.ModuleType | type) else None
    if issubclass(type(found), type) and issubclass(found, Exception) and found.__qualname__ == qualname:
        return found  # type: ignore[no-any-return]
    matches = [
        each
        for each in _subclasses(Exception)
        if each.__qualname__ == qualname and each.__module__ == module and _STAND_IN not in vars(each)
    ]
    if len(matches) > 1:
        by_id = {id(each): each for each in matches}
        return next((by_id[id(value)] for value in _in_scope(function) if id(value) in by_id), matches[-1])
    return matches[0] if matches else None


def with_fixed_message(base: type) -> type[Exception]:
    """Return a subclass of the same name, for an error whose own `__str__` needs something that was not stored."""
    return _stand_in(base)


def step_failed_from(base: type) -> type[Exception]:
    """Return a `StepFailed` that is also caught as a base of the class that is missing."""
    return _stand_in(StepFailed, base)


@functools.lru_cache(128)
def _stand_in(*bases: type) -> type[Exception]:
    named_as = bases[0]
    members = {
        "__module__": named_as.__module__,
        "__qualname__": named_as.__qualname__,
        "__str__": lambda self: vars(self).get(MESSAGE, ""),
        _STAND_IN: True,
    }
    return types.new_class(named_as.__name__, bases, exec_body=lambda namespace: namespace.update(members))


def _subclasses(base: type[Exception]) -> Iterator[type[Exception]]:
    """Of the classes with the same base, the newest comes last."""
    for each in type.__subclasses__(base):
        yield each
        yield from _subclasses(each)


def _in_scope(function: Callable[..., Any]) -> Iterator[object]:
    """Yield what the step's callers have in their variables, and what its function has closed over."""
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_globals.get("__package__") != __package__:
            yield from list(frame.f_locals.values())
        frame = frame.f_back
    pending: list[object] = [function]
    seen: set[int] = set()
    while pending:
        value = pending.pop()
        if id(value) in seen:
            continue
        seen.add(id(value))
        yield value
        if type(value) is functools.partial:
            pending += (value.func, *value.args, *value.keywords.values())
        elif type(value) is types.FunctionType:
            pending += (cell.cell_contents for cell in value.__closure__ or () if _is_filled(cell))


def _is_filled(cell: types.CellType) -> bool:
    try:
        _ = cell.cell_contents
    except ValueError:
        return False
    return True
