"""`enqueue_many` says which jobs it has added."""

import asyncio
import uuid

import pytest
import redis
import redis.asyncio
from conftest import redis_server

from ackline import AsyncClient, Client, EnqueueError, NewJob


@pytest.fixture(params=["plain", "asyncio"])
def enqueue_many(request):
    async def on_loop(url, jobs):
        async with redis.asyncio.from_url(url) as connection:
            return await AsyncClient(connection).enqueue_many(jobs)

    def enqueue_many(port, jobs):
        url = f"redis://127.0.0.1:{port}"
        if request.param == "asyncio":
            return asyncio.run(on_loop(url, jobs))
        with redis.from_url(url) as connection:
            return Client(connection).enqueue_many(jobs)

    return enqueue_many


@pytest.fixture
def queue():
    return uuid.uuid4().hex


def ids_in(connection, queue):
    return [id.decode() for id, _ in connection.xrange(f"ackline:{{{queue}}}")]


def test_the_ids_of_all_chunks_come_in_order(enqueue_many, port, connection, queue):
    ids = enqueue_many(port, (NewJob(queue, "t", n) for n in range(2500)))
    assert (len(ids), ids) == (2500, ids_in(connection, queue))


def test_nothing_is_sent_if_a_late_job_is_bad(enqueue_many, port, connection, queue):
    with pytest.raises(TypeError, match=r"jobs\[1500\]"):
        enqueue_many(port, [*(NewJob(queue, "t") for _ in range(1500)), "not a job"])
    assert ids_in(connection, queue) == []


@pytest.mark.parametrize(("count", "size", "bad", "sent"), [(2500, 1, 1200, 2000), (9, 400_000, 2, 4)])
def test_a_refusal_stops_at_the_end_of_its_chunk(enqueue_many, port, connection, queue, count, size, bad, sent):
    connection.set("ackline:{taken}", "not a stream")
    with pytest.raises(EnqueueError, match="WRONGTYPE") as raised:
        enqueue_many(port, [NewJob("taken" if n == bad else queue, "t", "x" * size) for n in range(count)])
    error = raised.value
    assert list(error.added.values()) == ids_in(connection, queue)
    assert list(error.added) == [n for n in range(sent) if n != bad]
    assert (error.uncertain, error.not_added) == ([], [bad, *range(sent, count)])
    assert f"not added ({bad}, {sent} to {count - 1})" in str(error)


def test_a_broken_connection_leaves_one_chunk_in_doubt(enqueue_many, tmp_path, queue):
    # Redis closes the connection at a payload that is larger than this.
    with redis_server(tmp_path, config='save ""\nclient-query-buffer-limit 1mb') as port:
        jobs = [NewJob(queue, "t", "x" * (4 << 20) if n == 1000 else n) for n in range(1003)]
        with pytest.raises(EnqueueError) as raised:
            enqueue_many(port, jobs)
        assert list(raised.value.added.values()) == ids_in(redis.Redis("127.0.0.1", port), queue)
    assert (len(raised.value.added), raised.value.uncertain, raised.value.not_added) == (1000, [1000], [1001, 1002])
