"""What a producer writes to Redis."""

import json
import time

import pytest

from rig.payloads import AWKWARD, canonical
from rig.producers import Producer, Refused
from rig.queues import Queue, unique

TRACEPARENT = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"


@pytest.fixture
def producer(language, queue):
    return Producer(language, queue)


@pytest.mark.parametrize("name", AWKWARD)
def test_a_payload_is_written_unchanged(producer, queue, name):
    producer.enqueue("echo", AWKWARD[name])
    [entry] = queue.entries()
    assert canonical(json.loads(entry["payload"])) == canonical(AWKWARD[name])


def test_options_become_fields(producer, queue):
    texts = {
        "id": "zoë-42",
        "key": "acme",
        "batch": "inner",
        "after_batch": "outer",
        "reply_to": "inbox",
        "traceparent": TRACEPARENT,
        "tracestate": "vendor=1",
    }
    meta = {"region": "Île-de-France"}
    job = producer.enqueue(
        "echo", 1, **texts, meta=meta, max_attempts=3, delay=1.5, expires_in=600, timeout=0.25
    )
    assert job == "zoë-42"
    numbers = {"max_attempts": "3", "delay": "1500ms", "expires_in": "600000ms", "timeout": "250ms"}
    assert queue.entries() == [{"type": "echo", "payload": "1", **texts, **meta, **numbers}]


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"max_attempts": 0}, "attempts"),
        ({"timeout": -1}, "timeout"),
        ({"id": "x" * 257}, "id"),
        ({"id": "1700000000000-0"}, "id"),
        ({"key": "line\nbreak"}, "key"),
        ({"meta": {"Delay": "1h"}}, "delay"),
        ({"meta": {"_private": "1"}}, "_private"),
    ],
    ids=["no-attempts", "negative-timeout", "long-id", "entry-id", "control", "meta-option", "meta-reserved"],
)
def test_a_bad_option_is_refused_before_anything_is_sent(producer, queue, options, named):
    with pytest.raises(Refused, match=f"(?i){named}"):
        producer.enqueue("echo", **options)
    assert queue.entries() == []


def test_a_bad_queue_name_is_refused(language, single):
    queue = Queue(single, "no}braces")
    with pytest.raises(Refused, match="(?i)queue"):
        Producer(language, queue).enqueue("echo")
    assert queue.entries() == []


def test_the_id_that_enqueue_returns_names_the_outcome(language, served):
    assert served.output(Producer(language, served).enqueue("echo", "mine")) == "mine"


def test_a_second_job_with_the_same_id_is_dropped(language, served):
    producer, job = Producer(language, served), unique()
    producer.enqueue("echo", "first", id=job)
    assert producer.enqueue_and_wait("echo", "second", id=job)["output"] == "first"


@pytest.mark.parametrize("option", ["delay", "run_at"])
def test_a_job_can_be_put_off(language, served, option):
    value = {"delay": 3600, "run_at": time.time() + 3600}[option]
    job = Producer(language, served).enqueue("echo", **{option: value})
    assert 3000 < served.seconds_until_due(job, "scheduled") < 3601


@pytest.mark.parametrize("options", [{"delay": -5}, {"run_at": 1_700_000_000}], ids=["delay", "run_at"])
def test_a_time_in_the_past_means_now(language, served, options):
    assert served.output(Producer(language, served).enqueue("echo", "now", **options)) == "now"
