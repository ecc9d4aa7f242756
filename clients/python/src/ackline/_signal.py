"""A signal, as a client sends it and as a workflow gets it."""

from dataclasses import dataclass
from typing import Any

from . import _values
from ._new_job import option_fields
from ._values import Duration


@dataclass(frozen=True, slots=True)
class Signal:
    """A signal that a workflow has waited for. Its payload is plain JSON values."""

    payload: Any


def signal_fields(job_id: str, name: str, payload: object, id: str | None, delay: Duration | None) -> dict[str, str]:
    fields = option_fields({"id": id, "delay": delay})
    fields["ackline.signal"] = _values.label("a signal's name", name)
    fields["ackline.job"] = _values.label("job_id", job_id)
    try:
        fields["payload"] = _values.encode(payload).decode()
    except ValueError as error:
        raise ValueError(f"the payload has no JSON form: {error}") from None
    return fields
