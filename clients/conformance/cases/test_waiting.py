"""A producer waits for an outcome."""

import json

import pytest

from rig.payloads import AWKWARD, canonical
from rig.producers import Producer, Refused
from rig.queues import unique
from rig.waiting import until


@pytest.fixture
def producer(language, served):
    return Producer(language, served)


def test_a_success_comes_with_its_output_unchanged(producer):
    job = unique()
    outcome = producer.enqueue_and_wait("echo", AWKWARD, id=job)
    assert [outcome[name] for name in ("id", "state", "error", "attempts")] == [job, "succeeded", None, 1]
    assert canonical(outcome["output"]) == canonical(AWKWARD)


def test_a_dead_job_is_an_outcome_too(producer):
    outcome = producer.enqueue_and_wait("fail", {"message": "no más stock"}, max_attempts=2)
    assert (outcome["state"], outcome["output"], outcome["attempts"]) == ("dead", None, 2)
    assert "no más stock" in outcome["error"]


def test_an_expired_job_is_an_outcome_too(producer):
    assert producer.enqueue_and_wait("echo", delay=3600, expires_in=0.2)["state"] == "expired"


def test_a_job_that_expires_after_a_failure_is_dead(producer):
    assert producer.enqueue_and_wait("retry_in", {"seconds": 3600}, expires_in=60)["state"] == "dead"


def test_reply_to_names_a_stream_that_gets_the_outcome(producer, served):
    name = unique()
    job = producer.enqueue("echo", "hello", reply_to=name)
    [(_, reply)] = until("the reply", lambda: served.redis.client.xrange(f"{served.key}:reply:{name}"))
    assert (reply["id"], json.loads(reply["result"])["output"]) == (job, "hello")


def test_waiting_by_id_finds_a_job_that_has_ended(producer, served):
    job = served.add("echo", "early")
    served.outcome(job)
    assert producer.wait(job)["output"] == "early"


def test_waiting_by_id_sees_a_job_that_ends_later(producer, served):
    assert producer.wait(served.add("echo", "late", delay="1s"))["output"] == "late"


def test_waiting_too_long_is_an_error_that_leaves_the_job(language, queue):
    producer, job = Producer(language, queue), unique()
    with pytest.raises(Refused, match=job):
        producer.enqueue_and_wait("echo", id=job, wait_seconds=0.1)
    with pytest.raises(Refused, match=job):
        producer.wait(job, wait_seconds=0.1)
    assert [entry["id"] for entry in queue.entries()] == [job]
