"""Reads Pydantic's core schemas."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

Schema: TypeAlias = Mapping[str, Any]


def nodes(schema: object) -> Iterator[Schema]:
    """Yield a schema, and every schema and field inside it."""
    if isinstance(schema, dict):
        is_node = isinstance(schema.get("type"), str)
        if is_node:
            yield schema
        for key, inner in schema.items():
            if not is_node or key not in ("default", "metadata", "serialization", "computed_fields"):
                yield from nodes(inner)
    elif isinstance(schema, list | tuple):
        for inner in schema:
            yield from nodes(inner)


def split(schema: Schema) -> tuple[Schema, list[Any]]:
    """Return a schema without its definitions, and those."""
    return (schema["schema"], schema["definitions"]) if schema["type"] == "definitions" else (schema, [])


def input_name(name: str, alias: object) -> str:
    """Return the first member that a field is read from."""
    while isinstance(alias, list):
        alias = alias[0]
    return alias if isinstance(alias, str) else name


class Renamer:
    """Gives members that were written under a serialization alias the names by which Pydantic reads them."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._definitions = {node["ref"]: node for node in nodes(schema) if "ref" in node}

    def __call__(self, data: Any) -> None:
        self._rename(self._schema, data)

    def _rename(self, schema: Any, data: Any) -> None:
        if not isinstance(data, dict | list):
            return
        if isinstance(schema, tuple):  # A union's choice, with a label.
            schema = schema[0]
        if "schema_ref" in schema:
            self._rename(self._definitions[schema["schema_ref"]], data)
        elif "fields" in schema and isinstance(data, dict):
            self._rename_fields(schema["fields"], data)
        elif "choices" in schema:
            choices = schema["choices"]
            for choice in choices.values() if isinstance(choices, dict) else choices:
                self._rename(choice, data)
        elif "values_schema" in schema and isinstance(data, dict):
            for item in data.values():
                self._rename(schema["values_schema"], item)
        elif (items := schema.get("items_schema")) and isinstance(data, list):
            for index, item in enumerate(data):
                self._rename(items[min(index, len(items) - 1)] if isinstance(items, list) else items, item)
        elif inner := schema.get("schema") or schema.get("json_schema") or schema.get("lax_schema"):
            self._rename(inner, data)

    def _rename_fields(self, fields: Any, data: dict[str, Any]) -> None:
        for name, field in fields.items() if isinstance(fields, dict) else ((each["name"], each) for each in fields):
            read = input_name(name, field.get("validation_alias"))
            written = field.get("serialization_alias")
            if written in data and read not in data:
                data[read] = data.pop(written)
            self._rename(field["schema"], data.get(read))
