"""Workflows whose runs end early: a step puts the job off, or the replay for a clean-up fails."""

from functools import partial
from pathlib import Path

from ackline import DisableKey, Snooze, current_job

from .flows import group, note
from .replays import app, count


def charge(file, how):
    note(file, "charge")
    if count(file, "charge") == 1:
        raise Snooze(0.05, "too fast", throttle=True) if how == "snooze" else DisableKey("no credit")
    return "paid"


@app.task(max_attempts=1)
def charge_and_audit(file: Path, how: str):
    workflow = current_job().workflow
    try:
        return workflow.step("charge", partial(charge, file, how))
    finally:
        workflow.step("audit", lambda: note(file, "audit"))


@app.task(max_attempts=1)
async def acharge_and_audit(file: Path, how: str):
    workflow = current_job().workflow

    async def in_a_group():
        charge(file, how)

    try:
        await group(workflow.astep("charge", lambda: group(in_a_group()), max_attempts=3), workflow.astep("other", int))
        return "paid"
    finally:
        await workflow.astep("audit", lambda: note(file, "audit"))


def connect(file):
    if file.with_suffix(".down").exists():
        file.with_suffix(".down").unlink()
        raise OSError("the database is down")


@app.task(backoff=0.01)
def connect_and_book(file: Path):
    connect(file)
    workflow = current_job().workflow
    workflow.on_cancel(lambda: workflow.step("release", lambda: note(file, "release")))
    workflow.step("book", lambda: note(file, "book"))
    workflow.wait_for_signal("go")


@app.task(backoff=0.01)
async def aconnect_and_book(file: Path):
    connect(file)
    workflow = current_job().workflow
    workflow.on_cancel(lambda: workflow.astep("release", lambda: note(file, "release")))
    await workflow.astep("book", lambda: note(file, "book"))
    await workflow.await_for_signal("go")
