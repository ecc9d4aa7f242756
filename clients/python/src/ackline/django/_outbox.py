"""Finds a task whose row has not been relayed yet."""

import json
from typing import Any

from .._outbox import django_connection


def waiting_record(alias: str, id: str) -> dict[str, Any] | None:
    """Return as much of the task's record as its row has, if that is still waiting."""
    if not (id.isascii() and id.isalnum()):
        return None
    with django_connection(alias).cursor() as cursor:
        cursor.execute(
            "SELECT queue, type, payload FROM ackline_outbox WHERE relayed = 0 AND fields LIKE %s LIMIT 1",
            [f'%"{id}"%'],
        )
        row = cursor.fetchone()
    if row is None:
        return None
    queue, path, payload = row
    return {"task": path, "queue": queue if isinstance(queue, str) else queue.decode(), **json.loads(payload)}
