"""Keeps a task and its retries in one job.

Celery retries a task by sending it again. That message is caught, and is saved as the job's checkpoint.
"""

import base64
import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .._errors import CheckpointError, Verdict
from .._job import Job
from .._values import delay
from ._broker import Broker
from ._messages import TaskMessage
from ._transport import retry_catcher

# A checkpoint holds 1 MiB, and the body grows by a third in base64.
_MAX_SAVED = 700_000


@dataclass(slots=True)
class _Retry:
    queue: str
    message: TaskMessage


class Tries:
    """The message that this run is for, and what becomes of the next."""

    def __init__(self, job: Job, broker: Broker) -> None:
        self._job = job
        self._broker = broker
        self._first = self.message = TaskMessage.from_job(job)
        self._retry: _Retry | None = None
        self.has_sent_retry = False
        self._saved: dict[str, Any] = dict(job.checkpoint or {})
        self._was_cut_off: bool = self._saved.pop("cut_off", False)
        if self._saved and job.attempt == 1 and "ended" not in job._message:
            # The job has been retried from the dead list, and starts over.
            self._saved = {}
            job._store_checkpoint({"cut_off": True} if self._was_cut_off else None)
        job.checkpoint = None
        # A task that runs again asks for its retry again.
        if (sent := self._saved.pop("sent", None)) and "ended" in job._message:
            self._retry = _Retry(sent["queue"], self._unpacked(sent))
        if "envelope" in self._saved:
            self.message = self._unpacked(self._saved)

    @property
    def crashes(self) -> int:
        """How often this try has killed its process."""
        return int(self._saved.get("crashes", 0))

    @property
    def is_redelivered(self) -> bool:
        return bool(self._was_cut_off or self._saved.get("redelivered") or self._job._message.get("crashes"))

    def begin(self) -> None:
        """The note of a cut-off is for one run, and a retry from the dead list must not find it."""
        if self._was_cut_off:
            self._save(self._saved or None)

    def note_cut_off(self) -> None:
        """The worker is about to hand the job back. This does not wait, since the task has little time left."""
        with contextlib.suppress(CheckpointError):
            self._job._link.request(self._job._checkpoint_message(self._saved | {"cut_off": True}, None))

    @contextlib.contextmanager
    def catching(self) -> Iterator[None]:
        token = retry_catcher.set(self._catch)
        try:
            yield
        finally:
            retry_catcher.reset(token)

    def _catch(self, queue: str, message: TaskMessage) -> bool:
        own, new = self.message.headers, message.headers
        is_retry = (new["id"], new["task"], new.get("retries")) == (own["id"], own["task"], own.get("retries", 0) + 1)
        if not is_retry or self._retry is not None:
            return False
        for name in ("key", "tags", "at_most_once"):
            if (value := self.message.properties.get(name)) is not None:
                message.properties.setdefault(name, value)
        self._retry = _Retry(queue, message)
        # The task may go on, and be killed. Its final run then sends the retry.
        sent = self._packed(message)
        if _size(sent) + _size(self._saved) > _MAX_SAVED:
            self.send_retry()
        else:
            self._save(self._saved | {"sent": sent | {"queue": queue}})
        return True

    def retry(self, error: BaseException) -> Verdict | None:
        """Return how the run ends, if the task has sent a retry that this job can stand for."""
        if self._retry is None:
            return None
        message = self._retry.message
        if self._retry.queue != self._job.queue or message.options() != self.message.options():
            return None
        self._save(self._packed(message))
        self._retry = None
        return _again(error, (message.eta() or 0) - time.time())

    def redeliver(self, error: BaseException, *, is_crash: bool) -> Verdict:
        self._save(self._saved | {"redelivered": True, "crashes": self.crashes + is_crash})
        return _again(error, 1 if is_crash else 0)

    def send_retry(self) -> None:
        """A retry that this job does not stand for is a new one."""
        if self._retry is not None:
            retry, self._retry = self._retry, None
            self._broker.client._add(self._broker.redis, retry.message.to_job(retry.queue))
            self.has_sent_retry = True

    def _save(self, value: dict[str, Any] | None) -> None:
        self._job._store_checkpoint(value)
        self._job.checkpoint = None

    def _packed(self, message: TaskMessage) -> dict[str, str]:
        body = {} if message.body == self._first.body else {"body": base64.b64encode(message.body).decode()}
        return {"envelope": message.envelope(), **body}

    def _unpacked(self, packed: dict[str, Any]) -> TaskMessage:
        body = base64.b64decode(packed["body"]) if "body" in packed else self._first.body
        return TaskMessage.from_envelope(packed["envelope"], body)


def _size(packed: dict[str, Any]) -> int:
    return sum(len(packed.get(part, "")) for part in ("envelope", "body"))


def _again(error: BaseException, seconds: float) -> Verdict:
    return Verdict(error, again=True, retry_in=delay("countdown", max(seconds, 0)))
