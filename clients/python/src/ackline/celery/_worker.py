"""Starts and ends a Celery application as Celery's own worker would, with the same signals."""

from __future__ import annotations

import itertools
import logging
import os
import resource
import sys
import uuid
from typing import Any

from celery import Task, signals
from celery.app import trace
from celery.platforms import check_privileges
from celery.result import _set_task_join_will_block
from celery.utils.nodenames import default_nodename
from kombu.serialization import prepare_accept_content

from .. import _telemetry, _values
from .._client import Client
from .._declaration import declare
from .._job import Job
from .._program import Program
from . import _application, _beat
from ._run import Process, guard, run

_logger = logging.getLogger("ackline")

# Celery decides on retries itself, and a task may wait for its rate limit for any time.
_OPTIONS = {"max_attempts": 1, "kill_after": "1s", "max_snooze": "36500d", "final_run": True}


def load(name: str, *, beat: bool, loglevel: str | None) -> Program:
    worker = Worker(_application.load(name))
    worker.start(beat=beat, loglevel=loglevel)
    options = {name: _options(worker.app, task) for name, task in worker.app.tasks.items()}
    return Program(
        handler=worker.run,
        hello={"raw": ["*"], "options": options},
        is_foreign=True,
        on_start=worker.start_process,
        on_exit=worker.end_process,
        on_unload=worker.end,
    )


def _options(app: Any, task: Any) -> dict[str, object]:
    timeout = task.time_limit or app.conf.task_time_limit or "none"
    try:
        return _OPTIONS | declare({"timeout": timeout, "at_most_once": getattr(task, "at_most_once", None)})
    except (TypeError, ValueError) as error:
        sys.exit(f"The task {task.name} cannot run: {error}")


class Worker:
    """Celery's signals get it in place of a worker."""

    pool_cls = "prefork"

    def __init__(self, app: Any) -> None:
        self.app = app
        self.hostname = default_nodename(None)
        self.queues = os.environ["ACKLINE_POOL_QUEUES"].split(",")
        self._started = itertools.count(1)

    def start(self, *, beat: bool, loglevel: str | None) -> None:
        app = self.app
        trace.setup_worker_optimizations(app, self.hostname)
        signals.celeryd_init.send(self.hostname, instance=self, conf=app.conf, options={"queues": self.queues})
        check_privileges(app.conf.accept_content)
        signals.worker_init.send(self)
        app.log.setup(loglevel or "WARNING", colorize=False, hostname=self.hostname)
        if loglevel is None:
            logging.getLogger("celery.task").setLevel(logging.INFO)
        self._warn_of_settings()
        with _application.connect(app) as connection:
            channel = connection.default_channel
            _check_same_redis(connection)
            channel.broker.note_queues(self.queues)
            # Producers that route through an exchange find its queues in Redis.
            app.amqp.queues.select(self.queues)
            for queue in app.amqp.queues.consume_from.values():
                queue.bind(channel).declare()
            if beat:
                _beat.install(app, channel.broker, self.queues)
        signals.celeryd_after_setup.send(self.hostname, instance=self, conf=app.conf)
        signals.worker_ready.send(self)

    def start_process(self) -> None:
        app = self.app
        _set_task_join_will_block(True)
        app.loader.init_worker_process()
        signals.worker_process_init.send(self.hostname)
        # They are built last, since an integration that the signal sets up may wrap them.
        for name, task in app.tasks.items():
            guard(task)
            task.__trace__ = trace.build_tracer(name, task, app.loader, self.hostname, app=app)
        connection = self._connection = app.connection_for_write()
        events = app.conf.worker_send_task_events
        self._process = Process(
            app=app,
            hostname=self.hostname,
            broker=connection.default_channel.broker,
            accept=prepare_accept_content(app.conf.accept_content),
            eventer=app.events.Dispatcher(connection, hostname=self.hostname) if events else None,
        )
        self._max_tasks, self._max_kib = app.conf.worker_max_tasks_per_child, app.conf.worker_max_memory_per_child

    def run(self, job: Job) -> object:
        try:
            return run(self._process, job)
        finally:
            is_worn = self._max_tasks and next(self._started) >= self._max_tasks
            if is_worn or (self._max_kib and _peak_kib() > self._max_kib):
                job._retires = True

    def end_process(self) -> None:
        signals.worker_process_shutdown.send(self.hostname, pid=os.getpid(), exitcode=0)
        _telemetry.flush()

    def end(self) -> None:
        signals.worker_shutting_down.send(self.hostname, sig="SIGTERM", how="Warm", exitcode=0)
        self.app.loader.shutdown_worker()
        signals.worker_shutdown.send(self)

    def _warn_of_settings(self) -> None:
        conf = self.app.conf
        unused = {
            "worker_concurrency": (conf.worker_concurrency, "give the worker --concurrency"),
            "worker_pool": (conf.worker_pool != "prefork", "tasks run in processes, or in threads with --slots"),
            "worker_state_db": (conf.worker_state_db, "revoked tasks are kept in Redis"),
            "a bootstep": (any(self.app.steps.values()), "for probes, give the worker --listen"),
        }
        for name, task in self.app.tasks.items():
            unused[f"the Strategy of {name}"] = (task.Strategy != Task.Strategy, "each call is run by itself")
        for name, (is_set, instead) in unused.items():
            if is_set:
                _logger.warning("%s has no effect under Ackline: %s.", name, instead)


def _peak_kib() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // (1024 if sys.platform == "darwin" else 1)


def _check_same_redis(connection: Any) -> None:
    """A worker on another Redis, database or prefix would wait for ever. One server can have many names."""
    broker = connection.default_channel.broker
    if broker.prefix != _values.key_prefix(None):
        sys.exit(f"The application has a global_keyprefix, so start the worker with --prefix {broker.prefix}")
    key = f"{broker.prefix}:celery:probe:{uuid.uuid4().hex}"
    # A full Redis has to be drained, and refuses SET.
    broker.redis.eval("#!lua flags=allow-oom\nredis.call('SET', KEYS[1], 1, 'EX', 60)", 1, key)
    with Client.from_env().redis as own:
        if not own.delete(key):
            sys.exit(
                f"The worker is not on the Redis and database of the application's broker_url, {connection.as_uri()}. "
                "Give that URL to the worker, with --redis or in ACKLINE_REDIS."
            )
