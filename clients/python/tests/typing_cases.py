"""Only mypy reads this. It reports each `type: ignore` below that has no error to ignore."""

from datetime import date
from typing import assert_type

from ackline import App, Signal, Winner, Workflow

app = App()


@app.task
def add(a: int, b: int) -> int:
    return a + b


@app.task(queue="emails", max_attempts=3, backoff=5)
async def welcome(to: str) -> None: ...


async def calls() -> None:
    assert_type(add(1, 2), int)
    assert_type(await welcome.using(delay=1).aenqueue(to="a"), str)
    add.enqueue(1, "2")  # type: ignore[arg-type]
    add.using(delay=1).prepare(1)  # type: ignore[call-arg]
    add.using(kill_after=1)  # type: ignore[call-arg]
    add.using(countdown=1)  # type: ignore[call-arg]
    await welcome.aenqueue(to=1)  # type: ignore[arg-type]


async def count() -> int:
    return 1


async def steps(workflow: Workflow) -> None:
    assert_type(workflow.step("a", lambda: add(1, 2)), int)
    assert_type(workflow.step("a", lambda: "text"), str)
    assert_type(workflow.step("a", date.today, as_type=date), date)
    assert_type(await workflow.astep("a", count), int)
    assert_type(workflow.wait_for_signal("a"), Signal)
    assert_type(await workflow.await_for_signal("a", 60), Signal | None)
    assert_type(await workflow.astep("a", count, max_attempts=3, backoff=1), int)
    assert_type(await workflow.afirst("a", signals=["b"], sleeps={"c": 1}, jobs={"d": add.prepare(1, 2)}), Winner)
    assert_type(workflow.patched("a"), bool)
    workflow.on_cancel(count)
    workflow.on_cancel(add)  # type: ignore[arg-type]
    workflow.step("a", add)  # type: ignore[arg-type]
