"""Replays take the path of the first run. Each test holds both under the real worker and in the test kit."""

# ruff: noqa: F401, F811 (the fixtures are imported)

import json
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from apps import replays
from conftest import eventually
from places import OnWorker, file, notes, place, start, worker

from ackline import testing

APP = "apps.replays:app"


def deploy(file, version):
    file.with_suffix(".json").write_text(json.dumps(version))


def test_children_in_another_order_keep_their_outputs(place, start):
    customers = ["ada", "bob", "cy", "dee", "eve"]
    outcome = place.finish(start(replays.bill_in_another_order, customers))
    assert outcome.output == {each: f"invoice of {each}" for each in customers}


def test_a_child_with_another_payload_makes_the_workflow_dead(place, start):
    outcome = place.finish(start(replays.bill_someone_else))
    assert outcome.state == "dead"
    assert "invoices" in outcome.error


@pytest.mark.parametrize("style", ["gather", "group"])
def test_branches_with_the_same_names_keep_their_results(place, start, file, style):
    outcome = place.finish(start(replays.render_and_upload, style))
    assert (outcome.output, outcome.attempts) == ([[["upload of render ada"]], "upload of render bob"], 2)
    assert notes(file) == ["render bob", "upload of render bob", "render ada", "upload of render ada"]


def test_a_plain_task_can_run_branches_in_a_loop_of_its_own(place, start, file):
    outcome = place.finish(start(replays.render_in_a_loop_of_its_own))
    assert outcome.output == [[[["upload of render ada"]], "upload of render bob"], "after"]
    assert len(notes(file)) == 5


@pytest.mark.parametrize("task", [replays.late_branches, replays.threads], ids=lambda task: task.type)
def test_branches_with_a_timing_of_their_own_need_their_own_names(place, start, task):
    assert [each.lower() for each in place.finish(start(task, ["a", "b"])).output] == ["a", "b"]
    outcome = place.finish(start(task, ["same", "same"]))
    assert outcome.state == "dead"
    assert "same" in outcome.error


def test_an_async_task_can_run_a_plain_step_in_a_thread(place, start, file):
    assert place.finish(start(replays.plain_step_in_a_thread)).output == ["plain", "invoice of ada"]
    assert notes(file) == ["plain"]


def test_a_caught_failure_is_replayed_as_that_failure(place, start, file):
    outcome = place.finish(start(replays.ship_or_refund))
    assert (outcome.output, outcome.attempts) == ([["no tea", 0], ["here"], ["[Errno 2] gone: 'label.pdf'", 2]], 2)
    assert notes(file) == ["OutOfStock", "Local", "FileNotFoundError", "refund"]


@pytest.mark.parametrize(
    ("failures", "error", "output", "tries"),
    [
        (2, "usual", "done", 3),
        (3, "usual", "OSError", 3),
        (1, "permanent", "PermanentError", 1),
        (1, "retry", "done", 2),
    ],
)
def test_a_step_has_retries_of_its_own(place, start, file, failures, error, output, tries):
    outcome = place.finish(start(replays.flaky, failures, error))
    assert (outcome.output, outcome.attempts, len(notes(file))) == (output, 1, tries)


def test_the_winner_of_a_race_stays_the_winner(place, start, file):
    id = start(replays.approve_or_reject)
    place.settle(id)
    place.client.signal(place.queue, id, "reject")
    place.settle(id)
    eventually(lambda: notes(file))
    for name in ("approve", "close"):
        place.client.signal(place.queue, id, name)
    assert (place.finish(id).output, notes(file)) == ("reject", ["reject"])


def test_a_step_that_has_lost_a_race_does_not_start_again(place, start, file):
    assert (place.finish(start(replays.outrun_a_step)).output, notes(file)) == ("invoice of ada", ["started"])


@pytest.mark.parametrize(
    ("options", "output"),
    [
        ({"customer": "ada"}, ["quick", "invoice of ada"]),
        ({"customer": "nobody"}, "dead"),
        ({"seconds": 0.01}, ["late", None]),
    ],
)
def test_a_child_or_a_sleep_comes_first(place, start, options, output):
    assert place.finish(start(replays.first_of, **options)).output == output


def test_a_signal_comes_first(place, start):
    id = start(replays.first_of)
    place.client.signal(place.queue, id, "no", {"by": "ada"})
    assert place.finish(id).output == ["no", {"by": "ada"}]


def test_a_wait_unwinds_the_task(place, start):
    id = start(replays.transaction)
    place.settle(id)
    place.client.signal(place.queue, id, "go")
    assert place.finish(id).output == []


def test_a_step_that_has_become_a_call_makes_the_workflow_dead(place, start, file):
    deploy(file, "step")
    id = start(replays.deployed)
    place.settle(id)
    deploy(file, "call")
    place.client.signal(place.queue, id, "go")
    outcome = place.finish(id)
    assert (outcome.state, notes(file)) == ("dead", ["ship"])
    assert "ship" in outcome.error


def test_a_marker_tells_old_workflows_from_new_ones(place, start, file):
    ids = []
    for version in ("step", "patched"):
        deploy(file, version)
        ids.append(start(replays.deployed))
        place.settle(ids[-1])
    for id in ids:
        place.client.signal(place.queue, id, "go")
    assert ([place.finish(id).state for id in ids], notes(file)) == (["succeeded"] * 2, ["ship", "post"])


def test_a_workflow_starts_afresh_with_only_its_new_arguments(place, start, file):
    id = start(replays.countdown, 2, datetime(2030, 5, 1, tzinfo=ZoneInfo("Europe/Paris")))
    assert place.finish(id).output == id
    left, has_zone, keys = zip(*map(str.split, notes(file)), strict=True)
    assert (left, has_zone, len(set(keys))) == (("2", "1", "0"), ("True", "False", "False"), 3)


@pytest.mark.parametrize("mistake", ["follow-up", "type"])
def test_starting_afresh_is_refused_if_it_would_lose_something(place, start, mistake):
    outcome = place.finish(start(replays.continue_wrongly, mistake))
    assert (outcome.state, outcome.attempts) == ("dead", 1)
    assert mistake in outcome.error


@pytest.mark.parametrize("task", [replays.book, replays.abook], ids=lambda task: task.type)
def test_clean_up_runs_last_first_after_a_cancel(place, start, file, task):
    id = start(task)
    place.settle(id)
    place.cancel(id)
    assert (place.finish(id).state, notes(file)) == ("cancelled", ["release flight", "release room"])


def test_an_exported_journal_is_checked_against_the_code(worker, client, file, tmp_path):
    deploy(file, "step")
    id = client.enqueue(replays.deployed.using(queue=worker.queue).prepare(file))
    OnWorker(worker, client).settle(id)
    journal = tmp_path / "journal"
    journal.write_text(worker.job("export", id))
    with testing.capture(replays.app) as jobs:
        for version in ("step", "patched"):
            deploy(file, version)
            jobs.replay(journal)
        deploy(file, "call")
        with pytest.raises(testing.ReplayError, match="ship"):
            jobs.replay(journal)
    assert notes(file) == ["ship"]
