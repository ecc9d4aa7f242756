"""What the library of release 0.1.1 has stored arrives as it did under that release."""

import json
from pathlib import Path

import pytest
from conftest import Worker

from ackline import NewJob

STORED = json.loads((Path(__file__).parent / "fixtures/stored-by-0.1.1.json").read_text())


@pytest.fixture(scope="module")
def queue(port, tmp_path_factory):
    with Worker(port, tmp_path_factory.mktemp("worker")).start("apps.earlier") as worker:
        yield worker.queue


@pytest.mark.parametrize("job", STORED["jobs"], ids=lambda job: job["fields"]["type"])
def test_a_job(client, connection, queue, job):
    id = connection.xadd(f"ackline:{{{queue}}}", job["fields"]).decode()
    assert client.wait(queue, id, timeout=30).output == job["arrived"]


def test_a_step_a_checkpoint_and_a_signal(client, connection, queue):
    stored = STORED["workflow"]
    client.enqueue(NewJob(queue, "resumed", {name: stored[name] for name in ("step", "checkpoint")}, id="earlier"))
    connection.xadd(f"ackline:{{{queue}}}", stored["signal"])
    assert client.wait(queue, "earlier", timeout=30).output == stored["arrived"]
