"""Tasks under the real worker."""

import json
import os
import signal
import socket
import subprocess
import sys

import pytest
from conftest import Worker, eventually

from ackline import NewJob


@pytest.fixture(scope="module")
def worker(port, tmp_path_factory):
    with Worker(port, tmp_path_factory.mktemp("worker")).start("tasks") as worker:
        yield worker


@pytest.fixture
def call(client, worker):
    def call(type, payload=None, **options):
        return client.enqueue_and_wait(NewJob(worker.queue, type, payload, **options), timeout=30)

    return call


@pytest.mark.parametrize(
    "payload",
    [None, {}, [], 2**100, "naïve 😀\n", {"NaN": [1.5, {}, []]}, "x" * 500_000],
    ids=lambda value: str(value)[:9],
)
def test_values_survive(call, payload):
    outcome = call("echo", payload)
    assert (outcome.state, outcome.output) == ("succeeded", payload)


def test_bytes_survive(call):
    assert call("echo", b"\xff\x00").output == b"\xff\x00"


def test_a_task_that_takes_bytes_gets_them_as_they_are_also_as_a_child(client, port, tmp_path):
    with Worker(port, tmp_path).start("binary:app") as worker:
        for data in (b'{ "a": 1.0e0 }', b"text", b"\xff"):
            assert client.enqueue_and_wait(NewJob(worker.queue, "relay", data), timeout=30).output == data


def test_the_only_task_gets_the_bytes_of_a_job_without_a_type(client, port, tmp_path):
    with Worker(port, tmp_path).start("binary:single") as worker:
        assert client.enqueue_and_wait(NewJob(worker.queue, None, b"[ 1.0e0 ]"), timeout=30).output == b"[ 1.0e0 ]"


def test_the_worker_takes_every_option_that_a_task_can_declare(client, port, tmp_path):
    with Worker(port, tmp_path).start("binary:single") as worker:
        id = client.enqueue(NewJob(worker.queue, "same", b"a"))
        assert client.wait(worker.queue, id, timeout=30).state == "succeeded"
    assert 3600 < client.redis.ttl(f"ackline:{{{worker.queue}}}:result:{id}") <= 7200


def test_a_task_sees_its_job(call):
    job = call("describe", id="a/b", key="acme", meta={"tenant": "é"}, timeout=100, max_attempts=2).output
    assert (job["id"], job["key"], job["meta"], job["max_attempts"]) == ("a/b", "acme", {"tenant": "é"}, 2)
    assert 0 < job["seconds_left"] <= 100


@pytest.mark.parametrize(
    ("type", "payload", "error"),
    [
        ("give_up", {"message": "no such user"}, "no such user"),
        ("retry_in", {"seconds": "hunter2"}, "seconds: Input should be a valid number"),
        ("retry_in", [1], "must be a JSON object"),
        ("echo", b'"\\ud800"', "cannot be read"),
    ],
)
def test_hopeless_jobs_are_dead_at_once(call, type, payload, error):
    outcome = call(type, payload)
    assert (outcome.state, outcome.attempts) == ("dead", 1)
    assert error in outcome.error
    assert "hunter2" not in outcome.error


def test_a_retry_spends_an_attempt_and_a_snooze_does_not(call):
    assert call("retry_in", {"seconds": 0.01}).output == 2
    outcome = call("snooze", {"seconds": 0.01})
    assert (outcome.output, outcome.attempts) == ({"step": 1}, 1)


def test_a_plain_task_reports_progress_and_hears_a_cancel(client, worker, tmp_path):
    id = client.enqueue(NewJob(worker.queue, "wait", {"file": str(tmp_path / "reason")}, id="long"))
    eventually(lambda: any("progress" in line.lower() for line in worker.job("show", id).splitlines()))
    worker.job("cancel", id)
    assert client.wait(worker.queue, id, timeout=30).state == "cancelled"
    assert (tmp_path / "reason").read_text() == "cancelled"


def test_logs_and_prints_reach_the_log(call, worker):
    assert call("log", {"message": "hi"}).state == "succeeded"
    eventually(lambda: "logged hi" in worker.log.read_text() and "printed hi" in worker.log.read_text())


def test_a_follow_up_runs(call, client, worker):
    call("follow_up", {"payload": {"n": "é"}, "id": "child"})
    assert client.wait(worker.queue, "child", timeout=30).output == {"n": "é"}


@pytest.mark.parametrize("arguments", [["concurrent_tasks:on_loop"], ["concurrent_tasks:on_threads", "--slots=3"]])
def test_one_process_runs_several_jobs_at_once(client, port, tmp_path, arguments):
    with Worker(port, tmp_path).start(*arguments, concurrency=3) as worker:
        ids = client.enqueue_many(NewJob(worker.queue, "meet") for _ in range(3))
        outputs = [client.wait(worker.queue, id, timeout=30).output for id in ids]
    assert outputs == [[outputs[0][0], id] for id in ids]


@pytest.mark.parametrize("slots", [1, 2])
def test_sigterm_still_ends_the_children_of_a_task(client, port, tmp_path, slots):
    with Worker(port, tmp_path).start("concurrent_tasks:on_threads", f"--slots={slots}") as worker:
        outcome = client.enqueue_and_wait(NewJob(worker.queue, "terminate_children"), timeout=30)
    assert outcome.output == [-signal.SIGTERM, -signal.SIGTERM]


def test_async_tasks_are_cancelled_throttle_and_cannot_deadlock(client, port, tmp_path):
    with Worker(port, tmp_path).start("concurrent_tasks:on_loop") as worker:

        def call(type, **options):
            return client.enqueue_and_wait(NewJob(worker.queue, type, max_attempts=1, **options), timeout=30)

        assert "asave_checkpoint" in call("block_the_loop").error
        assert call("hang", timeout=0.5).output == "timeout"
        assert call("throttle").output == b"\xff\x00"


def test_a_process_with_a_job_exits_when_its_socket_closes(port, tmp_path):
    run = {"op": "run", "run": 1, "id": "a", "queue": "q", "type": "wait", "attempt": 1, "max_attempts": 1}
    run |= {"idempotency_key": "k", "meta": {}, "timeout_ms": 60000, "payload": {"file": os.devnull}}
    with socket.create_server(str(tmp_path / "s"), family=socket.AF_UNIX) as server:
        server.settimeout(30)
        env = Worker(port, tmp_path).env | {"ACKLINE_SOCKET": server.getsockname()}
        process = subprocess.Popen([sys.executable, "-m", "ackline", "tasks", "--fresh"], env=env)
        try:
            with server.accept()[0] as peer, peer.makefile("rb") as lines:
                peer.settimeout(30)
                peer.sendall(b'{"op":"from the future"}\n' + json.dumps(run).encode() + b"\n")
                assert [json.loads(next(lines))["op"] for _ in range(2)] == ["hello", "progress"]
            assert process.wait(30) == 1
        finally:
            process.kill()


def test_without_a_worker_it_says_how_to_start():
    ended = subprocess.run([sys.executable, "-m", "ackline", "my.tasks"], capture_output=True, text=True, timeout=30)
    assert ended.returncode == 1
    assert "--pool -- python -m ackline my.tasks" in ended.stderr
