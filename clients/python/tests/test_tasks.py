"""Arguments and the test mode, without Redis."""

import asyncio
from dataclasses import dataclass
from datetime import date

import pydantic
import pytest

from ackline import (
    App,
    Cancelled,
    DisableKey,
    FinishedBatch,
    NewJob,
    OutputError,
    Retry,
    UnknownOutcome,
    current_job,
    testing,
)

app = App(queue="shop")


@app.task(max_attempts=3)
def bill(order: "Order", *, copies: int = 1) -> str:
    job = current_job()
    job.progress({"of": copies})
    job.log("billing")
    job.save_checkpoint((order.day, job.checkpoint), as_type=tuple[date, int | None])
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
        "large": lambda: ["x" * (1 << 20)],
        "generator": lambda: (n for n in range(3)),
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
    assert (job.queue, job.type, job.options) == ("shop", "bill", {"id": "one", "delay": 60})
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
        ("generator", "dead", "return a list"),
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


@pytest.mark.parametrize("payload", [{}, {"day": "soon"}, b"\xff"])
def test_a_payload_that_does_not_fit_is_dead(jobs, payload):
    run = jobs.run(NewJob("shop", "notify", payload))
    assert run.state == "dead"
    assert "does not fit notify" in str(run.exception)


@pytest.mark.parametrize(("name", "reason"), [("nan", "output is NaN"), ("huge", "64 MiB"), ("large", "max_output")])
def test_work_that_is_done_succeeds_without_its_output(jobs, name, reason):
    id = evaluate.enqueue(name)
    [run] = jobs.drain()
    for ended in (run, app.client.outcome("shop", id)):
        assert ended.state == "succeeded"
        assert reason in ended.output_error
        assert reason in repr(ended)
        with pytest.raises(OutputError, match=reason):
            _ = ended.output


def test_an_unknown_argument_is_snoozed(jobs):
    run = jobs.run(NewJob("shop", "notify", {"day": "2030-05-01", "self": 1}))
    assert (run.state, str(run.exception)) == ("snoozed", "notify does not know the argument self")


def test_declared_options_hold_for_any_producer_unless_the_job_has_its_own():
    local = App()

    @local.task(max_attempts=2, timeout=3600, result_ttl=0)
    def limits():
        return [current_job().max_attempts, round(current_job().seconds_left / 600)]

    with testing.capture(local) as jobs:
        assert jobs.run(NewJob("default", "limits", id="a")).output == [2, 6]
        assert jobs.run(limits.using(max_attempts=4, timeout=7200).prepare()).output == [4, 12]
        assert local.client.outcome("default", "a") is None


def test_a_failure_that_the_task_reports_clears_its_checkpoint():
    local = App()

    @local.task
    def flaky():
        current_job().save_checkpoint(1)
        raise Retry(0)

    with testing.capture(local) as jobs:
        assert jobs.run(flaky.prepare()).checkpoint is None
        assert jobs.run(flaky.prepare(), cancel_reason="timeout").checkpoint == 1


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


def test_an_id_is_taken_as_under_a_worker(jobs):
    def submit(year, **options):
        return app.client.submit(notify.using(id="one", **options).prepare(date(year, 1, 1)))

    first, duplicate, conflict = submit(2030, dedup_ttl=0), submit(2031), submit(2032, key="b", replace=True)
    assert app.client.wait("shop", "one", timeout=1) == app.client.outcome("shop", conflict)
    assert app.client.outcome("shop", conflict).state == "dead"
    outcome = app.client.wait("shop", duplicate, timeout=1)
    assert (outcome.output, outcome.entry_id) == (2030, first.entry_id)
    assert app.client.wait("shop", submit(2033), timeout=1).output == 2033
    with pytest.raises(UnknownOutcome):
        app.client.outcome("shop", first)


def test_a_replacing_job_keeps_the_batch_open_and_waits_for_a_workflow():
    local = App(queue="shop")
    echo = local.task(type="echo")(lambda n: n)
    flow = local.task(type="flow")(lambda n: n or current_job().workflow.wait_for_signal("go").payload)
    with testing.capture(local) as jobs:
        echo.using(id="a", batch="b").enqueue("old")
        echo.using(after_batch="b").enqueue("callback")
        echo.using(id="a", replace=True).enqueue("new")
        assert [run.output for run in jobs.drain()] == ["new", "callback"]

        flow.using(id="f").enqueue(0)
        jobs.drain()
        flow.using(id="f", replace=True).enqueue(2)
        assert jobs.drain() == []
        local.client.signal("shop", "f", "go", 1)
        assert [run.output for run in jobs.drain()] == [1, 2]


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
    with pytest.raises(TypeError, match=r"declare it in @app\.task"):
        bill.using(kill_after=1)
    with pytest.raises(ValueError, match="backoff cannot be negative"):
        app.task(backoff=-1)
    with pytest.raises(ValueError, match="max_crashes must be a whole number"):
        app.task(max_crashes=0)
    with pytest.raises(ValueError, match="two tasks"):
        app.task(type="bill")(lambda: None)
    with pytest.raises(TypeError, match="must have names"):
        app.task(lambda *args: None)
    with pytest.raises(RuntimeError, match="no Redis client"):
        bill.enqueue(ORDER)
