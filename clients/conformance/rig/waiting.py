"""Waits for an event, with a deadline."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# Only a failing case waits this long, so it can allow for a very busy machine.
PATIENCE = 30


def until(event: str, look: Callable[[], T | None]) -> T:
    """Returns the first true value that `look` gives."""
    deadline = time.monotonic() + PATIENCE
    while not (found := look()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {PATIENCE} s for {event}")
        time.sleep(0.01)
    return found
