"""Models and dataclasses, seen alike."""

import dataclasses
from typing import Any

from pydantic import BaseModel, Secret, SecretBytes, SecretStr
from pydantic.fields import FieldInfo

SECRETS = (Secret, SecretStr, SecretBytes)


def is_record(value: object) -> bool:
    return isinstance(value, BaseModel) or dataclasses.is_dataclass(type(value))


def field_infos(record: object) -> dict[str, FieldInfo]:
    """Return what Pydantic knows of the fields, which is nothing for a standard dataclass."""
    return getattr(type(record), "__pydantic_fields__", {})


def field_values(record: Any) -> dict[str, Any]:
    if isinstance(record, BaseModel):
        stored = vars(record)
        return {name: stored[name] for name in field_infos(record) if name in stored} | (record.model_extra or {})
    return {each.name: getattr(record, each.name) for each in dataclasses.fields(record) if hasattr(record, each.name)}
