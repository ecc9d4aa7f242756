"""Turns a call into a payload, and a payload back into the arguments of a call."""

import base64
import functools
import inspect
import typing
from collections.abc import Callable
from inspect import Parameter
from typing import Any, TypeAlias

import pydantic
from pydantic_core import ArgsKwargs, ValidationError

from . import _values
from ._errors import PermanentError
from ._link import Message

Call: TypeAlias = tuple[tuple[Any, ...], dict[str, Any]]


class Arguments:
    """The payload is an object of the arguments by name, unless the only parameter is positional-only."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._signature = inspect.signature(function)
        kinds = [parameter.kind for parameter in self._signature.parameters.values()]
        self._whole = kinds == [Parameter.POSITIONAL_ONLY]
        if not self._whole and {Parameter.POSITIONAL_ONLY, Parameter.VAR_POSITIONAL} & set(kinds):
            raise TypeError(
                f"{function.__name__} cannot be a task: its parameters must have names that a payload can use, "
                "or it must have a single positional-only one that takes the whole payload"
            )

    def to_payload(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
        bound = self._signature.bind(*args, **kwargs)
        if self._whole:
            bound.apply_defaults()
            return bound.args[0]
        return dict(zip(self._signature.parameters, args, strict=False)) | kwargs

    def from_run(self, message: Message) -> Call:
        payload = message.get("payload")
        if message.get("payload_base64") is not None:
            payload = base64.b64decode(message["payload_base64"])
        elif self._takes_bytes:
            payload = _values.encode(payload)
        try:
            if self._whole:
                return self.validator(ArgsKwargs((payload,)))
            if payload is None or isinstance(payload, dict):
                return self.validator(ArgsKwargs((), payload))
            problem = f"it must be a JSON object of the arguments, not {type(payload).__name__}"
        except ValidationError as error:
            # Pydantic's own text quotes the input, which may hold secrets.
            problem = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        raise PermanentError(f"the payload does not fit {self._function.__name__}: {problem}")

    @functools.cached_property
    def validator(self) -> Callable[[ArgsKwargs], Call]:
        """Made late, since annotations may name classes that are defined after the task."""

        # It stands in for the function, so that a ValidationError inside a task stays an ordinary failure.
        def collect(*args: Any, **kwargs: Any) -> Call:
            return args, kwargs

        parameters = [
            parameter.replace(annotation=self._hints.get(name, Any))
            for name, parameter in self._signature.parameters.items()
        ]
        collect.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        collect.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        schema: Any = collect  # Pydantic takes a function here, which its own annotations leave out.
        return pydantic.TypeAdapter[Call](schema).validator.validate_python

    @functools.cached_property
    def _hints(self) -> dict[str, Any]:
        return typing.get_type_hints(self._function, include_extras=True)

    @functools.cached_property
    def _takes_bytes(self) -> bool:
        return self._whole and self._hints.get(next(iter(self._signature.parameters))) is bytes
