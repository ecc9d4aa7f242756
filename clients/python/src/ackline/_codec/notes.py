"""What JSON has no place for: which fields of a model were never set, and the names of time zones.

For a task's arguments, these travel beside the payload, as an object with a note for each path. The payload is whole
without them, so other languages read it as they would any other.
"""

from datetime import datetime
from typing import Any, TypeAlias
from zoneinfo import ZoneInfo

from pydantic import BaseModel

from .records import field_infos
from .visitor import visit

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

    visit(arguments, "", BaseModel | datetime, note)
    return notes


def apply(arguments: Any, notes: Notes) -> Any:
    def restore(value: Any, path: str) -> Any:
        note = notes.get(path)
        if isinstance(value, BaseModel) and isinstance(note, list):
            value.model_fields_set.difference_update(note)
        elif isinstance(value, datetime) and isinstance(note, str) and value.tzinfo is not None:
            return _in_zone(value, ZoneInfo(note))
        return value

    return visit(arguments, "", BaseModel | datetime, restore) if notes else arguments


def _in_zone(moment: datetime, zone: ZoneInfo) -> datetime:
    # Converting would move a time that the clocks skip. It is left for when the sender had other rules for the zone.
    for fold in (0, 1):
        if (local := moment.replace(tzinfo=zone, fold=fold)).utcoffset() == moment.utcoffset():
            return local
    return moment.astimezone(zone)
