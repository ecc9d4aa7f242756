"""Turns a call into a payload, and a payload back into the arguments of a call."""

import base64
import functools
import json
from collections.abc import Callable
from decimal import Decimal
from inspect import Parameter, Signature
from typing import Any, TypeAlias

import pydantic
from pydantic_core import from_json

from . import _signature
from ._codec import DecodeError, EncodeError, hints, notes
from ._codec.arguments import ArgumentsCodec
from ._codec.visitor import visit
from ._errors import PermanentError, unknown_arguments
from ._job import Job
from ._new_job import Payload

Call: TypeAlias = tuple[tuple[Any, ...], dict[str, Any]]


class Arguments:
    """The payload is an object of the arguments by name, unless the only parameter is positional-only."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._name = getattr(function, "__name__", type(function).__name__)
        self._declared = _signature.call_signature(function)
        self._whole = _signature.takes_whole_payload(self._declared)
        self._by_position = _signature.takes_no_keywords(function)
        kinds = {parameter.kind for parameter in self._declared.parameters.values()}
        if not self._whole and {Parameter.POSITIONAL_ONLY, Parameter.VAR_POSITIONAL} & kinds:
            raise TypeError(
                f"{self._name} cannot be a task: its parameters must have names that a payload can use, "
                "or it must have a single positional-only one that takes the whole payload"
            )

    def to_payload(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Payload:
        codec, bound = self.codec, self._signature.bind(*args, **kwargs)
        if not self._whole:
            data, taken = codec.encode_with_notes(
                dict(zip(self._signature.parameters, args, strict=False)) | kwargs, ""
            )
            return Payload(data, notes=taken)
        bound.apply_defaults()
        [(name, value)] = bound.arguments.items()
        if isinstance(value, bytes | bytearray | memoryview):
            if not self.is_raw:
                if _may_be_json(bytes(value)):
                    raise EncodeError(name, "is bytes that would be read as JSON. Annotate it as just `bytes`")
                codec.check(bytes(value), bytes(value), name)
            return Payload(bytes(value), is_json=False)
        if self.is_raw:
            raise EncodeError(name, f"has the type {type(value).__name__}, and would arrive as bytes. Encode it first")
        data, taken = codec.encode_with_notes(value, name)
        return Payload(data, notes=taken)

    def from_job(self, job: Job) -> Call:
        payload = self._payload(job)
        if self._whole:
            return (self._decode(payload, job, next(iter(self._declared.parameters))),), {}
        if payload is not None and not isinstance(payload, dict):
            problem = f"it must be a JSON object of the arguments, not {type(payload).__name__}"
            raise PermanentError(f"the payload does not fit {self._name}: {problem}")
        kwargs = self._decode(payload or {}, job, "")
        if self._by_position:
            bound = self._signature.bind(**kwargs)
            return bound.args, bound.kwargs
        return (), kwargs

    def _payload(self, job: Job) -> Any:
        if (encoded := job._message.get("payload_base64")) is not None:
            return base64.b64decode(encoded)
        if self.codec.has_decimals:
            return json.loads(job._line, parse_float=_number).get("payload")
        return job._message.get("payload")

    def _decode(self, payload: Any, job: Job, name: str) -> Any:
        try:
            value = self.codec.decode(payload, name)
        except DecodeError as error:
            if error.unknown:
                raise unknown_arguments(self._name, error.unknown) from None
            raise PermanentError(f"the payload does not fit {self._name}: {error}") from None
        if self.codec.has_decimals:
            value = visit(value, "", _LongNumber, lambda number, _: float(number))
        return value if job._notes is None else notes.apply(value, from_json(job._notes))

    # These are made late, since annotations may name classes that are defined after the task.

    @functools.cached_property
    def codec(self) -> ArgumentsCodec:
        try:
            return ArgumentsCodec(list(self._signature.parameters.values()), whole=self._whole)
        except Exception as error:
            raise TypeError(f"the annotations of {self._name} cannot be used for a payload: {error}") from error

    @functools.cached_property
    def is_raw(self) -> bool:
        """Whether the function takes the payload's bytes."""
        return self._whole and next(iter(self._signature.parameters.values())).annotation is bytes

    @functools.cached_property
    def _signature(self) -> Signature:
        parameters = [
            parameter.replace(annotation=hints.evaluate(self._function, parameter.annotation))
            for parameter in self._declared.parameters.values()
        ]
        if hasattr(self._function, "__wrapped__") and not self._whole:
            # What no payload can hold, such as a database session, is for the wrapper to supply.
            parameters = [each for each in parameters if not _is_opaque(each)]
        return Signature(parameters)


def _is_opaque(parameter: Parameter) -> bool:
    try:
        ArgumentsCodec([parameter], whole=False)
    except pydantic.PydanticSchemaGenerationError:
        return True
    return False


def _may_be_json(data: bytes) -> bool:
    try:
        json.loads(data, parse_int=str)
    except ValueError:
        return False
    except RecursionError:
        pass
    return True


class _LongNumber(float):
    """A number with more digits than a float holds. Pydantic makes a Decimal from the `str` of a float."""

    text: str

    def __str__(self) -> str:
        return self.text


def _number(text: str) -> float:
    number = float(text)
    if Decimal(repr(number)) == Decimal(text):
        return number
    long = _LongNumber(text)
    long.text = text
    return long
