"""The codec of a function's parameters."""

import contextvars
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import pydantic
from pydantic_core import core_schema, from_json, to_json

from . import notes, schemas
from .codec import ARGUMENTS, Codec, comparison_for
from .schemas import Schema

_ADVICE = "Pass the type that its annotation names, or annotate it with this one"


class ArgumentsCodec(Codec):
    """Its value is a dict of the arguments by name, or else the one argument that is the `whole` payload."""

    def __init__(self, parameters: Sequence[inspect.Parameter], *, whole: bool) -> None:
        arguments, definitions = _arguments_schema(parameters)
        fields = {each["name"]: _field(each) for each in arguments["arguments_schema"]}
        rest = arguments.get("var_kwargs_schema")
        if rest is not None and arguments.get("var_kwargs_mode") == "unpacked-typed-dict":
            fields |= next(each for each in (rest, *definitions) if _is_same(each, rest))["fields"]
            rest = None
        schema: Schema
        if whole:
            schema = fields[parameters[0].name]["schema"]
        else:
            behavior: Any = "forbid" if rest is None else "allow"
            schema = core_schema.typed_dict_schema(fields, extras_schema=rest, extra_behavior=behavior)
        super().__init__({"type": "definitions", "schema": schema, "definitions": definitions})
        nodes = list(schemas.nodes([schema, definitions]))
        self.has_decimals = any(node["type"] == "decimal" for node in nodes)
        self._has_unsent_state = any(node.get("post_init") or node.get("init") is False for node in nodes)
        self._whole = whole
        # Arguments are always written under the names by which they are read.
        self._rename = None
        self._comparison = comparison_for(schema if whole else rest or schema, _ADVICE, unset=True)
        self._comparisons = {name: comparison_for(each["schema"], _ADVICE, unset=True) for name, each in fields.items()}

    def encode_with_notes(self, value: object, name: str) -> tuple[bytes, str | None]:
        """Return the payload, and the field that goes beside it if one is needed."""
        if data := self._encode_builtins(value):
            return data, None
        data, taken = self._encode_any(value, name, ARGUMENTS), notes.take(value)
        if self._has_unsent_state:
            self._check_elsewhere(value, data, name)
        return data, to_json(taken).decode() if taken else None

    def _check_elsewhere(self, value: object, data: bytes, name: str) -> None:
        """The job does not have the caller's context variables, from which a constructor may take a tenant."""
        try:
            arrived = contextvars.Context().run(self.decode, from_json(data), name)
        except Exception:
            # The worker's process may set what is missing when it starts. If it does not, the job fails in the open.
            return
        self._compare(value, arrived, name)

    def _given(self, value: Any, arrived: Any) -> Any:
        return arrived if self._whole else {name: arrived[name] for name in value}

    def _compare(self, value: Any, arrived: Any, name: str) -> None:
        arrived = notes.apply(arrived, notes.take(value))
        if self._whole:
            self._comparison.check(value, arrived, name)
            return
        for key, argument in value.items():
            self._comparisons.get(key, self._comparison).check(argument, arrived[key], key)


def _arguments_schema(parameters: Sequence[inspect.Parameter]) -> tuple[Schema, list[Any]]:
    def stand_in() -> None: ...

    stand_in.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    stand_in.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    function: Any = stand_in  # Pydantic takes a function here, which its own annotations leave out.
    adapter = pydantic.TypeAdapter[Callable[..., Any]](function)
    adapter.rebuild()
    call, definitions = schemas.split(adapter.core_schema)
    return call["arguments_schema"], definitions


def _field(parameter: Schema) -> Any:
    schema, alias = parameter["schema"], parameter.get("alias")
    # `cart: str = None` takes None, whatever its annotation says.
    if schema["type"] == "default" and schema.get("default", ...) is None:
        schema = {**schema, "schema": core_schema.nullable_schema(schema["schema"])}
    return core_schema.typed_dict_field(
        schema,
        required=schema["type"] != "default",
        validation_alias=alias,
        serialization_alias=schemas.input_name(parameter["name"], alias),
    )


def _is_same(definition: Schema, schema: Schema) -> bool:
    return "fields" in definition and (definition is schema or definition.get("ref") == schema.get("schema_ref"))
