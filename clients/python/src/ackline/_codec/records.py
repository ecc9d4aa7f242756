"""Models and dataclasses, seen alike."""

import dataclasses
import functools
from typing import Any

from pydantic import BaseModel, Secret, SecretBytes, SecretStr
from pydantic.fields import FieldInfo

SECRETS = (Secret, SecretStr, SecretBytes)
EMPTY_FACTORIES = (list, dict, set, tuple, frozenset)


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


def is_derived(record: Any, name: str) -> bool:
    """Whether a field is one that the constructor does not take."""
    return not isinstance(record, BaseModel) and not record.__dataclass_fields__[name].init


def unsent_values(record: Any) -> dict[str, Any]:
    """Return the state that does not travel, and that the reader's copy has to come by on its own."""
    if isinstance(record, BaseModel):
        return record.__pydantic_private__ or {}
    fields = field_values(record)
    return {name: value for name, value in fields.items() if is_derived(record, name)} | {
        name: value
        for name, value in getattr(record, "__dict__", {}).items()
        if name not in fields
        and not name.startswith("__")
        and not isinstance(getattr(type(record), name, None), functools.cached_property)
    }


def is_generated(record: Any, name: str) -> bool:
    """Whether unsent state comes from a factory that may give the reader something else, as `date.today` does."""
    declared = record.__private_attributes__ if isinstance(record, BaseModel) else record.__dataclass_fields__
    factory = getattr(declared.get(name), "default_factory", None)
    return factory not in (None, dataclasses.MISSING, *EMPTY_FACTORIES)
