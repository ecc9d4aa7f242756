"""Arguments and the test mode, without Redis."""

import asyncio
from dataclasses import dataclass
from datetime import date

import pydantic
import pytest

from ackline import App, Cancelled, DisableKey, FinishedBatch, NewJob, current_job, testing

app = App(queue="shop")


@app.task(max_attempts=3)
def bill(order: "Order", *, copies: int = 1) -> str:
    job = current_job()
    job.progress({"of": copies})
    job.log("billing")
    job.save_checkpoint((order.day, job.checkpoint))
    job.raise_if_cancelled()
    job.follow_up(notify.prepare(order.day))
    return f"{order.day:%B} x{copies}"


@dataclass
class Order:
    day: date


@app.task
async def notify(day: date) -> int:
    return day.year


@app.task
def evaluate(name: str) -> object:
    return {
        "nan": lambda: float("nan"),
        "huge": lambda: "x" * (64 << 20),
        "coroutine": lambda: asyncio.sleep(0),
        "invalid": lambda: pydantic.TypeAdapter(int).validate_python("x"),
        "surrogate": lambda: exit("\udcff"),
        "progress": lambda: current_job().progress("x" * 5000),
        "batch": lambda: current_job().finished_batch == FinishedBatch("b", 1, 0, 0, 0),
    }[name]()


@app.task(debounce=5)
def reindex(year: int) -> object:
    return current_job().workflow.call("year", notify.prepare(date(year, 1, 1)))


@app.task
def deliver(grouped: bool = False) -> None:
    raise ExceptionGroup("branches", [DisableKey("gone")]) if grouped else DisableKey("gone")


ORDER = Order(date(2030, 5, 1))


@pytest.fixture
def jobs():
    with testing.capture(app) as jobs:
        yield jobs


def test_jobs_are_recorded_and_drained(jobs):
    for _ in range(2):
        assert bill.using(id="one", delay=60).enqueue(ORDER, copies=2) == "one"
    [job] = jobs.enqueued
    assert (job.queue, job.type, job.options) == ("shop", "bill", {"max_attempts": 3, "id": "one", "delay": 60})
    assert job.payload == {"order": {"day": "2030-05-01"}, "copies": 2}
    first, second = jobs.drain()
    assert (first.output, first.progress, first.logs, second.output) == ("May x2", [{"of": 2}], ["billing"], 2030)
    assert jobs.enqueued == []


def test_a_cancelled_run_keeps_its_checkpoint_and_drops_its_follow_ups(jobs):
    run = jobs.run(bill.prepare(ORDER), checkpoint=7, cancel_reason="shutdown")
    assert isinstance(run.exception, Cancelled)
    assert (run.state, run.checkpoint, jobs.enqueued) == ("failed", ["2030-05-01", 7], [])


@pytest.mark.parametrize(
    ("name", "state", "error"),
    [
        ("nan", "dead", "no JSON form"),
        ("huge", "dead", "64 MiB"),
        ("coroutine", "dead", "async def"),
        ("invalid", "failed", "valid integer"),
        ("surrogate", "failed", "\udcff"),
        ("progress", "failed", "at most 4096 bytes"),
    ],
    ids=ascii,
)
def test_how_runs_end(jobs, name, state, error):
    run = jobs.run(evaluate.prepare(name))
    assert run.state == state
    assert error in str(run.exception)


@pytest.mark.parametrize("payload", [{}, {"day": "soon"}, {"day": "2030-05-01", "self": 1}, b"\xff"])
def test_a_payload_that_does_not_fit_is_dead(jobs, payload):
    run = jobs.run(NewJob("shop", "notify", payload))
    assert run.state == "dead"
    assert "does not fit notify" in str(run.exception)


def test_drain_raises_what_a_task_raises(jobs):
    evaluate.enqueue("missing")
    with pytest.raises(KeyError):
        jobs.drain()


def test_a_callback_waits_for_its_batch(jobs):
    evaluate.using(after_batch="b").enqueue("batch")
    notify.using(batch="b").enqueue(ORDER.day)
    assert [run.output for run in jobs.drain()] == [2030, True]


def test_waiting_runs_the_job(jobs):
    async def scenario():
        outcome = await app.async_client.enqueue_and_wait(bill.prepare(ORDER), timeout=1)
        await notify.aenqueue(date(2031, 1, 1))
        return [outcome.output, *(run.output for run in await jobs.adrain())]

    assert asyncio.run(scenario()) == ["May x1", 2030, 2031]
    assert app.client.enqueue_and_wait(notify.prepare(ORDER.day), timeout=1).output == 2030


def test_a_debounced_job_takes_the_place_of_an_unstarted_one(jobs):
    task = reindex.using(id="one")
    task.enqueue(2030)
    task.enqueue(2031)
    assert [run.output for run in jobs.drain()] == [2031]
    task.enqueue(2032)
    assert app.client.outcome("shop", "one") is None
    assert app.client.enqueue_and_wait(task.prepare(2033), timeout=1).output == 2033
    assert jobs.enqueued == []


@pytest.mark.parametrize(("replace", "year"), [(True, 2031), (False, 2030)])
def test_a_follow_up_can_replace_a_job(replace, year):
    local = App(queue="shop")
    local.task(type="notify")(lambda day: day)
    later = notify.using(id="one", replace=replace).prepare(date(2031, 1, 1))
    first = local.task(type="first")(lambda: current_job().follow_up(later))
    with testing.capture(local) as jobs:
        first.enqueue()
        local.client.enqueue(notify.using(id="one").prepare(ORDER.day))
        assert [run.output[:4] for run in jobs.drain()[1:]] == [str(year)]


@pytest.mark.parametrize("grouped", [False, True])
def test_a_job_that_disables_its_key_is_held(jobs, grouped):
    task = deliver.using(key="acme", max_attempts=1)
    task.enqueue(grouped)
    assert [run.state for run in jobs.drain()] == ["held"]
    with pytest.raises(TimeoutError, match="disabled its key"):
        app.client.enqueue_and_wait(task.prepare(grouped), timeout=1)
    assert jobs.run(deliver.prepare(grouped)).state == "dead"


def test_mistakes_are_refused_early():
    with pytest.raises(TypeError, match="missing a required argument"):
        bill.prepare()
    with pytest.raises(ValueError, match="debounce needs an id"):
        reindex.prepare(2030)
    with pytest.raises(TypeError, match="replace must be a bool"):
        bill.using(replace="false")
    with pytest.raises(ValueError, match="two tasks"):
        app.task(type="bill")(lambda: None)
    with pytest.raises(TypeError, match="must have names"):
        app.task(lambda *args: None)
    with pytest.raises(RuntimeError, match="no Redis client"):
        bill.enqueue(ORDER)
