"""How a job ended."""

import base64
import json
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any, Literal, TypeAlias

from ._codec import PLAIN, Codec, DecodeError

# Gives the codec for the outputs of a type of job.
OutputCodecs: TypeAlias = Callable[[str | None], Codec]


class OutputError(Exception):
    """The job has succeeded, but its output was not stored, or does not fit its task's return annotation."""


@dataclass(frozen=True, slots=True)
class Unreadable:
    """Stands in for an output that cannot be read."""

    reason: str


def readable(output: Any) -> Any:
    if isinstance(output, Unreadable):
        raise OutputError(output.reason)
    return output


class OutputField:
    """A dataclass's field that raises when it is read, if it holds an `Unreadable`."""

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return None if instance is None else readable(vars(instance)["output"])

    def __set__(self, instance: object, value: Any) -> None:
        vars(instance)["output"] = value


class HasOutput:
    """Compares and prints a dataclass without reading its `OutputField`."""

    def __eq__(self, other: object) -> bool:
        return vars(self) == vars(other) if type(other) is type(self) else NotImplemented

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Outcome(HasOutput):
    """How a job ended. Only one that has `succeeded` has an output.

    With `output_truncated`, the output was not stored, and reading it raises `OutputError`.
    """

    id: str
    state: Literal["succeeded", "dead", "cancelled", "expired"]
    attempts: int
    finished_at: datetime
    output: Any = OutputField()
    output_truncated: bool = False
    output_error: str | None = None
    output_redacted: bool = False
    error: str | None = None
    error_class: str | None = None
    error_message: str | None = None
    error_trace: str | None = None
    type: str | None = None
    key: str | None = None
    tags: list[str] = field(default_factory=list)
    worker: str | None = None
    duration_ms: int | None = None
    entry_id: str | None = None

    def __hash__(self) -> int:
        return hash((self.id, self.finished_at))

    @property
    def _output(self) -> Any:
        return vars(self)["output"]


_MEMBERS = frozenset(each.name for each in fields(Outcome))


def plain_outputs(type: str | None) -> Codec:
    return PLAIN


def parse_outcome(data: str | bytes, codecs: OutputCodecs) -> Outcome:
    return read_outcome(json.loads(data), codecs)


def read_outcome(members: dict[str, Any], codecs: OutputCodecs) -> Outcome:
    known = {name: value for name, value in members.items() if name in _MEMBERS}
    known["finished_at"] = datetime.fromisoformat(members["finished_at"])
    known["output"] = _output(members, codecs) if members["state"] == "succeeded" else None
    return Outcome(**known)


def _output(members: dict[str, Any], codecs: OutputCodecs) -> Any:
    subject = f"the output of the job {members['id']}"
    if members.get("output_truncated"):
        cause = "Redis was full" if members.get("output_dropped") else "it was larger than max_output"
        return Unreadable(f"{subject} was not stored: {members.get('output_error') or cause}")
    encoded = members.get("output_base64")
    output = members.get("output") if encoded is None else base64.b64decode(encoded)
    try:
        return codecs(members.get("type")).decode(output, "output")
    except DecodeError as error:
        return Unreadable(f"{subject} does not fit its task's return annotation: {error}")
