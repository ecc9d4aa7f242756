"""A transport for kombu that adds Celery's tasks as jobs.

Everything else is left to kombu's own transport for Redis: the connection, the bindings, events, and other messages.
"""

from __future__ import annotations

import contextlib
import functools
import logging
import sys
from collections.abc import Callable
from contextvars import ContextVar
from datetime import UTC, datetime
from types import SimpleNamespace
from typing import Any

from celery import current_app
from celery.exceptions import ImproperlyConfigured
from kombu import Connection
from kombu.transport import redis
from kombu.transport.virtual.base import queue_declare_ok_t
from redis import RedisError

from .. import _outbox, _values
from .._new_job import NewJob
from . import _control
from ._broker import Broker, prefix_of
from ._messages import TaskMessage

# The default of the worker.
_MAX_PAYLOAD = 8 << 20
_LATEST_ETA = datetime(2200, 1, 1, tzinfo=UTC).timestamp()

# While a task runs, this gets each message first, and returns True if it is that task's retry and has been taken.
retry_catcher: ContextVar[Callable[[str, TaskMessage], bool] | None] = ContextVar("ackline.retry", default=None)

# The queues of a worker that a test has started in this process, with Celery's own `start_worker`.
_queues_under_test: set[str] = set()

# The replies to each thread's last remote command, by the queue on which it expects them.
_replies: dict[str, list[dict[str, Any]]] = {}


class _Channel(redis.Channel):  # type: ignore[misc]
    def __init__(self, connection: Any, *args: Any, **kwargs: Any) -> None:
        if fault := getattr(connection.client, "ackline_fault", None):
            raise ImproperlyConfigured(fault)
        # The alias of the Django database whose outbox gets the tasks.
        self._outbox: str | None = connection.client.transport_options.get("outbox")
        if self._outbox is not None:
            # kombu pings Redis here, and a task for the outbox needs none.
            self.__dict__["client"] = SimpleNamespace(ping=lambda: True)
        super().__init__(connection, *args, **kwargs)
        if self._outbox is not None:
            del self.__dict__["client"]

    def queue_declare(self, queue: str | None = None, passive: bool = False, **options: Any) -> Any:
        with self._if_redis_is_there(is_needed=passive):
            return super().queue_declare(queue, passive, **options)
        return queue_declare_ok_t(queue, 0, 0)

    def _queue_bind(self, *binding: Any) -> None:
        with self._if_redis_is_there():
            super()._queue_bind(*binding)

    def _if_redis_is_there(self, *, is_needed: bool = False) -> contextlib.suppress:
        """Celery declares a queue before it sends a task there. The workers have done so too."""
        return contextlib.suppress(*([] if is_needed or self._outbox is None else [RedisError]))

    @functools.cached_property
    def broker(self) -> Broker:
        return Broker(self.pool, prefix_of(self.connection.client.transport_options))

    def job_for(self, queue: str, task: TaskMessage) -> NewJob:
        """Refuse what the worker would make a dead job that Celery never hears of."""
        job = task.to_job(queue)
        limit = self.connection.client.transport_options.get("max_payload", _MAX_PAYLOAD)
        fields = sum(len(name) + len(value.encode()) for name, value in job._fields.items())
        for part, size in (("arguments", len(task.body)), ("headers", fields)):
            if size > limit:
                raise ValueError(
                    f"the task's {part} are {size} bytes, and the limit is {limit}. "
                    "Raise max_payload, both for the worker and in broker_transport_options"
                )
        if (task.eta() or 0) >= _LATEST_ETA:
            raise ValueError("the task's eta is later than the year 2199")
        return job

    def _put(self, queue: str, message: dict[str, Any], **options: Any) -> None:
        task = None if queue in _queues_under_test else TaskMessage.from_kombu(message)
        if task is None:
            super()._put(queue, message, **options)
            return
        job, catch_retry = self.job_for(queue, task), retry_catcher.get()
        if catch_retry is not None and catch_retry(queue, task):
            return
        if self._outbox is not None:
            _outbox.insert(_outbox.django_connection(self._outbox), job)
        elif batch := options.get("_publish_batch"):
            batch.add("xadd", self.broker.client._stream(queue), {**job._fields, "payload": job._data})
        else:
            self.broker.client._add(self.broker.redis, job)

    def _lookup(self, exchange: str, routing_key: str, default: str | None = None) -> Any:
        queues = super()._lookup(exchange, routing_key, default)
        # Celery drops such a task without a word. A worker's reply to a caller that has gone is no loss.
        if not queues and not exchange.endswith(".pidbox"):
            raise LookupError(f"no queue is bound to the exchange {exchange!r} for the key {routing_key!r}")
        return queues

    def _put_fanout(self, exchange: str, message: dict[str, Any], routing_key: str, **options: Any) -> None:
        if exchange.endswith(".pidbox") and not _queues_under_test:
            request = _control.read(self.message_to_python(message))
            # During a move, Celery's own workers greet each other as they start, and still hold tasks.
            if request["method"] in ("hello", "revoke", "revoke_by_stamped_headers"):
                super()._put_fanout(exchange, message, routing_key, **options)
            if request["method"] == "hello":
                return
            reply_queue, replies = _control.answer(self, request)
            if reply_queue is not None:
                _replies[reply_queue] = replies
        elif "task" in (message.get("headers") or {}) and not _queues_under_test:
            raise NotImplementedError("Ackline runs each task once, so it cannot send one to a Broadcast queue")
        else:
            super()._put_fanout(exchange, message, routing_key, **options)

    def _size(self, queue: str) -> int:
        return int(super()._size(queue) + self._backlog(queue))

    def _purge(self, queue: str) -> int:
        return int(super()._purge(queue) + (self.broker.admin.clear(queue) if _values.is_queue_name(queue) else 0))

    def _has_queue(self, queue: str, **options: Any) -> bool:
        return bool(super()._has_queue(queue, **options) or self._backlog(queue))

    def _backlog(self, queue: str) -> int:
        return int(self.broker.redis.xlen(self.broker.client._stream(queue)))

    def basic_consume(self, queue: str, *args: Any, **kwargs: Any) -> Any:
        if queue in current_app.amqp.queues:
            if "celery.contrib.testing.worker" in sys.modules:
                _queues_under_test.add(queue)
            else:
                logging.getLogger("ackline").warning(
                    "New tasks of the queue %s go to Ackline, so this worker gets only those that were sent before. "
                    "Run them with: ackline worker --queue %s --pool -- python -m ackline --celery APP",
                    *[queue] * 2,
                )
        return super().basic_consume(queue, *args, **kwargs)

    def after_reply_message_received(self, queue: str) -> None:
        _replies.pop(queue, None)
        super().after_reply_message_received(queue)

    def basic_cancel(self, consumer_tag: str) -> Any:
        _queues_under_test.discard(self._tag_to_queue.get(consumer_tag))
        return super().basic_cancel(consumer_tag)


class _SentinelChannel(_Channel, redis.SentinelChannel):  # type: ignore[misc]
    pass


class RedisTransport(redis.Transport):  # type: ignore[misc]
    Channel = _Channel

    def __init__(self, client: Connection, **options: Any) -> None:
        super().__init__(client, **options)
        _keep_on_failover(client, type(self))

    def drain_events(self, connection: Any, timeout: float | None = None) -> None:
        queue = next((queue for queue in self._callbacks if queue in _replies), None)
        if queue is None:
            super().drain_events(connection, timeout)
        elif _replies[queue]:
            self._deliver(_replies[queue].pop(0), queue)
        else:
            raise TimeoutError


class _SentinelTransport(RedisTransport, redis.SentinelTransport):  # type: ignore[misc]
    Channel = _SentinelChannel


class Transport(redis.Transport):  # type: ignore[misc]
    """The value of `broker_transport`. It picks the transport for the scheme of `broker_url`."""

    can_parse_url = True

    def __new__(cls, client: Connection) -> Any:
        parsed: Any = plain_connection(client)
        if parsed.transport_cls == "memory":
            return parsed.create_transport()
        if parsed.transport_cls not in ("redis", "rediss", "sentinel"):
            # Tests that run tasks eagerly often have no broker, so only an attempt to connect fails.
            parsed.ackline_fault = "with Ackline, broker_url must start with redis://, rediss:// or sentinel://"
        parsed.transport_cls = _SentinelTransport if parsed.transport_cls == "sentinel" else RedisTransport
        _keep_on_failover(client, parsed.transport_cls)
        return parsed.create_transport()


def plain_connection(client: Any) -> Connection:
    """Return the connection that Celery would have made without Ackline."""
    parameters = client._initial_params | {"transport": None, "hostname": client.hostname}
    return Connection(**parameters, alternates=client.alt, transport_options=client.transport_options)


def _keep_on_failover(client: Any, transport: type) -> None:
    """When kombu goes on to the next of several URLs, it takes the transport from that URL's scheme."""

    def switch(url: str) -> None:
        type(client).switch(client, url)
        client.transport_cls = transport

    client.switch = switch
