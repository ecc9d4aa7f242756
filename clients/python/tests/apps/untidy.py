"""Tasks that leave something behind."""

import asyncio
import contextvars
import decimal
import os
import signal
import sys
import threading

import sentry_sdk

from ackline import App, current_job

plain, on_loop = App(), App()

tenant = contextvars.ContextVar("tenant")
log_context = contextvars.ContextVar("log_context")
tenant.set("nobody")
log_context.set({"release": "1"})
decimal.getcontext().prec = 20
sentry_sdk.set_tag("release", "1")


@plain.task
def mark():
    event = sentry_sdk.get_isolation_scope().apply_to_event({}, {})
    seen = [tenant.get(), dict(log_context.get()), decimal.getcontext().prec, event.get("user"), event["tags"]]
    tenant.set("acme")
    log_context.get()["tenant"] = "acme"
    decimal.getcontext().prec = 2
    sentry_sdk.set_user({"id": "ada"})
    return seen


@on_loop.task(type="mark")
async def mark_on_loop():
    return mark()


def leave(how):
    if how == "exit":
        sys.exit(3)
    if how == "raise":
        raise RuntimeError("the child fails")
    if how == "log":
        current_job().log("from the child")
    if how == "checkpoint":
        current_job().save_checkpoint("from the child")
    return "the child"


def status_of(child):
    return [os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), os.getpid()]


@plain.task
def fork(how: str):
    return status_of(child) if (child := os.fork()) else leave(how)


@on_loop.task(type="fork")
async def fork_on_loop(how: str):
    async def in_a_subtask():
        return fork("exit")

    if how == "subtask":
        return await asyncio.create_task(in_a_subtask())
    if how != "await":
        return fork(how)
    if child := os.fork():
        return status_of(child)
    await asyncio.sleep(0)
    os._exit(9)


strays, go, loop_go = [], threading.Event(), asyncio.Event()


@plain.task
def litter(how: str):
    def stray():
        go.wait(30)
        leave(how)

    if how == "alarm":
        signal.alarm(3600)
    else:
        strays.append(threading.Thread(target=stray))
        strays[-1].start()


@plain.task
def bystander():
    go.set()
    while strays:
        strays.pop().join()
    go.clear()
    return signal.alarm(0)


@on_loop.task(type="litter")
async def litter_on_loop(how: str):
    async def stray():
        await loop_go.wait()
        leave(how)

    strays.append(asyncio.create_task(stray()))


@on_loop.task(type="bystander")
async def bystander_on_loop():
    loop_go.set()
    await asyncio.wait(strays)
    loop_go.clear()
    return 0
