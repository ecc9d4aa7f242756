"""Encodes a value by its annotation, and proves by decoding it that it will arrive equal."""

import functools
import marshal
from collections.abc import Callable, Sequence
from typing import Any

import pydantic
from pydantic_core import (
    SchemaSerializer,
    SchemaValidator,
    ValidationError,
    core_schema,
    from_json,
    to_json,
)

from . import hints, schemas
from .comparison import Comparison
from .errors import DecodeError, EncodeError
from .schemas import Schema
from .writer import MAX_DEPTH, NO_GUIDE, TOO_DEEP, Writer

_UNGUIDED = Writer(guided=False), Writer(guided=False, sparse=True)
_VERBATIM = Writer(verbatim=True)
# The ways to write each kind of value, best first. An output is also for readers that know no defaults or aliases.
ARGUMENTS = (Writer(), Writer(sparse=True), *_UNGUIDED, _VERBATIM)
OUTPUT = (
    Writer(verbatim=True, public=True),
    Writer(public=True, discreet=True),
    Writer(discreet=True),
    Writer(sparse=True, discreet=True),
    _VERBATIM,
)
STORED = (Writer(sparse=True), Writer(guided=False, sparse=True), Writer(), Writer(guided=False), _VERBATIM)

DECLARE = "Pass the declared type, or declare this one with an annotation or as_type"
_PARSER_DEPTH = 200


class Codec:
    """The JSON form of one annotation."""

    def __init__(self, schema: Schema, advice: str = DECLARE, *, subclasses: bool = False) -> None:
        nodes = list(schemas.nodes(schema))
        self.is_declared = schema["type"] != "any"
        self._validator = SchemaValidator(schema)
        self._serializer = SchemaSerializer(schema)
        self._is_strict = any(node.get("strict") or node.get("config", {}).get("strict") for node in nodes)
        has_aliases = any(node.get("serialization_alias") not in (None, node.get("validation_alias")) for node in nodes)
        self._rename = schemas.Renamer(schema) if has_aliases else None
        self._comparison = Comparison(advice, True, True) if subclasses else comparison_for(schema, advice)

    def encode(self, value: object, name: str, writers: Sequence[Writer] = STORED) -> bytes:
        """Return the value as JSON, or raise EncodeError. `name` starts the path of a field."""
        return self._encode_builtins(value) or self._encode_any(value, name, writers)

    def decode(self, data: Any, name: str) -> Any:
        """Return plain JSON values as the declared type, or raise DecodeError. It may change `data`."""
        if not self.is_declared:
            return data
        if self._rename is not None:
            self._rename(data)
        try:
            return self._validator.validate_python(data)
        except ValidationError as error:
            refusal = DecodeError(name, error)
        if self._is_strict and not isinstance(data, bytes):
            # A strict model takes a date or a tuple in its JSON form only from JSON text.
            try:
                return self._validator.validate_json(to_json(data))
            except ValidationError as error:
                refusal = DecodeError(name, error)
        raise refusal

    def check(self, value: object, data: Any, name: str) -> None:
        """Raise EncodeError unless `data` is decoded as `value`."""
        try:
            arrived = self.decode(data, name)
        except DecodeError as error:
            problem = f"does not fit its declared type. {error.problem}. Change the value or the type"
            raise EncodeError(error.path, problem) from None
        self._compare(value, arrived, name)

    def _compare(self, value: Any, arrived: Any, name: str) -> None:
        self._comparison.check(value, arrived, name)

    def _given(self, value: Any, arrived: Any) -> Any:
        """Return the part of what has arrived that stands for the value."""
        return arrived

    def _encode_builtins(self, value: object) -> bytes | None:
        """The usual case, with no loop in Python. marshal takes only built-in types, and tells 1 from 1.0 and True."""
        try:
            # Later versions of the format also record which objects are shared.
            sent = marshal.dumps(value, 2)  # type: ignore[arg-type]
            data = to_json(value)
            return data if marshal.dumps(self._given(value, self.decode(_parse(data), "")), 2) == sent else None
        except Exception:
            return None

    def _encode_any(self, value: object, name: str, writers: Sequence[Writer]) -> bytes:
        refusals: list[EncodeError] = []
        for writer in writers if self.is_declared else _UNGUIDED[:1]:
            try:
                guide = self._guide(value, writer)
                if writer.verbatim and guide is NO_GUIDE:
                    continue
                data = to_json(guide if writer.verbatim else writer.write(value, guide, name))
                try:
                    parsed = _parse(data)
                except ValueError:
                    raise EncodeError(name, TOO_DEEP) from None
                self.check(value, parsed, name)
                return data
            except EncodeError as error:
                refusal = error
            except Exception as error:
                refusal = EncodeError(name, f"cannot be checked, since its type's code raised {type(error).__name__}")
                refusal.__cause__ = error
            # What goes wrong with Pydantic's own JSON, such as a masked secret, is rarely the reason.
            if not writer.verbatim:
                refusals.append(refusal)
        raise refusals[0]

    def _guide(self, value: object, writer: Writer) -> Any:
        if not writer.guided:
            return NO_GUIDE
        try:
            data = self._serializer.to_json(
                value, by_alias=writer.verbatim, round_trip=not writer.public, warnings=False
            )
            return from_json(data, allow_inf_nan=False)
        except ValueError:
            return NO_GUIDE


def comparison_for(schema: Schema, advice: str, *, unset: bool = False) -> Comparison:
    # Where anything or an enum is declared, the code may count on getting the member, and not its value.
    is_open = any(node["type"] in ("any", "enum", "definition-ref") for node in schemas.nodes(schema))
    while schema["type"] in ("default", "nullable"):
        schema = schema["schema"]
    return Comparison(advice, subclasses=schema["type"] != "any", enums=not is_open, unset=unset)


def _parse(data: bytes) -> Any:
    """Parse JSON, and refuse what is nested deeper than MAX_DEPTH, by using up the rest of the parser's own limit."""
    if len(data) <= 2 * MAX_DEPTH or data.count(b"[") + data.count(b"{") <= MAX_DEPTH:
        return from_json(data, allow_inf_nan=False)
    padding = _PARSER_DEPTH - MAX_DEPTH
    value = from_json(b"%b%b%b" % (b"[" * padding, data, b"]" * padding), allow_inf_nan=False)
    for _ in range(padding):
        [value] = value
    return value


def plain_codec(advice: str, *, subclasses: bool = False) -> Codec:
    """Return a codec that takes only plain JSON values."""
    return Codec(core_schema.any_schema(), advice, subclasses=subclasses)


PLAIN = plain_codec("Use plain JSON values, or declare the type with an annotation or as_type")


def codec_for(annotation: object) -> Codec:
    """Return the codec for `as_type`, where None means that none was given."""
    if annotation is None or annotation is Any or annotation is object:
        return PLAIN
    try:
        hash(annotation)
    except TypeError:
        return _build.__wrapped__(annotation, "")
    # Unions in different orders are equal, although they are read differently.
    return _build(annotation, repr(annotation))


@functools.lru_cache(512)
def _build(annotation: Any, spelling: str) -> Codec:
    adapter = pydantic.TypeAdapter(annotation)
    adapter.rebuild()
    return Codec(adapter.core_schema)


def result_codec(function: Callable[..., Any]) -> Codec:
    """Return the codec for what a function returns. An annotation that cannot be used must not keep it from running."""
    try:
        return codec_for(hints.result_type(function))
    except Exception as error:
        reason = str(error).partition("\n")[0].partition(". ")[0]
        return plain_codec(f"Use plain JSON values, since the return annotation cannot be used ({reason})")
