"""The application is loaded once and forked, unless that is not safe."""

import os
import signal
import tempfile
from pathlib import Path

import pytest
from conftest import Worker, eventually, is_running

from ackline import NewJob


@pytest.fixture
def worker(port, tmp_path):
    worker = Worker(port, tmp_path)
    worker.env |= {"LOADS": str(tmp_path / "loads"), "LEAVES": "nothing"}
    return worker


def meet(client, worker, count):
    with tempfile.TemporaryDirectory() as place:
        ids = client.enqueue_many(NewJob(worker.queue, "meet", {"place": place, "count": count}) for _ in range(count))
        return [client.wait(worker.queue, id, timeout=30).output for id in ids]


def loads(worker):
    return [int(pid) for pid in Path(worker.env["LOADS"]).read_text().split()]


@pytest.mark.parametrize(
    ("leaves", "flags", "expected", "reason"),
    [
        ("nothing", [], 1, ""),
        ("nothing", ["--fresh"], 3, ""),
        ("socket", [], 3, "has opened socket:"),
        ("thread", [], 3, "has started the thread"),
        ("random", [], 3, "loading.left would give the same random numbers"),
        ("inner random", [], 3, "a random.Random would give the same random numbers"),
        ("socket", ["--fork"], 1, ""),
    ],
)
def test_how_often_the_application_is_loaded(client, worker, leaves, flags, expected, reason):
    worker.env["LEAVES"] = leaves
    with worker.start("loading", *flags, concurrency=3):
        pids, numbers, _ = zip(*meet(client, worker, 3), strict=True)
        eventually(lambda: reason in worker.log.read_text())
    assert (len(set(pids)), len(set(numbers)), len(loads(worker))) == (3, 3, expected)


def test_a_crash_is_reported_and_its_process_is_forked_again(client, worker):
    with worker.start("loading", flags=["--pool-max-jobs=1"]):
        error = client.enqueue_and_wait(NewJob(worker.queue, "die"), timeout=30).error
        assert ("killed by signal 11" in error, "my last words" in error) == (True, True)
        [(first, _, _)] = meet(client, worker, 1)
        eventually(lambda: not is_running(first))
        [(_, _, has_folder)] = meet(client, worker, 1)
    assert (has_folder, len(loads(worker))) == (True, 1)


def test_the_processes_go_on_without_the_one_that_forked_them(client, worker):
    with worker.start("loading"):
        [(first, _, _)] = meet(client, worker, 1)
        os.kill(loads(worker)[0], signal.SIGKILL)
        assert meet(client, worker, 1)[0][0] == first
        os.kill(first, signal.SIGKILL)
        eventually(lambda: len(loads(worker)) == 2)
        assert meet(client, worker, 1)[0][0] != first


@pytest.mark.parametrize("how", ["kill the worker", "time out"])
def test_no_descendant_is_left(client, worker, tmp_path, how):
    file = tmp_path / "pids"
    with worker.start("loading", flags=["--kill-after=0s", "--max-attempts=1"]):
        client.enqueue(NewJob(worker.queue, "linger", {"file": str(file)}, timeout=1 if how == "time out" else 60))
        server, *pids = eventually(lambda: file.exists() and file.read_text()).split()
        if how == "kill the worker":
            worker.process.kill()
            pids.append(server)
        eventually(lambda: not any(map(is_running, pids)))


def test_a_reload_loads_the_application_again(client, worker, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with worker.start("loading", concurrency=2, flags=["--reload"]):
        before = {pid for pid, _, _ in meet(client, worker, 2)}
        (tmp_path / "changed.py").touch()
        eventually(lambda: not any(map(is_running, [*before, loads(worker)[0]])))
        assert before.isdisjoint(pid for pid, _, _ in meet(client, worker, 2))
    assert len(loads(worker)) == 2
