"""A signal, as a client sends it and as a workflow gets it."""

from dataclasses import dataclass
from typing import Any

from . import _values
from ._codec import codec_for
from ._new_job import option_fields
from ._values import Duration


@dataclass(frozen=True, slots=True)
class Signal:
    """A signal that a workflow has waited for. Its payload is of the wait's `as_type`, or plain JSON values."""

    payload: Any


def signal_fields(
    job_id: str, name: str, payload: object, as_type: object, id: str | None, delay: Duration | None
) -> dict[str, str]:
    fields = option_fields({"id": id, "delay": delay})
    fields["ackline.signal"] = _values.label("a signal's name", name)
    fields["ackline.job"] = _values.label("job_id", job_id)
    fields["payload"] = codec_for(as_type).encode(payload, "payload").decode()
    return fields
