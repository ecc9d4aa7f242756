"""Tasks for what release 0.1.1 has stored, which is in ../fixtures. Each returns the `repr` of what it got."""

from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

from ackline import App, Snooze, current_job

from .shapes import Aliased, Cat, Dog, Login, Order, Patch

app = App()


@app.task
def untyped(when, pair, by_id):
    return repr([when, pair, by_id])


@app.task(max_attempts=3, timeout=60)
def converted(day: date, count: int, price: Decimal, pause: timedelta, either: date | str, pair: tuple[int, bytes]):
    return repr([day, count, price, pause, either, pair])


@app.task
def models(login: Login, aliased: Aliased, patch: Patch, pet: Cat | Dog, at: datetime):
    return repr([login.password.get_secret_value(), aliased, sorted(patch.model_fields_set), pet, at.isoformat()])


@app.task
def whole(order: Order, /):
    return repr(order)


@app.task
def raw(data: bytes, /):
    return repr(data)


@app.task
def resumed(step: Any, checkpoint: Any):
    """Its first run stores the values as they were stored then."""
    job = current_job()
    if job.checkpoint is None:
        job.workflow.step("load", lambda: step)
        job.save_checkpoint(checkpoint)
        raise Snooze(0)
    return repr([job.workflow.step("load", lambda: 1 / 0), job.checkpoint, job.workflow.wait_for_signal("go").payload])
