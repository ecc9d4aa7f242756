"""How values are written for Redis and for the worker."""

import math
import os
import re
from datetime import timedelta
from typing import TypeAlias

from pydantic_core import from_json, to_json

Duration: TypeAlias = float | timedelta

_LONGEST_SECONDS = 100 * 365.25 * 86400
_NAME = re.compile(r"[A-Za-z0-9_.-]{1,128}")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def encode(value: object) -> bytes:
    """Return a message, or a value that is only for display, as JSON. Other values go through a codec."""
    data = to_json(value, by_alias=True)
    # Pydantic writes these words although JSON has none. Only parsing tells them from text in a string.
    if b"NaN" in data or b"Infinity" in data:
        try:
            from_json(data, allow_inf_nan=False)
        except ValueError:
            raise ValueError("NaN and infinity have no JSON form") from None
    return data


def printable(text: str, limit: int = 65536) -> str:
    """Shorten text in the middle, and escape the lone surrogates that file names can bring."""
    if len(text) > limit:
        text = f"{text[: limit // 2]}…{text[-limit // 2 :]}"
    return text.encode(errors="backslashreplace").decode()


def seconds(name: str, value: object) -> float:
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise TypeError(f"{name} must be a number of seconds or a timedelta, not {type(value).__name__}")
    if not abs(value) <= _LONGEST_SECONDS:
        raise ValueError(f"{name} must be at most 100 years, not {value} seconds")
    return value


def delay(name: str, value: object) -> str:
    # Rounded up, so that nothing starts early. The inner rounding removes the noise of floats.
    return f"{max(0, math.ceil(round(seconds(name, value) * 1000, 3)))}ms"


def pause(name: str, value: object) -> str:
    if seconds(name, value) < 0:
        raise ValueError(f"{name} cannot be negative")
    return delay(name, value)


def span(name: str, value: object) -> str:
    written = delay(name, value)
    if written == "0ms":
        raise ValueError(f"{name} must be more than zero")
    return written


def timeout(name: str, value: object) -> str:
    return "none" if value == "none" else span(name, value)


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise TypeError(f"{name} must be a bool, not {type(value).__name__}")
    return value


def count(name: str, value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not 1 <= value < 2**32:
        raise ValueError(f"{name} must be a whole number of at least 1, not {value!r}")
    return value


def label(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a str, not {type(value).__name__}")
    if not 1 <= len(value.encode()) <= 256 or _CONTROL.search(value):
        raise ValueError(f"{name} must be 1 to 256 bytes without control characters")
    return value


def is_queue_name(value: str) -> bool:
    return _NAME.fullmatch(value) is not None


def queue_name(value: str) -> str:
    if not is_queue_name(value):
        raise ValueError(f"a queue's name must be 1 to 128 of A-Z a-z 0-9 _ . -, not {value!r}")
    return value


def variable(name: str) -> str | None:
    """Read a variable as the worker does: without the quotes that Docker's --env-file keeps, and as unset if empty."""
    value = os.environ.get(name, "").strip()
    if len(value) > 1 and value[0] == value[-1] and value[0] in "\"'":
        value = value[1:-1]
    return value or None


def key_prefix(value: str | None) -> str:
    if value is None:
        value = variable("ACKLINE_PREFIX") or "ackline"
    if not all(_NAME.fullmatch(part) for part in value.split(":")):
        raise ValueError("a prefix must be names of A-Z a-z 0-9 _ . -, joined by colons")
    return value
