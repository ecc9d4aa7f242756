"""Enqueueing and waiting, with each kind of redis-py client."""

import asyncio
import uuid
from datetime import UTC, datetime, timedelta

import pytest
import redis
import redis.asyncio
from conftest import Worker, eventually, free_port, redis_server

from ackline import App, AsyncClient, Client, NewJob, UnknownOutcome


def test_options_become_fields(connection):
    at = datetime(2030, 1, 2, tzinfo=UTC)
    job = NewJob("q", "t", {"a": "é"}, delay=-1, expires_in=timedelta(minutes=1), timeout=1.1, run_at=at, key=None)
    id = Client(connection, prefix="a:b").enqueue(job)
    [(entry_id, fields)] = connection.xrange("a:b:{q}")
    assert entry_id.decode() == id
    assert {name.decode(): value.decode() for name, value in fields.items()} == {
        "type": "t",
        "payload": '{"a":"é"}',
        "delay": "0ms",
        "expires_in": "60000ms",
        "timeout": "1100ms",
        "run_at": "2030-01-02T00:00:00+00:00",
    }


def test_a_signal_is_one_entry(client, connection):
    client.signal("signals", "order-1", "approval", {"by": "é"}, id="once", delay=2)
    [(_, fields)] = connection.xrange("ackline:{signals}")
    assert {name.decode(): value.decode() for name, value in fields.items()} == {
        "ackline.signal": "approval",
        "ackline.job": "order-1",
        "payload": '{"by":"é"}',
        "id": "once",
        "delay": "2000ms",
    }
    # An empty field counts as absent, which would make the entry a job.
    with pytest.raises(ValueError, match="a signal's name"):
        client.signal("signals", "order-1", "")


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"countdown": 1}, "unknown option 'countdown'"),
        ({"delay": "5s"}, "delay must be a number"),
        ({"delay": float("nan")}, "delay must be at most"),
        ({"timeout": 0}, "timeout must be more than zero"),
        ({"run_at": datetime(2030, 1, 1)}, "time zone"),
        ({"id": "1700000000000-0"}, "entry's id"),
        ({"key": ""}, "key must be 1 to 256"),
        ({"max_attempts": 0}, "max_attempts"),
        ({"meta": {"Delay": "1s"}}, "reserved"),
        ({"meta": {"n": 1}}, "must be a str"),
        ({"payload": [float("inf")]}, "no JSON form"),
        ({"queue": "a b"}, "queue's name"),
    ],
)
def test_bad_jobs_are_refused(options, error):
    with pytest.raises((TypeError, ValueError), match=error):
        NewJob(**{"queue": "q", "type": "t", **options})


def test_the_wrong_kind_of_client_is_refused(connection, port):
    with pytest.raises(TypeError, match="belongs in Client"):
        AsyncClient(connection)
    with pytest.raises(TypeError, match="belongs in AsyncClient"):
        App(redis.asyncio.Redis(host="127.0.0.1", port=port))


def test_waiting_times_out_and_leaves_the_job(client, connection):
    with pytest.raises(TimeoutError):
        client.enqueue_and_wait(NewJob("idle", "t", id="a"), timeout=0.01)
    with pytest.raises(TimeoutError):
        client.wait("idle", "a", timeout=0.01)
    assert connection.xlen("ackline:{idle}") == 1


def test_an_id_means_the_job_that_this_client_has_added(connection, port, tmp_path):
    client, other, worker = Client(connection), Client(connection), Worker(port, tmp_path)
    queue = worker.queue

    def job(payload, id="a", **options):
        return NewJob(queue, "echo", payload, id=id, **{"dedup_ttl": 0} | options)

    with worker.start("tasks"):
        client.enqueue(job(1))
        assert other.wait(queue, "a", timeout=30).output == 1
        other.enqueue_and_wait(job(2), timeout=30)
        with pytest.raises(UnknownOutcome, match="a later job"):
            client.outcome(queue, "a")
        # It has had its answer, so the id means the newest job again, but never another tenant's.
        assert client.outcome(queue, "a").output == 2
        other.enqueue_and_wait(job(3, key="other"), timeout=30)
        with pytest.raises(UnknownOutcome, match="a later job"):
            client.outcome(queue, "a")

        tickets = [client.submit(job(key, id="b", key=key, dedup_ttl=60)) for key in "xyx"]
        with pytest.raises(UnknownOutcome, match="several types or keys"):
            client.wait(queue, "b", timeout=30)
        assert [client.wait(queue, each, timeout=30).output for each in tickets] == ["x", None, "x"]
    assert client.enqueue_many([job(4, key="other")]) == ["a"]
    assert client.outcome(queue, "a") is None


def exercise(queue, connect):
    client = Client(connect(redis))
    assert client.enqueue_and_wait(NewJob(queue, "echo", 1), timeout=30).output == 1
    ids = client.enqueue_many(NewJob(queue, "echo", n) for n in range(3))
    assert [client.wait(queue, id, timeout=30).output for id in ids] == [0, 1, 2]
    once = uuid.uuid4().hex
    for n in range(2):
        assert client.wait(queue, client.enqueue(NewJob(queue, "echo", n, id=once)), timeout=30).output == 0
    # No worker reads this queue, so nothing says that its job is a duplicate.
    client.redis.set(f"ackline:{{{once}}}:result:{once}", client.redis.get(f"ackline:{{{queue}}}:result:{once}"))
    assert client.outcome(once, client.enqueue(NewJob(once, "echo", id=once))) is None

    async def with_asyncio():
        connection = connect(redis.asyncio)
        client = AsyncClient(connection)
        assert (await client.enqueue_and_wait(NewJob(queue, "echo", 1), timeout=30)).output == 1
        ids = await client.enqueue_many(NewJob(queue, "echo", n) for n in range(2))
        ids.append(await client.enqueue(NewJob(queue, "echo", 2)))
        assert [(await client.wait(queue, id, timeout=30)).output for id in ids] == [0, 1, 2]
        assert (await client.wait(queue, await client.submit(NewJob(queue, "echo", id=once)), timeout=30)).output == 0
        assert await client.outcome(once, await client.enqueue(NewJob(once, "echo", id=once))) is None
        await connection.aclose()

    asyncio.run(with_asyncio())


def test_each_protocol_and_sentinel(port, tmp_path):
    watch = f"sentinel monitor main 127.0.0.1 {port} 1"
    with Worker(port, tmp_path).start("tasks") as worker, redis_server(tmp_path, "--sentinel", config=watch) as other:
        exercise(worker.queue, lambda module: module.from_url(worker.url, protocol=2))
        exercise(worker.queue, lambda module: module.from_url(worker.url, protocol=3, decode_responses=True))
        exercise(worker.queue, lambda module: module.Sentinel([("127.0.0.1", other)]).master_for("main"))


def test_cluster(tmp_path):
    config = f"cluster-enabled yes\ncluster-port {free_port()}\ncluster-announce-ip 127.0.0.1"
    with redis_server(tmp_path, config=config) as port:
        node = redis.Redis("127.0.0.1", port)
        node.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
        eventually(lambda: b"cluster_state:ok" in node.execute_command("CLUSTER", "INFO"))
        with Worker(port, tmp_path).start("tasks") as worker:
            exercise(worker.queue, lambda module: module.RedisCluster(host="127.0.0.1", port=port))
