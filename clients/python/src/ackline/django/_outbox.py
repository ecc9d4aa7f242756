"""Finds a task of the outbox that has no record in Redis yet."""

import contextlib
import json
import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from .._admin import Admin, NotFound
from .._outbox import django_connection

_ID = "[0-9a-f]{32}"
_QUERY = "SELECT queue, type, payload, payload_bytes, fields FROM ackline_outbox WHERE relayed = 0 AND fields LIKE %s"


def waiting_record(alias: str, id: str) -> dict[str, Any] | None:
    """Return the task's record as its row has it, if that is still waiting."""
    if not re.fullmatch(_ID, id):
        return None
    with django_connection(alias).cursor() as cursor:
        cursor.execute(_QUERY, [f'%"{id}"%'])
        rows = cursor.fetchall()
    for queue, path, text, data, given in rows:
        fields = json.loads(given)
        if "django_backend" in fields and fields.get("django_result", fields.get("id")) == id:
            call = json.loads(bytes(data) if text is None else text)
            return _record(queue if isinstance(queue, str) else queue.decode(), path or fields["type"], fields, call)
    return None


def relayed_record(admin: Admin, queues: Iterable[str], id: str) -> dict[str, Any] | None:
    """Return the task's record as its job has it, if that has not ended."""
    if not re.fullmatch(_ID, id):
        return None
    for queue in queues or [each.name for each in admin.queues()]:
        with contextlib.suppress(NotFound):
            job = admin._api.request("GET", queue, "jobs", id)
            if job["outcome"] is None and "django_enqueued_at" in job["meta"] and "django_result" not in job["meta"]:
                fields = job["options"] | job["meta"] | {"ackline.priority": job["priority"]}
                return _record(queue, job["type"], fields, job["payload"])
    return None


def _record(queue: str, path: str, fields: dict[str, Any], call: dict[str, Any]) -> dict[str, Any]:
    return {
        "task": path,
        "queue": queue,
        "priority": int(fields.get("ackline.priority", 0)),
        "run_at": _seconds(fields.get("run_at")),
        "enqueued_at": _seconds(fields.get("django_enqueued_at")),
        **call,
    }


def _seconds(time: str | None) -> float | None:
    return None if time is None else datetime.fromisoformat(time).timestamp()
