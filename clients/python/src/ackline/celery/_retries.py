"""Keeps a task and its retries in one job.

Celery retries a task by sending it again. That message is caught, and is saved as the job's checkpoint.
"""

import base64
import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .._errors import Verdict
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
        if job.checkpoint is not None and job.attempt == 1 and "ended" not in job._message:
            # The job has been retried from the dead list, and starts over.
            job._store_checkpoint(None)
        self._saved: dict[str, Any] = job.checkpoint or {}
        job.checkpoint = None
        if "envelope" in self._saved:
            body = base64.b64decode(self._saved["body"]) if "body" in self._saved else self._first.body
            self.message = TaskMessage.from_envelope(self._saved["envelope"], body)

    @property
    def crashes(self) -> int:
        """How often this try has killed its process."""
        return int(self._saved.get("crashes", 0))

    @property
    def is_redelivered(self) -> bool:
        return bool(self._saved.get("redelivered") or self._job._message.get("crashes"))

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
        return True

    def retry(self, error: BaseException) -> Verdict | None:
        """Return how the run ends, if the task has sent a retry that this job can stand for."""
        if self._retry is None:
            return None
        message = self._retry.message
        saved = {"envelope": message.envelope()}
        if message.body != self._first.body:
            saved["body"] = base64.b64encode(message.body).decode()
        is_alike = self._retry.queue == self._job.queue and message.options() == self.message.options()
        if not is_alike or sum(map(len, saved.values())) > _MAX_SAVED:
            return None
        self._job._store_checkpoint(saved)
        self._retry = None
        return _again(error, (message.eta() or 0) - time.time())

    def redeliver(self, error: BaseException, *, is_crash: bool) -> Verdict:
        self._job._store_checkpoint(self._saved | {"redelivered": True, "crashes": self.crashes + is_crash})
        return _again(error, 1 if is_crash else 0)

    def send_retry(self) -> None:
        """A retry that this job does not stand for is a new one."""
        if self._retry is not None:
            retry, self._retry = self._retry, None
            self._broker.client._add(self._broker.redis, retry.message.to_job(retry.queue))
            self.has_sent_retry = True


def _again(error: BaseException, seconds: float) -> Verdict:
    return Verdict(error, again=True, retry_in=delay("countdown", max(seconds, 0)))
