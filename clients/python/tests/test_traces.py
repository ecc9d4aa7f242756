"""The error that the worker stores has every error inside it."""

import pytest
from apps import failures
from conftest import Worker


@pytest.fixture(scope="module")
def worker(port, tmp_path_factory):
    with Worker(port, tmp_path_factory.mktemp("worker")).start("failures") as worker:
        yield worker


@pytest.fixture
def error_of(client, worker):
    def error_of(task):
        outcome = client.enqueue_and_wait(task.using(queue=worker.queue, max_attempts=1).prepare(), timeout=30)
        assert outcome.state == "dead"
        return outcome.error

    return error_of


@pytest.mark.parametrize("task", [failures.wide, failures.deep, failures.long_chain, failures.long_messages])
def test_frames_give_way_to_inner_errors(error_of, task):
    error = error_of(task)
    assert [n for n in range(failures.COUNT) if f"ValueError: inner {n}." not in error] == []


def test_a_context_beside_a_cause_and_a_cycle_are_kept(error_of):
    error = error_of(failures.tangled)
    for expected in ("OSError: the cause", "LookupError: the context", "in tangled"):
        assert expected in error


def test_a_suppressed_context_stays_out(error_of):
    assert "hunter2" not in error_of(failures.suppressed)


def test_a_disabled_key_keeps_its_cause(error_of):
    assert "OSError: refused" in error_of(failures.disabling)


def test_more_errors_than_fit_are_counted(error_of):
    error = error_of(failures.countless)
    for expected in ("ValueError: inner 0.", "more errors", "ValueError: inner 4999."):
        assert expected in error


def test_a_task_group_does_not_turn_a_snooze_into_a_failure(client, worker):
    outcome = client.enqueue_and_wait(failures.grouped_snooze.using(queue=worker.queue).prepare(), timeout=30)
    assert (outcome.state, outcome.attempts) == ("succeeded", 1)
