import asyncio
import builtins
import functools
import logging
import os
import sys

from django.core.cache import caches
from django.db import connection
from django.utils import timezone, translation

from ackline import PermanentError, Retry, current_job

from .api import TaskResultDoesNotExist, task  # noqa: F401
from .middleware import tenant


@task
def add(a, b):
    return a + b


@task
async def job_id():
    return current_job().id


@task
def query():
    with connection.cursor() as cursor:
        return [cursor.execute("SELECT 1").fetchone()[0], connection.in_atomic_block]


@task
async def hang():
    try:
        await asyncio.sleep(60)
    finally:
        current_job().log("finally")


@task(takes_context=True)
def flaky(context):
    if context.attempt == 1:
        raise Retry(0)
    return [context.attempt, context.task_result.id]


@task(priority=10, takes_context=True)
def own_priority(context):
    return context.task_result.task.priority


@task
def give_up():
    raise PermanentError("out of stock")


@task
def wait():
    current_job().sleep(60)


@task
def break_connection():
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1")
        row = cursor.fetchone()
    # Django is not told, as when a server drops the connection.
    connection.connection.close()
    return list(row)


@task
def spoil_record():
    redis, key = spoil_record.get_backend()._client.redis, f"ackline:django:{current_job().id}"
    redis.rename(key, "aside")
    redis.set(key, "not a hash")
    raise PermanentError("out of stock")


@task
def limits():
    return [current_job().max_attempts, round(current_job().seconds_left / 600)]


@task
def unstorable(kind):
    return {"large": ["x" * (2 << 20)], "set": {"tags": {1}}}[kind]


@task
def activate():
    before = [translation.get_language(), timezone.get_current_timezone_name(), id(caches["default"])]
    translation.activate("de")
    timezone.activate("Europe/Berlin")
    return before


@task
def fork():
    if (child := os.fork()) == 0:
        sys.exit(3)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def traced(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


@task
@traced
async def wrapped(n):
    return n + 1


@task
def approve():
    return current_job().workflow.wait_for_signal("approval").payload


@task(takes_context=True)
def hang_on_retry(context):
    if context.attempt == 1:
        raise Retry(0.1)
    current_job().sleep(60)


@task(takes_context=True)
def until_fixed(context, flag, how):
    if os.path.exists(flag):
        return context.attempt
    if how == "crash":
        os._exit(1)
    raise Retry(0 if how == "fail" else 3600)


@task
def describe(*_):
    job = current_job()
    return {"id": job.id, "key": job.key, "minutes": round(job.seconds_left / 60), "tenant": tenant.get()}


@task
def picky(error):
    logging.getLogger("shop").warning("about to raise %s", error)
    raise getattr(builtins, error)
