"""Async workflows under the real worker. The conformance cases cover plain ones."""

import asyncio

import pytest
import redis.asyncio
from conftest import Worker, eventually

from ackline import AsyncClient, NewJob


@pytest.fixture(scope="module")
def worker(port, tmp_path_factory):
    with Worker(port, tmp_path_factory.mktemp("worker")).start("flows", concurrency=4) as worker:
        yield worker


@pytest.fixture
def call(client, worker):
    def call(type, payload=None, **options):
        return client.enqueue_and_wait(NewJob(worker.queue, type, payload, **options), timeout=30)

    return call


@pytest.mark.parametrize("style", ["gather", "group"])
def test_a_step_under_way_is_saved_before_a_suspension(client, worker, tmp_path, style):
    async def signal():
        async with redis.asyncio.from_url(worker.url) as connection:
            await AsyncClient(connection).signal(worker.queue, id, "go", "yes")

    file = tmp_path / "notes"
    id = client.enqueue(NewJob(worker.queue, "side_by_side", {"file": str(file), "style": style}, max_attempts=1))
    eventually(lambda: "suspended" in worker.job("show", id))
    assert file.read_text() == "started\nfinished\n"
    asyncio.run(signal())
    assert client.wait(worker.queue, id, timeout=30).output == ["finished", "yes", None, [[[1, 2]]]]
    assert file.read_text() == "started\nfinished\n"


def test_a_step_under_way_is_saved_when_its_sibling_fails(call, tmp_path):
    outcome = call("fail_beside_a_step", {"file": str(tmp_path / "notes")})
    assert (outcome.output, outcome.attempts) == (["finished", None], 2)
    assert (tmp_path / "notes").read_text() == "started\nfinished\n"


def test_a_step_that_a_timeout_has_cut_off_runs_again(call, tmp_path):
    assert call("hang_in_a_step", {"file": str(tmp_path / "notes")}, timeout=1).state == "succeeded"
    assert (tmp_path / "notes").read_text() == "attempt 1\nattempt 2\nnext\n"


def test_no_step_starts_after_a_cancel(client, worker, tmp_path):
    file = tmp_path / "notes"
    id = client.enqueue(NewJob(worker.queue, "hang_in_a_step", {"file": str(file)}))
    eventually(file.exists)
    worker.job("cancel", id)
    assert (client.wait(worker.queue, id, timeout=30).state, file.read_text()) == ("cancelled", "attempt 1\n")


def test_a_failed_child_in_a_task_group_is_still_permanent(call):
    outcome = call("call_in_a_group", {"type": "side_by_side"})
    assert (outcome.state, outcome.attempts) == ("dead", 1)
    assert "ChildFailed" in outcome.error
    assert "does not fit" in outcome.error


def test_an_output_that_was_cut_is_not_returned(call):
    outcome = call("call_in_a_group", {"type": "oversized"})
    assert outcome.state == "dead"
    assert "max_output" in outcome.error


def test_a_child_with_an_id_is_refused(call):
    outcome = call("call_in_a_group", {"type": "echo", "id": "mine"})
    assert (outcome.state, outcome.attempts) == ("dead", 1)
    assert "cannot have the field id" in outcome.error


def test_a_plain_operation_cannot_block_the_loop(call):
    assert "asleep" in call("block_the_loop", max_attempts=1).error


def test_a_signal_that_cannot_be_read_makes_only_its_job_dead(client, connection, call, worker, tmp_path):
    id = client.enqueue(NewJob(worker.queue, "side_by_side", {"file": str(tmp_path / "notes"), "style": "gather"}))
    fields = {"ackline.signal": "go", "ackline.job": id, "payload": "9" * 5000}
    connection.xadd(f"ackline:{{{worker.queue}}}", fields)
    outcome = client.wait(worker.queue, id, timeout=30)
    assert (outcome.state, outcome.attempts) == ("dead", 1)
    assert "cannot be read" in outcome.error
    assert call("echo", 1).output == 1
