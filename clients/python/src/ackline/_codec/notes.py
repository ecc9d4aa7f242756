"""What JSON has no place for: which fields of a model were never set, and the names of time zones.

For a task's arguments, these travel beside the payload, as an object with a note for each path. The payload is whole
without them, so other languages read it as they would any other.
"""

from collections import deque
from collections.abc import Callable
from datetime import datetime
from typing import Any, TypeAlias
from zoneinfo import ZoneInfo

from pydantic import BaseModel

from .errors import member
from .records import field_infos, field_values, is_record

FIELD = "python.notes"

Notes: TypeAlias = dict[str, str | list[str]]


def take(arguments: object) -> Notes:
    notes: Notes = {}

    def note(value: Any, path: str) -> Any:
        if isinstance(value, BaseModel):
            if unset := [name for name in field_infos(value) if name not in value.model_fields_set]:
                notes[path] = unset
        elif isinstance(value.tzinfo, ZoneInfo) and value.tzinfo.key not in (None, "UTC"):
            notes[path] = value.tzinfo.key
        return value

    _visit(arguments, "", note)
    return notes


def apply(arguments: Any, notes: Notes) -> Any:
    def restore(value: Any, path: str) -> Any:
        note = notes.get(path)
        if isinstance(value, BaseModel) and isinstance(note, list):
            value.model_fields_set.difference_update(note)
        elif isinstance(value, datetime) and isinstance(note, str) and value.tzinfo is not None:
            return _in_zone(value, ZoneInfo(note))
        return value

    return _visit(arguments, "", restore) if notes else arguments


def _in_zone(moment: datetime, zone: ZoneInfo) -> datetime:
    # Converting would move a time that the clocks skip. It is left for when the sender had other rules for the zone.
    for fold in (0, 1):
        if (local := moment.replace(tzinfo=zone, fold=fold)).utcoffset() == moment.utcoffset():
            return local
    return moment.astimezone(zone)


def _visit(value: Any, path: str, replace: Callable[[Any, str], Any]) -> Any:
    """Call `replace` for each model and datetime, and put what it returns in that one's place."""
    if isinstance(value, BaseModel | datetime):
        value = replace(value, path)
    if is_record(value):
        for name, item in field_values(value).items():
            if (new := _visit(item, member(path, name), replace)) is not item:
                object.__setattr__(value, name, new)
    elif isinstance(value, dict | list | deque):
        for key, item in list(value.items() if isinstance(value, dict) else enumerate(value)):
            if (new := _visit(item, member(path, key), replace)) is not item:
                value[key] = new
    elif isinstance(value, tuple):
        items = [_visit(item, member(path, index), replace) for index, item in enumerate(value)]
        if any(new is not item for new, item in zip(items, value, strict=True)):
            return getattr(value, "_make", tuple)(items)
    return value
