"""Fixtures that run one test both under the real worker and in the test kit."""

import pytest
from apps import replays
from conftest import Worker, eventually

from ackline import testing


class OnWorker:
    def __init__(self, worker, client):
        self.worker, self.client, self.queue = worker, client, worker.queue

    def settle(self, id):
        eventually(lambda: "suspended" in self.worker.job("show", id))

    def cancel(self, id):
        self.worker.job("cancel", id)

    def finish(self, id):
        return self.client.wait(self.queue, id, timeout=30)


class InKit:
    def __init__(self, jobs):
        self.jobs, self.client, self.queue = jobs, replays.app.client, "default"

    def settle(self, id):
        while self.jobs.enqueued:
            run = self.jobs.run(self.jobs.enqueued[0])
            if run.state == "failed":
                self.jobs.run(run.job, attempt=run.attempt + 1)

    def cancel(self, id):
        self.jobs.cancel(self.queue, id)

    def finish(self, id):
        self.settle(id)
        return self.client.outcome(self.queue, id)


@pytest.fixture(scope="module")
def worker(request, port, tmp_path_factory):
    """The test module names the app in `APP`."""
    with Worker(port, tmp_path_factory.mktemp("worker")).start(request.module.APP, concurrency=2) as worker:
        yield worker


@pytest.fixture(params=["worker", "kit"])
def place(request):
    if request.param == "worker":
        yield OnWorker(request.getfixturevalue("worker"), request.getfixturevalue("client"))
    else:
        with testing.capture(replays.app) as jobs:
            yield InKit(jobs)


@pytest.fixture
def file(tmp_path):
    (tmp_path / "notes").touch()
    return tmp_path / "notes"


@pytest.fixture
def start(place, file):
    return lambda task, *args, **kwargs: place.client.enqueue(
        task.using(queue=place.queue).prepare(file, *args, **kwargs)
    )


def notes(file):
    return file.read_text().splitlines()
