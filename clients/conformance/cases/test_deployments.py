"""A producer reaches each kind of Redis, under any prefix."""

import pytest

from rig.producers import Producer
from rig.queues import Queue, unique


@pytest.mark.parametrize("kind", ["single", "sentinel", "cluster"])
def test_a_producer_enqueues_and_waits(language, start_worker, request, kind):
    redis, prefix = request.getfixturevalue(kind), unique()
    # In the cluster, each of these names belongs to a different node.
    queues = [Queue(redis, name, prefix) for name in (["a", "b", "c"] if kind == "cluster" else ["a"])]
    start_worker(*queues)
    for queue in queues:
        producer = Producer(language, queue)
        job = producer.enqueue("echo", queue.name)
        assert queue.output(job) == queue.name
        assert producer.wait(job)["output"] == queue.name
        assert producer.enqueue_and_wait("describe")["output"]["queue"] == queue.name
        for payload in ("original", "duplicate"):
            assert producer.enqueue_then_wait("echo", payload, id="once")["output"] == "original"
