"""Workflows in the test kit, without Redis."""

import asyncio
import contextlib
import threading
from datetime import date, timedelta

import pytest
from apps import flows

from ackline import App, ChildFailed, PermanentError, Suspended, current_job, testing

app = App(queue="shop")
effects = []


def effect(name, result=None):
    return lambda: effects.append(name) or result


@app.task
def order(fail: bool = False):
    job = current_job()
    charge = job.workflow.step("charge", effect("charge", [date(2030, 5, 1)]), as_type=list[date])
    charge.append(date.max)
    job.workflow.sleep("cool off", timedelta(days=30))
    if fail and job.attempt == 1:
        job.workflow.step("flaky", lambda: 1 / 0)
    return [[str(day) for day in charge], job.workflow.call_all("double", [double.prepare(n) for n in (1, 2)])]


@app.task(max_attempts=3)
async def double(n: int):
    if n < 0:
        raise ValueError("negative")
    return n * 2


@app.task
def approve(times: int = 1, timeout: float | None = None):
    signals = [current_job().workflow.wait_for_signal("approval", timeout) for _ in range(times)]
    return [signal and signal.payload for signal in signals]


@app.task
def stubborn():
    workflow = current_job().workflow
    with contextlib.suppress(Suspended):
        workflow.wait_for_signal("approval")
    with contextlib.suppress(Suspended):
        workflow.step("late", effect("late"))
    with contextlib.suppress(Suspended):
        workflow.call("late", double.prepare(1))
    return "done"


@app.task
def perform(name: str):
    job = current_job()
    step, call = job.workflow.step, job.workflow.call
    return {
        "bad children": lambda: job.workflow.call_all("all", [double.prepare(n) for n in (1, -1)]),
        "waiting child": lambda: call("child", approve.prepare()),
        "id": lambda: call("child", double.using(id="a").prepare(1)),
        "after_batch": lambda: call("child", double.using(after_batch="a").prepare(1)),
        "nested": lambda: step("outer", lambda: step("inner", int)),
        "follow-up": lambda: step("outer", lambda: job.follow_up(double.prepare(1))),
        "unencodable": lambda: step("a", object),
        "large": lambda: step("a", lambda: "x" * (1 << 20)),
        "coroutine": lambda: step("a", lambda: asyncio.sleep(0)),
    }[name]()


ORDERED = [["2030-05-01", "9999-12-31"], [2, 4]]


@pytest.fixture
def jobs():
    effects.clear()
    with testing.capture(app) as jobs:
        yield jobs


def test_a_workflow_runs_to_its_end_with_its_children(jobs):
    order.enqueue()
    [run] = jobs.drain()
    assert (run.state, run.output, effects) == ("succeeded", ORDERED, ["charge"])
    assert [child.job.payload for child in run.children] == [{"n": 1}, {"n": 2}]


def test_a_retry_does_not_repeat_a_stored_step_but_a_new_job_does(jobs):
    job = order.prepare(fail=True)
    first = jobs.run(job)
    assert (first.state, type(first.exception)) == ("failed", ZeroDivisionError)
    assert (jobs.run(job, attempt=2).output, effects) == (ORDERED, ["charge"])
    assert (jobs.run(order.prepare()).output, effects) == (ORDERED, ["charge", "charge"])


def test_a_child_spends_its_attempts_and_then_fails_its_parent(jobs):
    run = jobs.run(perform.prepare("bad children"))
    assert (run.state, type(run.exception)) == ("dead", ChildFailed)
    assert [(each.state, each.attempts) for each in run.exception.outcomes] == [("succeeded", 1), ("dead", 3)]
    assert "1 of 2 jobs" in str(run.exception)
    assert "ValueError: negative" in str(run.exception)


def test_signals_arrive_before_and_between_drains(jobs):
    app.client.signal("shop", "a", "approval", 1, id="once")
    app.client.signal("shop", "a", "approval", 1, id="once")
    approve.using(id="a").enqueue(times=2)
    [run] = jobs.drain()
    assert (run.state, run.waiting_for) == ("suspended", ["approval"])
    approve.using(id="a").enqueue(times=2)
    app.client.signal("shop", "a", "other")
    assert jobs.drain() == []
    asyncio.run(app.async_client.signal("shop", "a", "approval", 2))
    assert [run.output for run in jobs.drain()] == [[1, 2]]


def test_a_signal_to_a_child_lets_its_parent_go_on(jobs):
    run = jobs.run(perform.prepare("waiting child"))
    assert run.state == "suspended"
    app.client.signal("shop", run.children[0].id, "approval", "yes")
    [resumed] = jobs.drain()
    assert [(each.job.type, each.output) for each in (resumed, *resumed.children)] == [
        ("perform", ["yes"]),
        ("approve", ["yes"]),
    ]


def test_a_wait_without_a_signal_never_hangs(jobs):
    assert jobs.run(approve.prepare(timeout=3600)).output == [None]
    with pytest.raises(TimeoutError, match="waits for the signal 'approval'"):
        app.client.enqueue_and_wait(approve.prepare(), timeout=3600)


def test_catching_a_suspension_changes_nothing(jobs):
    run = jobs.run(stubborn.prepare())
    assert (run.state, run.output, run.children, effects) == ("suspended", None, [], [])


@pytest.mark.parametrize(
    ("name", "error"),
    [
        ("id", "cannot have the field id"),
        ("after_batch", "cannot have the field after_batch"),
        ("nested", "step('inner') cannot be used inside the step 'outer'"),
        ("follow-up", "follow_up cannot be used inside the step 'outer'"),
        ("unencodable", "no JSON form"),
        ("large", "1 MiB"),
        ("coroutine", "astep"),
    ],
)
def test_mistakes_make_the_job_dead(jobs, name, error):
    run = jobs.run(perform.prepare(name))
    assert (run.state, type(run.exception)) == ("dead", PermanentError)
    assert error in str(run.exception)


@pytest.mark.parametrize("style", ["gather", "group"])
def test_branches_get_as_far_as_they_can_before_a_suspension(tmp_path, style):
    async def scenario(jobs):
        id = await flows.side_by_side.aenqueue(tmp_path / "notes", style)
        [run] = await jobs.adrain()
        assert (run.waiting_for, [child.output for child in run.children]) == (["go"], [1, 2, "finished"])
        await flows.app.async_client.signal("default", id, "go", "yes")
        return [run.output for run in await jobs.adrain()]

    with testing.capture(flows.app) as jobs:
        assert asyncio.run(scenario(jobs)) == [["finished", "yes", None, [[[1, 2]]]]]
    assert (tmp_path / "notes").read_text() == "started\nfinished\n"


def test_a_crash_at_any_point_changes_nothing_but_may_repeat_a_step():
    repeats = set()
    for point in range(1, 20):
        effects.clear()
        with testing.capture(app, crash_at=point) as jobs:
            assert jobs.run(order.prepare()).output == ORDERED
        repeats.add(len(effects))
    assert repeats == {1, 2}


def test_a_dead_workflow_is_resumed_by_running_it_again(jobs):
    job = order.using(max_attempts=1).prepare(fail=True)
    assert jobs.run(job).state == "dead"
    assert (jobs.run(job, attempt=2).output, effects) == (ORDERED, ["charge"])


def test_one_signal_id_serves_each_workflow_once(jobs):
    for id in ("a", "b"):
        approve.using(id=id).enqueue(times=2, timeout=60)
        for payload in (1, 2):
            app.client.signal("shop", id, "approval", payload, id="a")
    assert [run.output for run in jobs.drain()] == [[1, None], [1, None]]


def test_only_a_job_that_has_not_ended_can_be_cancelled(jobs):
    waiting = approve.enqueue()
    jobs.drain()
    unstarted = double.enqueue(1)
    for id in (waiting, unstarted):
        assert asyncio.run(jobs.acancel("shop", id)).state == app.client.outcome("shop", id).state == "cancelled"
        with pytest.raises(LookupError, match=id):
            jobs.cancel("shop", id)
    assert jobs.drain() == []


def test_only_a_workflow_needs_the_binary(jobs, monkeypatch, tmp_path):
    monkeypatch.setenv("ACKLINE_BINARY", str(tmp_path / "missing"))
    assert jobs.run(double.prepare(2)).output == 4
    with pytest.raises(RuntimeError, match="ACKLINE_BINARY"):
        jobs.run(approve.prepare())


def test_a_binary_that_cannot_run_workflows_is_reported(jobs, monkeypatch, tmp_path):
    binary = tmp_path / "ackline"
    binary.write_text("#!/bin/sh\necho unknown command >&2\nexit 2\n")
    binary.chmod(0o755)
    monkeypatch.setenv("ACKLINE_BINARY", str(binary))
    with pytest.raises(RuntimeError, match=r"status 2.*unknown command"):
        jobs.run(approve.prepare())


def test_no_process_outlasts_its_workflow_or_the_capture():
    def readers():
        return sum(thread.name == "ackline-kit" for thread in threading.enumerate())

    with testing.capture(app) as jobs:
        assert (jobs.run(order.prepare()).state, readers()) == ("succeeded", 0)
        assert (jobs.run(approve.prepare()).state, readers()) == ("suspended", 1)
    assert readers() == 0


def test_a_loop_that_never_rests_is_stopped():
    local = App()

    @local.task
    def for_ever():
        current_job().workflow.continue_as_new(for_ever.prepare())

    with testing.capture(local) as jobs, pytest.raises(RuntimeError, match=r"1,?000"):
        jobs.run(for_ever.prepare())


@pytest.mark.parametrize(
    ("operation", "error"),
    [
        (lambda workflow: workflow.step("a", int, backoff=1), "backoff needs max_attempts"),
        (lambda workflow: workflow.step("a", int, max_attempts=0), "at least 1"),
        (lambda workflow: workflow.first("a", signals="go"), "list of names"),
        (lambda workflow: workflow.on_cancel(None), "needs a function"),
    ],
)
def test_wrong_arguments_are_refused(operation, error):
    local = App()
    task = local.task(type="flow")(lambda: operation(current_job().workflow))
    with testing.capture(local) as jobs:
        assert error in str(jobs.run(task.prepare()).exception)
