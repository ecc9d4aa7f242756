"""Wrapped tasks, and annotations under TYPE_CHECKING, under the worker and in the test mode."""

from datetime import date

import pytest
from apps import decorated
from conftest import Worker

from ackline import testing


@pytest.fixture(scope="module")
def worker(port, tmp_path_factory):
    with Worker(port, tmp_path_factory.mktemp("worker")).start("decorated") as worker:
        yield worker


@pytest.fixture(params=["worker", "test mode"])
def call(request, client, worker):
    def call(task, *args, **kwargs):
        job = task.using(queue=worker.queue, max_attempts=1).prepare(*args, **kwargs)
        with testing.capture(decorated.app):
            outcome = (client if request.param == "worker" else decorated.app.client).enqueue_and_wait(job, timeout=30)
        assert outcome.state == "succeeded", outcome.error
        return outcome.output

    return call


@pytest.mark.parametrize(
    "name", ["around_async", "own_loop", "positional", "injected", "narrowed", "cached", "around_task"]
)
def test_a_wrapped_task_runs(call, name):
    assert call(getattr(decorated, name), 21) == 42


def test_a_wrapper_can_add_a_parameter(call):
    assert call(decorated.widened, 1, tenant="acme") == "acme 1"


def test_types_under_type_checking_are_used(call):
    assert call(decorated.latest, [date(2030, 1, 2), date(2030, 1, 1)]) == date(2030, 1, 2)


def test_a_return_type_that_cannot_be_imported_does_not_stop_a_task(call):
    assert call(decorated.only_in_stubs, 1) == [1]
