"""A job that is yet to be added, and its options as the fields of XADD."""

import base64
import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple, TypedDict, Unpack

from pydantic_core import from_json

from . import _values
from ._codec import Codec, notes
from ._codec.codec import plain_codec
from ._declaration import DECLARABLE
from ._values import Duration

_UNTYPED = plain_codec("Use plain JSON values, or `prepare` a task whose annotation declares the type")
_MAX_TAGS = 10


class Options(TypedDict, total=False):
    """The options of a job. Durations are seconds or timedeltas, and None leaves an option out."""

    id: str | None
    key: str | None
    tags: Sequence[str] | None
    priority: int | None
    delay: Duration | None
    run_at: datetime | float | None
    expires_in: Duration | None
    timeout: Duration | Literal["none"] | None
    max_attempts: int | None
    backoff: Duration | None
    max_backoff: Duration | None
    at_most_once: bool | None
    debounce: Duration | None
    max_wait: Duration | None
    replace: bool | None
    dedup_ttl: Duration | None
    batch: str | None
    after_batch: str | None
    reply_to: str | None
    traceparent: str | None
    tracestate: str | None
    meta: Mapping[str, str] | None


class Payload(NamedTuple):
    """A payload that a task has encoded already."""

    data: bytes
    is_json: bool = True
    notes: str | None = None


class NewJob:
    """A job to enqueue. A payload of bytes is sent as it is, and any other must be plain JSON values.

    The options are checked and the payload is encoded here, so later changes to it have no effect.
    """

    __slots__ = ("_data", "_fields", "_is_json", "_output_codec", "options", "queue", "type")

    def __init__(self, queue: str, type: str | None, payload: object = None, **options: Unpack[Options]) -> None:
        self.queue = _values.queue_name(queue)
        self.type = type
        self.options = options
        self._fields = option_fields(options)
        _check_together(self._fields)
        if type is not None:
            self._fields["type"] = _values.label("type", type)
        if isinstance(payload, bytes | bytearray | memoryview):
            payload = Payload(bytes(payload), is_json=False)
        elif not isinstance(payload, Payload):
            payload = Payload(_UNTYPED.encode(payload, "payload"))
        self._data, self._is_json, taken = payload
        if not self._data:
            raise ValueError("a payload of bytes cannot be empty, since an empty field counts as absent")
        if taken is not None:
            self._fields[notes.FIELD] = taken
        self._output_codec: Codec | None = None

    @property
    def payload(self) -> Any:
        """The payload as it is sent: plain JSON values, or bytes."""
        return from_json(self._data) if self._is_json else self._data

    @property
    def priority(self) -> int:
        """From -100 to 100. Of a queue's waiting jobs, those with a higher one start first."""
        return int(self._fields.get("ackline.priority", 0))

    @property
    def tags(self) -> list[str]:
        """The words to find the job by, each once."""
        return self._fields["ackline.tags"].split(",") if "ackline.tags" in self._fields else []

    def update(self, **options: Unpack[Options]) -> None:
        """Change some options. The names in `meta` are added to those that the job has."""
        merged = self.options | options
        if self.options.get("meta") or options.get("meta"):
            merged["meta"] = {**(self.options.get("meta") or {}), **(options.get("meta") or {})}
        fields = option_fields(merged)
        _check_together(fields)
        kept = {name: value for name, value in self._fields.items() if name in ("type", notes.FIELD)}
        self.options, self._fields = merged, fields | kept

    @property
    def _replaces(self) -> bool:
        return "ackline.debounce" in self._fields or "ackline.replace" in self._fields

    def _id(self, entry_id: str | bytes) -> str:
        return self._fields.get("id") or (entry_id.decode() if isinstance(entry_id, bytes) else entry_id)

    def __repr__(self) -> str:
        return f"<NewJob of type {self.type!r} for the queue {self.queue!r}>"


class WireJob(dict[str, object]):
    """A follow-up or a called job as the worker takes it. The test kit takes `job` instead."""

    def __init__(self, job: NewJob) -> None:
        super().__init__(queue=job.queue, **wire_payload(job._fields, job._data))
        self.job = job


def wire_payload(fields: Mapping[str, str], data: bytes) -> dict[str, object]:
    try:
        return {"fields": {**fields, "payload": data.decode()}}
    except UnicodeDecodeError:
        return {"fields": fields, "payload_base64": base64.b64encode(data).decode()}


def option_fields(options: Options) -> dict[str, str]:
    fields: dict[str, str] = {}
    for name, value in options.items():
        if name == "meta":
            fields.update(_meta(options["meta"] or {}))
        elif name in DECLARABLE and name not in _WRITERS:
            raise TypeError(f"{name} is not an option of one job: declare it in @app.task(...)")
        elif name not in _WRITERS:
            raise TypeError(f"unknown option {name!r}: the options are {', '.join(_WRITERS)} and meta")
        elif value is not None and (text := _WRITERS[name](name, value)):
            fields[_FIELD_NAMES.get(name, name)] = text
    if "batch" in fields and fields["batch"] == fields.get("after_batch"):
        raise ValueError("a job cannot be a member of the batch that it waits for")
    return fields


def _check_together(fields: dict[str, str]) -> None:
    # This is not in option_fields, since a task's defaults can have `debounce` and leave the id to `using`.
    if "ackline.max_wait" in fields and "ackline.debounce" not in fields:
        raise ValueError("max_wait needs debounce")
    if "ackline.dedup_ttl" in fields and "id" not in fields:
        raise ValueError("dedup_ttl needs an id")
    for name in ("debounce", "replace"):
        if _FIELD_NAMES[name] in fields and "id" not in fields:
            raise ValueError(f"{name} needs an id, which names the job to take the place of")
        if _FIELD_NAMES[name] in fields and "after_batch" in fields:
            raise ValueError(f"{name} cannot go with after_batch")


def _id(name: str, value: object) -> str:
    text = _values.label(name, value)
    if re.fullmatch(r"[0-9]{13}-[0-9]+", text):
        raise ValueError("id must not look like a stream entry's id")
    return text


def _time(name: str, value: object) -> str:
    if isinstance(value, datetime):
        if value.utcoffset() is None:
            raise ValueError(f"{name} must have a time zone")
        value = value.timestamp()
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise TypeError(f"{name} must be a datetime or Unix seconds, not {type(value).__name__}")
    try:
        return datetime.fromtimestamp(math.ceil(round(value * 1000, 3)) / 1000, UTC).isoformat()
    except (OverflowError, ValueError, OSError):
        raise ValueError(f"{name} is out of range for Unix seconds: {value}") from None


def _count(name: str, value: object) -> str:
    return str(_values.count(name, value))


def _priority(name: str, value: object) -> str | None:
    if isinstance(value, int | float) and not isinstance(value, bool) and -100 <= value <= 100 and value == int(value):
        return str(int(value)) if value else None
    shown = json.dumps(value, ensure_ascii=False) if isinstance(value, str | int | float) else type(value).__name__
    raise ValueError(f"{name} must be a whole number from -100 to 100, not {shown}")


def _tags(name: str, value: object) -> str:
    if isinstance(value, str | bytes) or not isinstance(value, Sequence):
        raise TypeError(f"{name} must be a list of strings, not {type(value).__name__}")
    # The worker ignores the spaces around a tag.
    tags = dict.fromkeys(_values.label("a tag", tag.strip(" ") if isinstance(tag, str) else tag) for tag in value)
    if any("," in tag for tag in tags):
        raise ValueError("a tag cannot hold a comma")
    if len(tags) > _MAX_TAGS:
        raise ValueError(f"a job can have at most {_MAX_TAGS} tags, not {len(tags)}")
    return ",".join(tags)


def _flag(name: str, value: object) -> str | None:
    return "true" if _values.flag(name, value) else None


def _override(name: str, value: object) -> str:
    return "true" if _values.flag(name, value) else "false"


def _text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a str, not {type(value).__name__}")
    if not value.encode():
        raise ValueError(f"{name} cannot be empty")
    return value


def _meta(meta: Mapping[str, str]) -> dict[str, str]:
    if len(meta) > 1000 - len(_RESERVED):
        raise ValueError(f"meta has {len(meta)} names, which is more than a job can hold")
    for name in meta:
        folded = _text("a name in meta", name).lower()
        if folded in _RESERVED or folded.startswith(("_", "ackline.")):
            raise ValueError(f"the name {name!r} is reserved, so it cannot be in meta")
    return {name: _text(f"meta[{name!r}]", value) for name, value in meta.items()}


_WRITERS: dict[str, Callable[[str, object], str | None]] = {
    "id": _id,
    "key": _values.label,
    "tags": _tags,
    "priority": _priority,
    "delay": _values.delay,
    "run_at": _time,
    "expires_in": _values.span,
    "timeout": _values.timeout,
    "max_attempts": _count,
    "backoff": _values.pause,
    "max_backoff": _values.pause,
    "at_most_once": _override,
    "debounce": _values.span,
    "max_wait": _values.span,
    "replace": _flag,
    "dedup_ttl": _values.pause,
    "batch": _values.label,
    "after_batch": _values.label,
    "reply_to": _values.label,
    "traceparent": _text,
    "tracestate": _text,
}
_PREFIXED = "tags priority debounce max_wait replace dedup_ttl backoff max_backoff at_most_once"
_FIELD_NAMES = {name: f"ackline.{name}" for name in _PREFIXED.split()}
_RESERVED = {*(_FIELD_NAMES.get(name, name) for name in _WRITERS), "type", "payload", "encoding", notes.FIELD}
