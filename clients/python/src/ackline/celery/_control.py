"""Celery's remote control. No worker listens to it, so each command is carried out where it is sent."""

from __future__ import annotations

import signal as signals
from collections.abc import Callable, Iterator
from typing import Any

from celery import current_app, states
from celery._state import _get_active_apps
from celery.platforms import signals as celery_signals
from celery.utils.functional import maybe_list
from kombu.serialization import dumps

from .._admin import AdminError, JobInfo
from .._admin.records import State
from ._broker import Broker, id_mark, soft_mark, stamp_marks, stored_state, terminated_mark
from ._messages import FIELD, TaskMessage, can_name_a_job, task_id

# Answers for the whole fleet when no worker is running.
_FLEET = "celery@ackline"
_INSTEAD = {
    "rate_limit": "Change the task's rate_limit, or limit its queue with `ackline queue set`.",
    "add_consumer": "Use `ackline queue resume`, or start a worker with --queue.",
    "cancel_consumer": "Use `ackline queue pause`.",
    "shutdown": "Send SIGTERM to the worker.",
    "stats": "Use `ackline top`, or the dashboard.",
}
_SUPPORTED = (
    "active",
    "active_queues",
    "ping",
    "query_task",
    "reserved",
    "revoke",
    "revoke_by_stamped_headers",
    "revoked",
    "scheduled",
)
_LISTED = 1000


def read(message: Any) -> dict[str, Any]:
    # This process has just written it.
    message.accept = {message.content_type}
    return dict(message.decode())


def answer(channel: Any, request: dict[str, Any]) -> tuple[str | None, list[dict[str, Any]]]:
    """Return the queue on which the caller expects replies, if it does, and those as kombu's messages."""
    name = request["method"]
    if name not in _SUPPORTED:
        known = ", ".join(_SUPPORTED)
        advice = _INSTEAD.get(name, f"It answers {known}.")
        raise NotImplementedError(f"Ackline does not support Celery's command {name!r}. {advice}")
    commands = _Commands(channel.broker, _app_of(channel))
    replies = getattr(commands, name)(**(request.get("arguments") or {}))
    if not (reply_to := request.get("reply_to")):
        return None, []
    nodes = [node for node in replies if not request.get("destination") or node in request["destination"]]
    return f"{reply_to['routing_key']}.{reply_to['exchange']}", [
        {
            "body": body,
            "content-type": content_type,
            "content-encoding": encoding,
            "headers": {"ticket": request["ticket"]},
            "properties": {"delivery_tag": request["ticket"]},
        }
        for content_type, encoding, body in (
            dumps({node: replies[node]}, commands.app.conf.task_serializer) for node in nodes
        )
    ]


def _app_of(channel: Any) -> Any:
    """kombu does not know which application is calling, and that need not be the current one."""
    url = channel.connection.client.as_uri()
    for app in (current_app, *_get_active_apps()):
        if app.conf.broker_transport:
            with app.connection_for_write() as connection:
                if connection.transport.client.as_uri() == url:
                    return app
    return current_app


def _node(worker: str) -> str:
    """The name that Celery gives a worker on that host."""
    return f"celery@{worker.rpartition('-')[0]}"


class _Commands:
    """Each returns its reply for each node."""

    def __init__(self, broker: Broker, app: Any) -> None:
        self.app = app
        self._broker = broker
        self._admin = broker.admin
        self._queues = sorted(broker.queues() | {*app.amqp.queues})

    def ping(self) -> dict[str, Any]:
        return {node: {"ok": "pong"} for node in self._nodes()}

    def active_queues(self) -> dict[str, Any]:
        def described(name: str) -> dict[str, Any]:
            known = self.app.amqp.queues.get(name) or self.app.amqp.queues.new_missing(name)
            return dict(known.as_dict(recurse=True))

        return {node: [described(name) for name in queues] for node, queues in self._nodes().items()}

    def active(self, safe: bool | None = None) -> dict[str, Any]:
        replies: dict[str, list[Any]] = {node: [] for node in self._nodes()}
        for queue, job in self._jobs("running"):
            replies.setdefault(_node(job.worker or ""), []).append(self._described(queue, job, safe))
        return replies

    def reserved(self) -> dict[str, Any]:
        """Workers hold no task that they have not started."""
        return {node: [] for node in self._nodes()}

    def scheduled(self) -> dict[str, Any]:
        """Such tasks wait in Redis, and are given as the first node's."""
        entries = [
            {"eta": job.due_at and job.due_at.isoformat(), "priority": 6, "request": self._described(queue, job, None)}
            for queue, job in self._jobs("scheduled", "retrying", most=_LISTED)
        ]
        return self.reserved() | self._once(entries)

    def query_task(self, ids: list[str]) -> dict[str, Any]:
        found = {
            id: ["active" if job.state == "running" else "reserved", self._described(queue, job, None)]
            for id in ids
            for queue, job in self._find(id)
        }
        return self._once(found)

    def revoked(self) -> dict[str, Any]:
        return self._once(self._broker.revoked_ids())

    def revoke(self, task_id: str | list[str], terminate: bool = False, signal: Any = None, **_: Any) -> dict[str, Any]:
        ids = {str(id) for id in maybe_list(task_id) or []}
        self._broker.revoke(map(id_mark, ids))
        running = self._stop(lambda id, _: id in ids, signal) if terminate else set()
        for id in ids:
            for queue, job in self._find(id):
                if job.state == "running":
                    running.add(id)
                else:
                    self._cancel(queue, job)
            if id not in running:
                self._mark_revoked(id)
        return self._once({"ok": f"tasks {ids} flagged as revoked"})

    def revoke_by_stamped_headers(
        self, headers: dict[str, Any] | list[str], terminate: bool = False, signal: Any = None, **_: Any
    ) -> dict[str, Any]:
        stamps = dict(pair.split("=", 1) for pair in headers) if isinstance(headers, list) else headers
        marks = set(stamp_marks(stamps))
        self._broker.revoke(marks)
        if not terminate:
            return self._once({"ok": f"headers {stamps} flagged as revoked, but not terminated"})
        stopped = self._stop(lambda _, own: bool(marks.intersection(stamp_marks(own.get("stamps") or {}))), signal)
        return self._once({"ok": f"headers {stamps} {'revoked' if stopped else 'were not terminated'}"})

    def _stop(self, is_meant: Callable[[str, dict[str, Any]], bool], signal: Any) -> set[str]:
        """Cancel running tasks, and return their ids."""
        stopped = set()
        for queue, job in self._jobs("running"):
            headers = _headers(queue, job)
            if is_meant(headers["id"], headers):
                is_soft = signal and celery_signals.signum(signal) == signals.SIGUSR1
                self._broker.revoke([terminated_mark(headers["id"]), *([soft_mark(headers["id"])] if is_soft else [])])
                self._cancel(queue, job)
                stopped.add(headers["id"])
        return stopped

    def _cancel(self, queue: str, job: JobInfo) -> None:
        try:
            self._admin.cancel(queue, job.entry_id or job.id)
        except AdminError as error:
            # It has ended meanwhile.
            if error.status not in (404, 409):
                raise

    def _mark_revoked(self, id: str) -> None:
        """Whoever waits for it hears at once. A worker does the rest, such as failing its chord."""
        if stored_state(self.app.backend, id) in (states.PENDING, states.RECEIVED, states.RETRY):
            self.app.backend.mark_as_revoked(id, "revoked")

    def _nodes(self) -> dict[str, list[str]]:
        nodes: dict[str, list[str]] = {}
        for queue in self._queues:
            for node in {_node(each["name"]) for each in self._admin._api.request("GET", queue, "workers")["items"]}:
                nodes.setdefault(node, []).append(queue)
        return nodes

    def _once(self, reply: object) -> dict[str, Any]:
        return {min(self._nodes(), default=_FLEET): reply}

    def _find(self, id: str) -> Iterator[tuple[str, JobInfo]]:
        for queue in self._queues:
            job = self._admin.job(queue, id) if can_name_a_job(id) else None
            if job is not None and job.outcome is None:
                yield queue, job

    def _jobs(self, *states: State, most: int | None = None) -> Iterator[tuple[str, JobInfo]]:
        listed = (
            (queue, each) for queue in self._queues for state in states for each in self._admin.jobs(queue, state)
        )
        for count, (queue, summary) in enumerate(listed):
            if count == most:
                raise NotImplementedError(f"there are more than {most} such tasks: use `ackline job list`")
            job = self._admin.job(queue, summary.entry_id or summary.id)
            if job is not None and job.state in states:
                yield queue, job

    def _described(self, queue: str, job: JobInfo, safe: bool | None) -> dict[str, Any]:
        """As Celery describes a request. Arguments that were not sent as JSON are given as their text."""
        headers = _headers(queue, job)
        args, kwargs = headers.get("argsrepr"), headers.get("kwargsrepr")
        if isinstance(job.payload, list) and FIELD in job.meta and not safe:
            args, kwargs = job.payload[:2]
        elif isinstance(job.payload, dict) and not safe:
            args, kwargs = job.payload.get("args", []), job.payload.get("kwargs", {})
        priority = -(job.priority or 0)
        return {
            "id": headers["id"],
            "name": headers.get("shadow") or job.type,
            "type": job.type,
            "args": args,
            "kwargs": kwargs,
            "hostname": job.worker and _node(job.worker),
            "time_start": None,
            "acknowledged": False,
            "delivery_info": {"exchange": "", "routing_key": queue, "priority": priority, "redelivered": False},
            "worker_pid": None,
        }


def _headers(queue: str, job: JobInfo) -> dict[str, Any]:
    own = TaskMessage.from_envelope(job.meta[FIELD], b"").headers if FIELD in job.meta else {}
    return {"id": task_id(queue, job.id)} | own
