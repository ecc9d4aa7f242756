"""A Celery message as a job.

The job's payload is the message's body, as its serializer wrote it. The rest of the message is in the field `celery`.
"""

import base64
import math
import re
import uuid
from dataclasses import dataclass
from typing import Any, Self

from celery.utils.time import maybe_iso8601, maybe_make_aware
from kombu.message import Message
from kombu.utils import json

from .. import _values
from .._errors import PermanentError
from .._job import Job
from .._new_job import NewJob, Options, Payload

FIELD = "celery"
_ENTRY_ID = re.compile(r"[0-9]{13}-[0-9]+")
_NAMESPACE = uuid.UUID("8f0e3c1a-5d47-4b52-9a0c-6e1f27b9d4c3")


@dataclass(slots=True)
class TaskMessage:
    body: bytes
    content_type: str
    content_encoding: str
    headers: dict[str, Any]
    properties: dict[str, Any]

    @classmethod
    def from_kombu(cls, message: dict[str, Any]) -> Self | None:
        """Read a message as kombu puts it on a list. Return None if it is not a task."""
        headers, properties = message.get("headers") or {}, dict(message["properties"])
        body = message["body"]
        if properties.pop("body_encoding", None) == "base64":
            body = base64.b64decode(body)
        body = body.encode() if isinstance(body, str) else body
        if "task" not in headers or "id" not in headers:
            if message["content-type"] == "application/json" and b'"taskset"' in body and b'"task"' in body:
                raise ValueError("Ackline needs task_protocol = 2, which is Celery's default")
            return None
        properties.pop("delivery_tag", None)
        return cls(body, message["content-type"], message["content-encoding"], headers, properties)

    @classmethod
    def from_job(cls, job: Job) -> Self:
        """A job from any other producer has the payload {"args": [...], "kwargs": {...}}."""
        body = base64.b64decode(job._message["payload_base64"])
        message = cls.from_envelope(job.meta[FIELD], body) if FIELD in job.meta else cls._of_plain_job(job, body)
        message.headers.setdefault("id", task_id(job.queue, job.id))
        message.headers.setdefault("root_id", message.headers["id"])
        message.properties.setdefault("correlation_id", message.headers["id"])
        return message

    @classmethod
    def from_envelope(cls, envelope: str, body: bytes) -> Self:
        return cls(body, **json.loads(envelope))

    @classmethod
    def _of_plain_job(cls, job: Job, payload: bytes) -> Self:
        try:
            call = json.loads(payload)
            args, kwargs = call.pop("args", []), call.pop("kwargs", {})
            if call or not isinstance(args, list) or not isinstance(kwargs, dict):
                raise TypeError
        except (ValueError, TypeError, AttributeError):
            raise PermanentError('the payload of a Celery task must be {"args": [...], "kwargs": {...}}') from None
        properties = {"delivery_info": {"exchange": "", "routing_key": job.queue}}
        return cls(json.dumps([args, kwargs, {}]).encode(), "application/json", "utf-8", {"task": job.type}, properties)

    def envelope(self) -> str:
        members = ("content_type", "content_encoding", "headers", "properties")
        return str(json.dumps({name: getattr(self, name) for name in members}, separators=(",", ":")))

    def for_celery(self, accept: set[str], *, redelivered: bool) -> Message:
        return Message(
            self.body,
            content_type=self.content_type,
            content_encoding=self.content_encoding,
            delivery_info=self.properties.get("delivery_info", {}) | {"redelivered": redelivered},
            properties=self.properties,
            headers=self.headers,
            accept=accept,
        )

    def eta(self) -> float | None:
        eta = self.headers.get("eta")
        return maybe_make_aware(maybe_iso8601(eta)).timestamp() if eta else None

    def options(self) -> Options:
        """Return what holds for every run of its job."""
        tags, time_limit = self.properties.get("tags"), (self.headers.get("timelimit") or [None])[0]
        return {
            "priority": _priority(self.properties.get("priority")),
            "timeout": time_limit or None,
            "key": _label(self.properties.get("key")),
            "tags": [_label(tag) for tag in tags] if isinstance(tags, list | tuple) else tags,
            "at_most_once": self.properties.get("at_most_once"),
        }

    def to_job(self, queue: str, *, is_scheduled: bool = False) -> NewJob:
        options = self.options() | {"run_at": self.eta(), "meta": {FIELD: self.envelope()}}
        if isinstance(traceparent := self.headers.get("traceparent"), str):
            options["traceparent"] = traceparent or None
        if not is_scheduled and can_name_a_job(self.headers["id"]):
            options |= {"id": self.headers["id"], "dedup_ttl": 0}
        job = NewJob(queue, self.headers["task"], Payload(self.body, is_json=False), **options)
        if not is_scheduled:
            # Celery runs every task whatever its id, and its backend has to hear of a cancel.
            job._fields |= {"ackline.unique": "false", "ackline.final_run": "cancel"}
        return job


def task_id(queue: str, job_id: str) -> str:
    """For a job that Celery has not given an id. An entry id is unique only in its queue."""
    return str(uuid.uuid5(_NAMESPACE, f"{queue} {job_id}")) if _ENTRY_ID.fullmatch(job_id) else job_id


def can_name_a_job(id: object) -> bool:
    try:
        return not _ENTRY_ID.fullmatch(_values.label("id", id))
    except (TypeError, ValueError):
        return False


def _label(value: Any) -> Any:
    return str(value) if isinstance(value, int | uuid.UUID) else value


def _priority(value: Any) -> int:
    """On Redis, Celery's most urgent priority is 0, which is also the default."""
    return -min(max(math.floor(float(value or 0)), 0), 100)
