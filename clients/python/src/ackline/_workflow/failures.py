"""Stores a step's exception as JSON, and makes it again for a replay. No constructor of the program's runs."""

import contextlib
import math
import types
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any

from pydantic_core import PydanticCustomError, ValidationError

from .. import _values
from .._errors import StepFailed
from .._link import Message
from .._outcome import Outcome, Unreadable
from .._trace import message_of
from . import classes

# With the outermost message, which takes at most 384 KiB, this stays below the worker's 1 MiB.
_SPACE = 512 << 10
_MAX_DEPTH = 16


def describe(error: Exception) -> Message:
    return _Writer().error(error, message_of(error), 0)


def restore(stored: Message, function: Callable[..., Any]) -> Exception:
    """`function` is that of the step."""
    return _Reader(function).error(stored)


class _LeftOut(Exception):
    """A value would not come back equal, or there is no space for it."""


class _Writer:
    """Lists and scalars stand for themselves. Every other value is an object with one member, which names its kind."""

    def __init__(self) -> None:
        self._space = _SPACE
        self._enclosing: set[int] = set()

    def error(self, error: Exception, message: str, depth: int) -> Message:
        details: Message = {"classes": classes.lineage(type(error))}
        self._enclosing.add(id(error))
        try:
            if isinstance(error, ExceptionGroup):
                details["title"] = self._optional(error.message, depth)
                details["members"] = self._members(error, depth)
            elif isinstance(error, ValidationError):
                lines = [[each["type"], each["loc"], each["msg"]] for each in error.errors()]
                details["title"], details["lines"] = self._optional(error.title, depth), self._optional(lines, depth)
            else:
                details["args"] = [self._optional(each, depth) for each in error.args[:100]]
            details["attributes"] = self._attributes(error, depth)
            details["cause"] = self._optional(error.__cause__, depth)
        finally:
            self._enclosing.discard(id(error))
        return {"class": type(error).__name__, "message": message, "python": details}

    def _members(self, group: ExceptionGroup[Exception], depth: int) -> list[Any]:
        # `except*` goes by the classes, so one member of each gets its space before the others do.
        members = list(enumerate(group.exceptions))
        firsts = {type(member): index for index, member in reversed(members)}
        members.sort(key=lambda each: firsts[type(each[1])] != each[0])
        written = {index: self._optional(member, depth) for index, member in members}
        return [written[index] for index in sorted(written) if written[index] is not None]

    def _attributes(self, error: Exception, depth: int) -> list[Any]:
        attributes = dict(vars(error))
        for name, slot in _slots(type(error)):
            with contextlib.suppress(AttributeError):
                # The built-in errors print a slot that was set to None differently from one that was never set.
                if (value := slot.__get__(error)) is not None or slot.__objclass__.__module__ != "builtins":
                    attributes[name] = value
        written = (self._optional([name, value], depth) for name, value in attributes.items())
        return [pair for pair in written if pair is not None]

    def _optional(self, value: object, depth: int) -> Any:
        space = self._space
        try:
            return self._value(value, depth + 1)
        except _LeftOut:
            self._space = space
            return None

    def _value(self, value: Any, depth: int) -> Any:
        self._take(12)
        kind = type(value)
        if value is None or kind is bool:
            return value
        if (kind is int and value.bit_length() <= 63) or (kind is float and math.isfinite(value)):
            self._take(12)
            return value
        if kind is str and len(value) <= self._space and _values.printable(value, _SPACE) == value:
            self._take(len(_values.encode(value)))
            return value
        if depth > _MAX_DEPTH:
            raise _LeftOut
        if kind is list:
            return [self._value(each, depth + 1) for each in value]
        if kind is tuple:
            return {"tuple": [self._value(each, depth + 1) for each in value]}
        if kind is dict:
            return {"dict": [[self._value(part, depth + 1) for part in item] for item in value.items()]}
        if kind is Outcome:
            return {"outcome": self._outcome(value, depth)}
        if issubclass(kind, Exception) and id(value) not in self._enclosing:
            message = message_of(value)
            self._take(len(_values.encode([message, kind.__name__, classes.lineage(kind)])) + 600)
            return {"error": self.error(value, message, depth)}
        raise _LeftOut

    def _outcome(self, outcome: Outcome, depth: int) -> Any:
        members = vars(outcome) | {"finished_at": outcome.finished_at.isoformat()}
        output = members.pop("output")
        return [self._value(members, depth + 1), self._optional([output], depth)]

    def _take(self, size: int) -> None:
        self._space -= size
        if self._space < 0:
            raise _LeftOut


class _Reader:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def error(self, stored: Message) -> Exception:
        message, details = stored.get("message") or "", stored.get("python") or {}
        for position, (module, qualname) in enumerate(details.get("classes", ())):
            if (found := classes.find(module, qualname, self._function)) is None:
                continue
            # A class may refuse to be subclassed, or to be made without its own constructor.
            with contextlib.suppress(Exception):
                if position == 0:
                    return self._of_class(found, message, details)
                error = self._make(classes.step_failed_from(found), details)
                vars(error).update({classes.MESSAGE: message, "class_name": stored.get("class")})
                return error
        return StepFailed(message, stored.get("class") or "")

    def _of_class(self, error_class: type[Exception], message: str, details: Message) -> Exception:
        error = self._make(error_class, details)
        if message_of(error) != message and details.get("args") == [None]:
            object.__setattr__(error, "args", (message,))
        if message_of(error) != message:
            # The class matters more than the message, since it decides which `except` runs.
            with contextlib.suppress(Exception):
                error = self._make(classes.with_fixed_message(error_class), details)
                vars(error)[classes.MESSAGE] = message
        return error

    def _make(self, error_class: type[Exception], details: Message) -> Exception:
        news = (vars(base).get("__new__") for base in error_class.__mro__)
        native_new = next(new for new in news if isinstance(new, types.BuiltinFunctionType))
        error: Exception
        if issubclass(error_class, ExceptionGroup):
            error = native_new(error_class, details["title"] or "", self._value(details["members"]))
        elif issubclass(error_class, ValidationError):
            lines: Any = [
                {"type": PydanticCustomError(kind, text), "loc": place, "input": None}
                for kind, place, text in self._value(details["lines"]) or ()
            ]
            error = error_class.from_exception_data(details["title"] or "", lines)
        else:
            error = native_new(error_class)
            object.__setattr__(error, "args", tuple(self._value(details.get("args", []))))
        slots = dict(_slots(error_class))
        for name, value in self._value(details["attributes"]):
            if name not in slots:
                vars(error)[name] = value
                continue
            with contextlib.suppress(AttributeError):  # Some are read-only.
                slots[name].__set__(error, value)
        if details["cause"] is not None:
            object.__setattr__(error, "__cause__", self._value(details["cause"]))
        return error

    def _value(self, stored: Any) -> Any:
        match stored:
            case list():
                return [self._value(each) for each in stored]
            case {"tuple": items}:
                return tuple(self._value(items))
            case {"dict": items}:
                return dict(self._value(items))
            case {"error": error}:
                return self.error(error)
            case {"outcome": [members, output]}:
                members = self._value(members)
                members["finished_at"] = datetime.fromisoformat(members["finished_at"])
                lost = Unreadable(f"the output of the job {members['id']} was not stored with the step's failure")
                return Outcome(**members, output=lost if output is None else self._value(output[0]))
        return stored


def _slots(error_class: type) -> Iterator[tuple[str, types.MemberDescriptorType]]:
    """Yield the attributes that are not in `__dict__`, such as the `errno` of an OSError."""
    for base in error_class.__mro__:
        for name, member in vars(base).items():
            if type(member) is types.MemberDescriptorType and not name.startswith("__") and name != "exceptions":
                yield name, member
