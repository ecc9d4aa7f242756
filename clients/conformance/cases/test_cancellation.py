"""A running handler learns that it should stop, and why."""

import pytest

from rig.waiting import until


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "reason"
    path.touch()
    return path


def reason(file):
    return until("the handler to write the reason", file.read_text).strip()


def test_progress_shows_and_a_cancel_arrives(served, file):
    job = served.add("wait", {"file": str(file)})
    served.shown_with(job, state="running", progress={"waiting": True})
    served.act("cancel", job)
    assert reason(file) == "cancelled"
    assert served.outcome(job)["state"] == "cancelled"


def test_a_timeout_arrives_and_spends_an_attempt(served, file):
    outcome = served.outcome(served.add("wait", {"file": str(file)}, timeout="300ms", max_attempts=1))
    assert reason(file) == "timeout"
    assert (outcome["state"], outcome["attempts"]) == ("dead", 1)


def test_a_checkpoint_outlasts_a_timeout(served):
    outcome = served.outcome(served.add("checkpoint_then_hang", timeout="1s", max_attempts=5))
    assert (outcome["state"], outcome["output"]) == ("succeeded", {"step": 1})
    assert outcome["attempts"] > 1


def test_a_shutdown_arrives_and_the_job_is_kept(queue, start_worker, file):
    job = queue.add("wait", {"file": str(file)}, max_attempts=1)
    worker = start_worker(queue, flags="--concurrency 1 --grace 2s")
    queue.shown_with(job, progress={"waiting": True})
    worker.process.terminate()
    assert reason(file) == "shutdown"
    until("the worker to exit", lambda: worker.process.poll() is not None)
    assert queue.act("show", job)["state"] == "waiting"


def test_a_cancel_does_not_reach_the_next_job(queue, start_worker, file):
    first = queue.add("wait", {"file": str(file)}, timeout="100ms", max_attempts=1)
    start_worker(queue)
    queue.outcome(first)
    file.write_text("")
    second = queue.add("wait", {"file": str(file)})
    queue.shown_with(second, state="running", progress={"waiting": True})
    queue.act("cancel", second)
    assert reason(file) == "cancelled"
