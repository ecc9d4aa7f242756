"""How a task's function is called, through whatever decorators wrap it."""

import enum
import inspect
from collections.abc import Callable, Iterator
from inspect import Parameter, Signature
from typing import Any

from ._codec.hints import signature

_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


class Style(enum.Enum):
    PLAIN = enum.auto()
    ASYNC = enum.auto()
    # A plain wrapper around an async function. It may return the coroutine, or run that in a loop of its own.
    WRAPPED = enum.auto()


def layers(function: Callable[..., Any]) -> Iterator[Callable[..., Any]]:
    """Yield a function, and each that it wraps with `functools.wraps`."""
    yield function
    if (inner := getattr(function, "__wrapped__", None)) is not None:
        yield from layers(inner)


def style(function: Callable[..., Any]) -> Style:
    is_async = [any(map(inspect.iscoroutinefunction, (each, type(each).__call__))) for each in layers(function)]
    return Style.ASYNC if is_async[0] else Style.WRAPPED if any(is_async) else Style.PLAIN


def takes_whole_payload(parameters: Signature) -> bool:
    return [each.kind for each in parameters.parameters.values()] == [Parameter.POSITIONAL_ONLY]


def takes_no_keywords(function: Callable[..., Any]) -> bool:
    """Whether a wrapper passes on `*args` alone."""
    kinds = ({each.kind for each in _own(layer).parameters.values()} for layer in layers(function))
    return any(Parameter.VAR_POSITIONAL in each and Parameter.VAR_KEYWORD not in each for each in kinds)


def call_signature(function: Callable[..., Any]) -> Signature:
    """Return what callers pass. `inspect.signature` gives the innermost function's, which a wrapper may change."""
    wrapped = getattr(function, "__wrapped__", None)
    if wrapped is None or hasattr(function, "__signature__") or inspect.ismethod(function):
        return signature(function)
    own, inner = _own(function), call_signature(wrapped)
    named = [each for each in own.parameters.values() if each.kind not in _VARIADIC]
    if len(named) == len(own.parameters):
        is_same = list(own.parameters) == list(inner.parameters) or (takes_whole_payload(inner) and len(named) == 1)
        return inner if is_same else own
    added = [each for each in named if each.name not in inner.parameters]
    if takes_whole_payload(inner):
        return inner
    try:
        return Signature(sorted([*added, *inner.parameters.values()], key=lambda each: each.kind))
    except ValueError:
        return inner


def _own(function: Callable[..., Any]) -> Signature:
    try:
        return signature(function, follow_wrapped=False)
    except ValueError:  # A wrapper that is written in C, such as functools.cache.
        return Signature([Parameter("args", Parameter.VAR_POSITIONAL), Parameter("kwargs", Parameter.VAR_KEYWORD)])
