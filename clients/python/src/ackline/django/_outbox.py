"""Finds a task whose row has not been relayed yet."""

import json
import re
from datetime import datetime
from typing import Any

from .._outbox import django_connection

_QUERY = "SELECT queue, type, payload, payload_bytes, fields FROM ackline_outbox WHERE relayed = 0 AND fields LIKE %s"


def waiting_record(alias: str, id: str) -> dict[str, Any] | None:
    """Return the task's record as its row has it, if that is still waiting."""
    if not re.fullmatch("[0-9a-f]{32}", id):
        return None
    with django_connection(alias).cursor() as cursor:
        cursor.execute(_QUERY, [f'%"{id}"%'])
        rows = cursor.fetchall()
    for queue, path, text, data, given in rows:
        fields = json.loads(given)
        if "django_backend" in fields and fields.get("django_result", fields.get("id")) == id:
            return {
                "task": path or fields["type"],
                "queue": queue if isinstance(queue, str) else queue.decode(),
                "priority": int(fields.get("ackline.priority", 0)),
                "run_at": _seconds(fields.get("run_at")),
                "enqueued_at": _seconds(fields.get("django_enqueued_at")),
                **json.loads(bytes(data) if text is None else text),
            }
    return None


def _seconds(time: str | None) -> float | None:
    return None if time is None else datetime.fromisoformat(time).timestamp()
