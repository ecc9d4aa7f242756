"""How a job ended."""

import base64
import json
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, Literal


@dataclass(frozen=True, slots=True, kw_only=True)
class Outcome:
    """How a job ended. Only one that has `succeeded` has an output, which is plain JSON values or bytes."""

    id: str
    state: Literal["succeeded", "dead", "cancelled", "expired"]
    attempts: int
    finished_at: datetime
    output: Any = None
    output_truncated: bool = False
    error: str | None = None
    type: str | None = None
    key: str | None = None
    worker: str | None = None
    duration_ms: int | None = None


_MEMBERS = frozenset(field.name for field in fields(Outcome))


def parse_outcome(data: str | bytes) -> Outcome:
    return read_outcome(json.loads(data))


def read_outcome(members: dict[str, Any]) -> Outcome:
    members = members | {"finished_at": datetime.fromisoformat(members["finished_at"])}
    if members.get("output_base64") is not None:
        members["output"] = base64.b64decode(members["output_base64"])
    return Outcome(**{name: value for name, value in members.items() if name in _MEMBERS})
