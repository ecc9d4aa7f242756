"""Several jobs have one id, and each producer gets the outcome of its own."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from rig.producers import Producer, Refused
from rig.queues import Queue, unique
from rig.waiting import PATIENCE, until

SOON = 0.3


@pytest.fixture
def producer(language, served):
    return Producer(language, served)


def stop(worker):
    worker.process.terminate()
    worker.process.wait(PATIENCE)


def test_dedup_ttl_becomes_a_field(language, queue):
    for seconds in (0, 1.5):
        Producer(language, queue).enqueue("echo", id="a", dedup_ttl=seconds)
    assert [entry["ackline.dedup_ttl"] for entry in queue.entries()] == ["0ms", "1500ms"]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"dedup_ttl": 0}, "needs an id"), ({"id": "a", "dedup_ttl": -1}, ".* negative")],
    ids=["no-id", "negative"],
)
def test_a_bad_dedup_ttl_is_refused(language, queue, options, message):
    with pytest.raises(Refused, match=f"(?i)dedup_?ttl {message}"):
        Producer(language, queue).enqueue("echo", **options)
    assert queue.entries() == []


def test_with_a_dedup_ttl_of_zero_an_id_is_free_once_its_job_has_succeeded(producer):
    job = unique()
    outcomes = [producer.enqueue_then_wait("echo", n, id=job, dedup_ttl=0) for n in (1, 2)]
    assert [outcome["output"] for outcome in outcomes] == [1, 2]


def test_an_outcome_has_its_entry_id(producer):
    outcome = producer.enqueue_and_wait("echo")
    assert outcome["entry_id"] == outcome["id"]


@pytest.mark.parametrize(
    "options", [{}, {"replace": True}, {"debounce": 0.05}], ids=["plain", "replace", "debounce"]
)
def test_a_job_that_no_worker_has_read_does_not_get_an_earlier_outcome(
    language, queue, start_worker, options
):
    producer, worker = Producer(language, queue), start_worker(queue)
    assert producer.enqueue_then_wait("echo", "old", id="a", dedup_ttl=0)["output"] == "old"
    stop(worker)
    with pytest.raises(Refused, match="(?i)timed out"):
        producer.enqueue_then_wait("echo", "new", id="a", wait_seconds=SOON, **options)
    ticket = producer.submit("echo", "new", id="a", **options)
    with pytest.raises(Refused, match="(?i)timed out"):
        producer.wait_with(ticket, SOON)
    start_worker(queue)
    assert producer.wait_with(ticket)["output"] == "new"


def test_a_delayed_job_does_not_get_an_earlier_outcome(producer):
    job = unique()
    producer.enqueue_and_wait("echo", "old", id=job, dedup_ttl=0)
    assert producer.enqueue_then_wait("echo", "new", id=job, delay=0.5)["output"] == "new"


@pytest.mark.parametrize("delay", [0, 1], ids=["at-once", "delayed"])
def test_a_duplicate_gets_the_outcome_of_its_original(producer, delay):
    job = unique()
    first = producer.submit("echo", "first", id=job, key="acme", delay=delay)
    outcome = producer.enqueue_then_wait("echo", "second", id=job, key="acme")
    assert outcome == producer.wait_with(first)
    assert outcome["output"] == "first"


def test_a_replaced_job_gets_the_outcome_of_the_one_that_replaced_it(producer):
    job = unique()
    tickets = [
        producer.submit("echo", 1, id=job, delay=3600),
        producer.submit("echo", 2, id=job, debounce=3600),
        producer.submit("echo", 3, id=job, replace=True),
    ]
    assert [producer.wait_with(ticket)["output"] for ticket in tickets] == [3, 3, 3]


def test_a_job_that_cannot_be_replaced_keeps_its_own_outcome(producer, served):
    job = unique()
    first = producer.submit("signals", {"times": 1}, id=job)
    served.shown_with(job, state="suspended")
    second = producer.submit("signals", {"times": 0}, id=job, replace=True)
    served.signal(job, "go", 1)
    assert [producer.wait_with(ticket)["output"] for ticket in (second, first)] == [[], [{"payload": 1}]]
    assert producer.wait(job)["output"] == []


def test_a_job_that_is_cancelled_before_a_worker_reads_it_has_that_outcome(language, queue):
    producer = Producer(language, queue)
    tickets = [producer.submit("echo", id="a", **options) for options in ({}, {}, {"replace": True})]
    queue.act("cancel", "a")
    assert [producer.wait_with(ticket)["state"] for ticket in tickets] == ["cancelled"] * 3


def test_an_outcome_that_a_later_job_has_overwritten_is_an_error(producer):
    job = unique()
    ticket = producer.submit("echo", "old", id=job, dedup_ttl=0)
    assert producer.wait_with(ticket)["output"] == "old"
    producer.enqueue_and_wait("echo", "new", id=job)
    with pytest.raises(Refused, match="a later job"):
        producer.wait_with(ticket)
    assert producer.wait(job)["output"] == "new"


@pytest.mark.parametrize("way", ["enqueue_then_wait", "enqueue_and_wait"])
@pytest.mark.parametrize(
    ("job_type", "options"),
    [("echo", {"key": "b"}), ("describe", {"key": "a"}), ("echo", {"replace": True})],
    ids=["key", "type", "replace"],
)
def test_a_conflict_is_dead_and_never_sees_the_other_outcome(producer, served, way, job_type, options):
    job = served.add("echo", "secret", id=unique(), key="a")
    served.outcome(job)
    outcome = getattr(producer, way)(job_type, id=job, **options)
    assert (outcome["state"], outcome["output"], outcome["id"]) == ("dead", None, outcome["entry_id"])
    assert job in outcome["error"]
    assert served.output(job) == "secret"


def test_a_conflict_whose_outcome_has_expired_is_no_duplicate(producer, served):
    job = served.add("echo", "secret", id=unique(), key="a")
    served.outcome(job)
    ticket = producer.submit("echo", id=job, key="b")
    served.redis.client.delete(f"{served.key}:result:{producer.wait_with(ticket)['id']}")
    with pytest.raises(Refused, match="(?i)timed out"):
        producer.wait_with(ticket, SOON)


def test_an_outcome_without_an_entry_id_is_only_for_a_duplicate(language, queue):
    stored = (
        '{"id":"a","state":"succeeded","type":"echo","output":1,"error":null,"attempts":1,'
        '"finished_at":"2026-12-25T09:30:00.120Z"}'
    )
    producer, client = Producer(language, queue), queue.redis.client
    client.set(f"{queue.key}:result:a", stored)
    ticket = producer.submit("echo", id="a")
    with pytest.raises(Refused, match="(?i)timed out"):
        producer.wait_with(ticket, SOON)
    # This is what a worker does with a duplicate.
    client.xtrim(queue.key, maxlen=0, approximate=False)
    assert producer.wait_with(ticket)["output"] == 1


def with_least_rights(language, queue):
    user = unique()
    queue.redis.client.execute_command("ACL", "SETUSER", user, "on", ">pw", "~ackline:*", "+xadd", "+get")
    limited = queue.redis.url.replace("//", f"//{user}:pw@")
    redis = type(queue.redis)(limited, {"url": limited}, queue.redis.client)
    return Producer(language, Queue(redis, queue.name))


def test_xadd_and_get_are_enough_to_wait_for_the_duplicate_of_a_success(language, served):
    job = served.add("echo", "first", id=unique())
    served.outcome(job)
    assert with_least_rights(language, served).enqueue_then_wait("echo", id=job)["output"] == "first"


def test_xadd_and_get_are_enough_to_wait_for_the_duplicate_of_a_job_that_dies(language, queue, start_worker):
    queue.add("give_up", {"message": "first"}, id="a")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(with_least_rights(language, queue).enqueue_then_wait, "give_up", id="a")
        until("the duplicate", lambda: len(queue.entries()) == 2)
        start_worker(queue)
        assert "first" in waiting.result()["error"]


@pytest.mark.parametrize(
    ("job_type", "options", "message"),
    [("give_up", {}, "(?i)timed out"), ("echo", {"dedup_ttl": 0}, r"needs \+(xread|xrange)")],
    ids=["dead", "dedup_ttl"],
)
def test_with_only_xadd_and_get_a_new_job_does_not_get_an_earlier_outcome(
    language, queue, start_worker, job_type, options, message
):
    producer, worker = with_least_rights(language, queue), start_worker(queue)
    for text in ("first", "second"):
        outcome = producer.enqueue_then_wait(job_type, {"message": text}, id="a", **options)
        assert text in (outcome["error"] or outcome["output"]["message"])
    stop(worker)
    with pytest.raises(Refused, match=message):
        producer.enqueue_then_wait(job_type, id="a", wait_seconds=SOON, **options)
