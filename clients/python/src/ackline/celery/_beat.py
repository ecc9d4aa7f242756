"""The entries of `beat_schedule` as Ackline's schedules."""

import contextlib
import hashlib
import re
import sys
from typing import Any

from celery import schedules
from celery.app import trace
from celery.beat import BeatLazyFunc, ScheduleEntry
from kombu import serialization

from .._admin import AdminError, NotFound
from .._new_job import NewJob
from ._broker import Broker
from ._messages import TaskMessage

_OWN_SCHEDULERS = ("celery.beat:PersistentScheduler", "celery.beat.PersistentScheduler", "celery.beat:Scheduler")
_TASK_OPTIONS = ("time_limit", "soft_time_limit", "ignore_result", "shadow", "argsrepr", "kwargsrepr")
_PROPERTIES = ("priority", "key", "tags", "at_most_once")
_ROUTING = ("queue", "exchange", "routing_key", "delivery_mode", "exchange_type")


def install(app: Any, broker: Broker, own_queues: list[str]) -> None:
    """Store a schedule for each entry, and remove those that this application has had before."""
    if app.conf.beat_scheduler not in _OWN_SCHEDULERS:
        sys.exit(f"--beat runs only beat_schedule. Leave it out, and keep `celery beat` for {app.conf.beat_scheduler}.")
    entries = dict(app.conf.beat_schedule)
    if app.conf.result_expires and app.conf.result_backend and not app.backend.supports_autoexpire:
        cleanup = {"task": "celery.backend_cleanup", "schedule": schedules.crontab("0", "4")}
        entries.setdefault("celery.backend_cleanup", cleanup)
    prefix, admin = f"beat.{_slug(app.main or 'celery').replace('.', '_')}.", broker.admin
    wanted, faults = {}, []
    for name, definition in entries.items():
        try:
            entry = ScheduleEntry(**definition, name=name, app=app)
            job = _job(app, entry)
            wanted[job.queue, prefix + _slug(name)] = (name, job, _timing(app, entry.schedule))
        except (TypeError, ValueError) as error:
            faults.append(f"  {name}: {error}")
    # Another application may have the same name, so only the queues that this one has used are searched later.
    used = f"{broker.prefix}:celery:{prefix}{app.conf.task_default_queue}"
    if not faults:
        broker.redis.sadd(used, *own_queues, *(queue for queue, _ in wanted))
        for (queue, name), (entry_name, job, timing) in wanted.items():
            try:
                broker.note_queues([queue])
                admin.set_schedule(name, job, **timing)
            except AdminError as error:
                faults.append(f"  {entry_name}: {error}")
    if faults:
        sys.exit(
            "\n".join(["These entries cannot run as schedules. Leave out --beat, and keep `celery beat`.", *faults])
        )
    for queue in map(bytes.decode, broker.redis.smembers(used)):
        for stale in [each.name for each in admin.schedules(queue) if each.name.startswith(prefix)]:
            if (queue, stale) not in wanted:
                with contextlib.suppress(NotFound):
                    admin.remove_schedule(queue, stale)
    admin.close()


def _slug(name: str) -> str:
    slug = re.sub(r"[^A-Za-z0-9_.-]+", "-", name)[:50]
    return slug if slug == name else f"{slug}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def _timing(app: Any, schedule: Any) -> dict[str, Any]:
    if type(schedule) is schedules.schedule:
        return {"every": schedule.run_every}
    if type(schedule) is not schedules.crontab or schedule.nowfun is not None:
        raise ValueError("its schedule is neither an interval nor a plain crontab")
    fields = [
        (schedule.minute, 60),
        (schedule.hour, 24),
        (schedule.day_of_month, 31),
        (schedule.month_of_year, 12),
        (schedule.day_of_week, 7),
    ]
    parts = ["*" if len(values) == size else ",".join(map(str, sorted(values))) for values, size in fields]
    if "*" not in (parts[2], parts[4]):
        raise ValueError("it restricts both the day of the month and the day of the week")
    zone = getattr(app.timezone, "key", None) or app.conf.timezone or ("UTC" if app.conf.enable_utc else None)
    if zone is None:
        raise ValueError("the application has to name its timezone")
    return {"cron": " ".join(parts), "timezone": str(zone)}


def _job(app: Any, entry: Any) -> NewJob:
    args, kwargs, task = entry.args or (), entry.kwargs, app.tasks.get(entry.task)
    if any(isinstance(value, BeatLazyFunc) for value in (*args, *kwargs.values())):
        raise ValueError("an argument is computed anew for each run")
    if task and trace.task_has_custom(task, "apply_async"):
        raise ValueError("its task has an apply_async of its own")
    given = {name: value for name, value in (task._get_exec_options() if task else {}).items() if value is not None}
    options = app.amqp.router.route(given | entry.options, entry.task, args, kwargs, task)
    serializer, expires = options.pop("serializer", app.conf.task_serializer), options.pop("expires", None)
    headers = options.pop("headers", None) or {}
    if unknown := {name for name, value in entry.options.items() if value} - {
        *_TASK_OPTIONS,
        *_PROPERTIES,
        *_ROUTING,
        "serializer",
        "expires",
        "headers",
    }:
        raise ValueError(f"it has the option {min(unknown)}")
    if "queue" not in options or options["queue"].exchange.type == "fanout":
        raise ValueError("it is not routed to one queue")
    queue = options["queue"].name
    message = app.amqp.as_task_v2(None, entry.task, args, kwargs, **{name: options.get(name) for name in _TASK_OPTIONS})
    content_type, content_encoding, body = serialization.dumps(message.body, serializer)
    headers = {
        name: value for name, value in message.headers.items() if name not in ("id", "root_id", "origin")
    } | headers
    properties = {name: options.get(name) for name in _PROPERTIES}
    properties["delivery_info"] = {"exchange": "", "routing_key": queue}
    body = body.encode() if isinstance(body, str) else body
    job = TaskMessage(body, content_type, content_encoding, headers | {"celery_beat_task": True}, properties).to_job(
        queue, is_scheduled=True
    )
    job.update(expires_in=expires)
    return job
