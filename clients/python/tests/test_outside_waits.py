"""An open wait suspends the job only once its other code has come to rest."""

# ruff: noqa: F401, F811 (the fixtures are imported)

import time

import pytest
from apps import outside
from places import file, notes, place, start, worker

APP = "apps.outside:app"

# Well below the 30 seconds for which the worker waits for a busy run.
SOON = 15


@pytest.mark.parametrize(
    ("task", "style"),
    [*((outside.ask_then_wait, style) for style in outside.STYLES), (outside.ask_in_a_loop_of_its_own, "gather")],
    ids=lambda each: getattr(each, "type", each),
)
def test_a_branch_comes_to_its_step_before_the_suspension(place, start, file, task, style):
    began, id = time.monotonic(), start(task, style)
    place.settle(id)
    assert notes(file) == ["asked"]
    place.client.signal(place.queue, id, "approved")
    assert (place.finish(id).state, notes(file)) == ("succeeded", ["asked"])
    assert time.monotonic() - began < SOON


def test_the_main_line_goes_on_after_a_race_has_left_a_wait_open(place, start, file):
    assert (place.finish(start(outside.remind)).output, notes(file)) == ("reminded", ["reminded"])


def test_a_failure_is_not_stored_while_its_branch_tidies_up(place, start):
    outcome = place.finish(start(outside.tidy_up_after_a_failure))
    assert (outcome.output, outcome.attempts) == (["paid", None], 2)


@pytest.mark.parametrize(
    ("task", "args"),
    [
        *((outside.come_to_rest, [how]) for how in ("timer", "event", "timeout", "thread", "wide")),
        (outside.wait_in_a_thread, []),
        (outside.block_a_loop_of_its_own, []),
    ],
    ids=lambda each: "".join(each) if isinstance(each, list) else each.type,
)
def test_the_job_is_suspended_as_soon_as_only_its_waits_are_left(place, start, task, args):
    began, id = time.monotonic(), start(task, *args)
    place.settle(id)
    assert place.client.outcome(place.queue, id) is None
    place.client.signal(place.queue, id, "approved")
    assert place.finish(id).state == "succeeded"
    assert time.monotonic() - began < SOON
