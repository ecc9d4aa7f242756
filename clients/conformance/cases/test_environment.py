"""A library builds its Redis client from the variables that the worker reads."""

import pytest

from rig import servers
from rig.producers import Producer, Refused
from rig.queues import Queue, unique
from rig.servers import HOST, PASSWORD, SENTINEL_PASSWORD


@pytest.fixture(scope="module")
def guarded():
    with servers.guarded() as started:
        yield started


@pytest.fixture
def locked(guarded):
    """A queue on a Redis that has a password."""
    return Queue(guarded.deployment)


@pytest.fixture
def url(guarded):
    return f"redis://{HOST}:{guarded.primary_port}"


def assert_reaches(language, queue, **variables):
    Producer(language, queue, variables).enqueue("echo", "here")
    assert queue.entries() == [{"type": "echo", "payload": '"here"'}]


def assert_reaches_by_sentinel(language, queue, **variables):
    try:
        assert_reaches(language, queue, **variables)
    except Refused as refusal:
        if "Sentinel needs node-redis 5" not in str(refusal):
            raise
        pytest.skip("Debian's node-redis 4 has no Sentinel client")


def test_redis_url_counts_only_without_ackline_redis(language, single, locked):
    assert_reaches(language, Queue(single), REDIS_URL=single.url, ACKLINE_REDIS="")
    assert_reaches(language, locked, REDIS_URL=single.url, ACKLINE_REDIS=locked.redis.url)


def test_the_prefix_is_the_workers(language, single, start_worker):
    queue = Queue(single, prefix=unique())
    start_worker(queue)
    producer = Producer(language, queue, {"ACKLINE_REDIS": single.url, "ACKLINE_PREFIX": queue.prefix})
    assert producer.enqueue_and_wait("echo", "here")["output"] == "here"


def test_the_password_can_be_in_a_variable(language, locked, url):
    assert_reaches(language, locked, ACKLINE_REDIS=url, ACKLINE_REDIS_PASSWORD=PASSWORD)


def test_a_password_file_loses_its_last_newline_and_overrides_the_variable(language, locked, url, tmp_path):
    file = tmp_path / "password"
    file.write_text(f"{PASSWORD}\n")
    passwords = {"ACKLINE_REDIS_PASSWORD_FILE": str(file), "ACKLINE_REDIS_PASSWORD": "outdated"}
    assert_reaches(language, locked, ACKLINE_REDIS=url, **passwords)


def test_a_missing_password_file_is_an_error_that_names_it(language, queue, tmp_path):
    variables = {"ACKLINE_REDIS": queue.redis.url, "ACKLINE_REDIS_PASSWORD_FILE": str(tmp_path / "absent")}
    with pytest.raises(Refused, match="absent"):
        Producer(language, queue, variables).enqueue("echo")
    assert queue.entries() == []


@pytest.mark.parametrize(
    "form",
    ["redis://:s3cret@{}", "redis://:s3cret/s3cret@{}", "nonsense://:s3cret@{}", "redis://:s3cret@{}/x"],
)
def test_no_error_prints_the_password(language, guarded, locked, form):
    variables = {"ACKLINE_REDIS": form.format(f"{HOST}:{guarded.primary_port}")}
    with pytest.raises(Refused) as refusal:
        Producer(language, locked, variables).enqueue("echo")
    assert "s3cret" not in str(refusal.value)


def test_a_sentinel_names_the_primary(language, sentinel):
    assert_reaches_by_sentinel(language, Queue(sentinel), ACKLINE_REDIS=sentinel.url)


def test_a_sentinel_has_its_own_password(language, guarded, locked):
    passwords = {"ACKLINE_REDIS_PASSWORD": PASSWORD, "ACKLINE_SENTINEL_PASSWORD": SENTINEL_PASSWORD}
    url = f"redis+sentinel://{HOST}:{guarded.sentinel_port}/jobs"
    assert_reaches_by_sentinel(language, locked, ACKLINE_REDIS=url, **passwords)


def test_several_hosts_are_a_cluster(language, cluster):
    hosts = ",".join(node.name for node in cluster.client.get_nodes()[:2])
    prefix = unique()
    # Each of these names belongs to a different node.
    for name in ("a", "b", "c"):
        queue = Queue(cluster, name, prefix)
        assert_reaches(language, queue, ACKLINE_REDIS=f"redis://{hosts}", ACKLINE_PREFIX=prefix)
