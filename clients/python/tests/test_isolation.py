"""What one job does never reaches another, in each of the ways in which a process runs jobs."""

import pytest
from conftest import Worker, eventually

from ackline import NewJob

MODES = {"inline": ["untidy:plain"], "threads": ["untidy:plain", "--slots=2"], "loop": ["untidy:on_loop"]}


@pytest.fixture(scope="module", params=MODES)
def mode(request):
    return request.param


@pytest.fixture(scope="module")
def worker(port, tmp_path_factory, mode):
    with Worker(port, tmp_path_factory.mktemp("worker")).start(*MODES[mode]) as worker:
        yield worker


@pytest.fixture
def call(client, worker):
    def call(type, id=None, **payload):
        outcome = client.enqueue_and_wait(NewJob(worker.queue, type, payload, id=id), timeout=30)
        assert (outcome.state, outcome.attempts) == ("succeeded", 1), outcome.error
        return outcome.output

    return call


def test_each_job_starts_with_the_context_of_the_start_up(call):
    for _ in range(3):
        assert call("mark") == ["nobody", {"release": "1"}, 20, None, {"release": "1"}]


def test_a_forked_child_just_exits(call, mode, worker):
    statuses = {"return": 0, "exit": 3, "raise": 1, "log": 0, "checkpoint": 1}
    if mode == "loop":
        statuses |= {"await": 0, "subtask": 3}
    ended = {how: call("fork", how=how) for how in statuses}
    assert {how: status for how, (status, _) in ended.items()} == statuses
    assert len({parent for _, parent in ended.values()}) == 1
    eventually(lambda: "cannot act for the job" in worker.log.read_text())


def test_what_a_job_leaves_behind_fails_no_other_and_is_logged_under_its_name(call, mode, worker):
    for how in {"inline": ["raise", "alarm"], "threads": ["raise"], "loop": ["raise", "exit"]}[mode]:
        call("litter", id=f"culprit-{how}", how=how)
        assert call("bystander") == 0
        eventually(lambda how=how: f"the job culprit-{how} of the type litter" in worker.log.read_text())
