"""A job's priority, and the order in which the test kit runs jobs."""

import pytest

from ackline import App, NewJob, current_job, testing

app = App()


@app.task
def echo(text: str) -> str:
    return text


@app.task(priority=7)
def urgent() -> None:
    current_job().follow_up(echo.prepare("plain"))
    current_job().follow_up(echo.using(priority=3).prepare("raised"))


@app.task(priority=9)
def parent() -> None:
    workflow = current_job().workflow
    for priority in (4, None, -4):
        workflow.call("child", echo.using(priority=priority).prepare("alike"))
    workflow.first("race", jobs={"only": echo.using(priority=2).prepare("other")})


@pytest.mark.parametrize(("priority", "field"), [(100, "100"), (-100, "-100"), (5.0, "5"), (0, None), (None, None)])
def test_the_field(client, connection, priority, field):
    client.enqueue_many([NewJob("priorities", "echo", priority=priority)])
    [(_, fields)] = connection.xrevrange("ackline:{priorities}", count=1)
    assert fields.get(b"ackline.priority") == (field and field.encode())


@pytest.mark.parametrize(
    ("priority", "shown"),
    [(101, "101"), (-101, "-101"), (1.5, "1.5"), ("5", '"5"'), (True, "true"), (float("nan"), "NaN"), ([], "list")],
)
def test_a_bad_priority_is_refused(priority, shown):
    for give in (lambda: echo.using(priority=priority), lambda: App().task(priority=priority)(lambda: None)):
        with pytest.raises(ValueError, match=f"^priority must be a whole number from -100 to 100, not {shown}$"):
            give()


def test_a_job_overrides_its_tasks_default():
    assert [task.prepare().priority for task in (urgent, urgent.using(priority=0))] == [7, 0]


def test_the_kit_runs_higher_priorities_first_and_equal_ones_in_order():
    with testing.capture(app) as jobs:
        for text, priority in (("low", -1), ("plain", 0), ("first", 5), ("second", 5)):
            echo.using(priority=priority).enqueue(text)
        assert [job.priority for job in jobs.enqueued] == [-1, 0, 5, 5]
        assert [run.output for run in jobs.drain()] == ["first", "second", "plain", "low"]


def test_the_kit_keeps_a_keys_order():
    with testing.capture(app) as jobs:
        for text, key, priority in (("a1", "a", 0), ("a2", "a", 9), ("none", None, 0), ("b", "b", 5)):
            echo.using(key=key, priority=priority).enqueue(text)
        assert [run.output for run in jobs.drain()] == ["b", "a1", "a2", "none"]


def test_an_urgent_callback_waits_for_its_batch():
    with testing.capture(app) as jobs:
        echo.using(batch="b").enqueue("member")
        echo.using(after_batch="b", priority=9).enqueue("callback")
        assert [run.output for run in jobs.drain()] == ["member", "callback"]


def test_a_follow_up_has_only_its_own_priority():
    with testing.capture(app) as jobs:
        urgent.enqueue()
        assert [(run.output, run.job.priority) for run in jobs.drain()] == [(None, 7), ("raised", 3), ("plain", 0)]


def test_a_child_has_only_its_own_priority():
    with testing.capture(app) as jobs:
        parent.enqueue()
        [run] = jobs.drain()
        assert [child.job.priority for child in run.children] == [4, 0, -4, 2]
