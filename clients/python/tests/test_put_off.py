"""A snooze or a disabled key in a step, and a failure on the way to a clean-up, leave no mark on the journal."""

# ruff: noqa: F401, F811 (the fixtures are imported)

import pytest
from apps import put_off
from conftest import eventually
from places import OnWorker, file, notes, worker

from ackline import DisableKey, Snooze, testing
from ackline._errors import deciding_error

APP = "apps.put_off:app"

charging = pytest.mark.parametrize(
    "task", [put_off.charge_and_audit, put_off.acharge_and_audit], ids=lambda task: task.type
)
booking = pytest.mark.parametrize(
    "task", [put_off.connect_and_book, put_off.aconnect_and_book], ids=lambda task: task.type
)


@charging
def test_a_step_that_has_snoozed_runs_again(worker, client, file, task):
    outcome = client.enqueue_and_wait(task.using(queue=worker.queue).prepare(file, "snooze"), timeout=30)
    assert (outcome.output, outcome.attempts, notes(file)) == ("paid", 1, ["charge", "charge", "audit"])


@charging
def test_a_step_that_has_disabled_its_key_runs_again_once_that_is_resumed(worker, client, file, task):
    id = client.enqueue(task.using(queue=worker.queue, key=task.type).prepare(file, "disable"))
    eventually(lambda: "no credit" in worker.job("explain", id))
    assert notes(file) == ["charge"]
    worker.command("key", "resume", worker.queue, task.type)
    assert (client.wait(worker.queue, id, timeout=30).output, notes(file)) == ("paid", ["charge", "charge", "audit"])


@charging
@pytest.mark.parametrize(("how", "state", "error"), [("snooze", "snoozed", Snooze), ("disable", "held", DisableKey)])
def test_the_kit_reports_how_a_step_has_ended_the_run(file, task, how, state, error):
    with testing.capture(put_off.app) as jobs:
        task.using(key="ada").enqueue(file, how)
        [run] = jobs.drain()
        assert (run.state, type(deciding_error(run.exception)), notes(file)) == (state, error, ["charge"])
        assert (jobs.run(run.job).output, notes(file)) == ("paid", ["charge", "charge", "audit"])


@booking
def test_a_failure_on_the_way_to_the_clean_up_is_retried(worker, client, file, task):
    place, id = OnWorker(worker, client), client.enqueue(task.using(queue=worker.queue).prepare(file))
    place.settle(id)
    file.with_suffix(".down").touch()
    place.cancel(id)
    assert (place.finish(id).state, notes(file)) == ("cancelled", ["book", "release"])
    assert "the database is down" in worker.log.read_text()


@booking
def test_the_kit_reports_a_failure_on_the_way_to_the_clean_up(file, task):
    with testing.capture(put_off.app) as jobs:
        id = task.enqueue(file)
        jobs.drain()
        file.with_suffix(".down").touch()
        run = jobs.cancel("default", id)
        assert (run.state, notes(file)) == ("failed", ["book"])
        assert "the database is down" in str(run.exception)
        assert (jobs.run(run.job, attempt=2).state, notes(file)) == ("cancelled", ["book", "release"])
