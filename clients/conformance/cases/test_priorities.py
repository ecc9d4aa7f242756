"""A job's priority: its field, and the order in which a worker with one slot starts jobs."""

import re

import pytest

from rig.producers import Producer, Refused
from rig.waiting import until


@pytest.fixture
def producer(language, queue):
    return Producer(language, queue)


def noting(file, text):
    """The payload of a `script` that appends the text to the file."""
    return {"file": str(file), "ops": [{"note": text}]}


def noted(file, count):
    until(f"{count} lines in {file}", lambda: len(file.read_text().split()) >= count)
    return file.read_text().split()


def priorities(queue):
    return [entry.get("ackline.priority") for entry in queue.entries()]


def occupy(queue, tmp_path):
    """Takes the worker's only slot, with a job that ends when it is cancelled."""
    job = queue.add("wait", {"file": str(tmp_path / "reason")})
    queue.shown_with(job, state="running")
    return job


def test_a_priority_becomes_a_field_unless_it_is_zero(producer, queue):
    for priority in (100, -100, 5.0, 0):
        producer.enqueue("echo", priority=priority)
    assert priorities(queue) == ["100", "-100", "5", None]


@pytest.mark.parametrize(
    ("priority", "shown"), [(101, "101"), (-101, "-101"), (1.5, "1.5"), ("5", '"5"'), (True, "true")]
)
def test_a_bad_priority_is_refused_in_the_same_words(producer, queue, priority, shown):
    message = f"priority must be a whole number from -100 to 100, not {shown}\n"
    with pytest.raises(Refused, match=re.escape(message)):
        producer.enqueue("echo", priority=priority)
    assert queue.entries() == []


def test_the_fields_name_is_reserved(producer, queue):
    with pytest.raises(Refused, match="reserved"):
        producer.enqueue("echo", meta={"ackline.priority": "5"})
    producer.enqueue("echo", meta={"priority": "mine"})
    assert [(entry["priority"], entry.get("ackline.priority")) for entry in queue.entries()] == [
        ("mine", None)
    ]


def test_higher_priorities_start_first_and_equal_ones_in_order(producer, queue, start_worker, file):
    for text, priority in (("low", -100), ("plain", 0), ("first", 5), ("second", 5), ("top", 100)):
        producer.enqueue("script", noting(file, text), priority=priority)
    start_worker(queue)
    assert noted(file, 5) == ["top", "first", "second", "plain", "low"]


def test_a_priority_holds_through_a_retry(producer, queue, start_worker, file, tmp_path):
    start_worker(queue, flags="--concurrency 1 --backoff 1h --max-backoff 1h")
    failing = {"file": str(file), "ops": [{"note": "urgent"}, {"throw": "once more"}]}
    job = producer.enqueue("script", failing, priority=9, max_attempts=2)
    queue.shown_with(job, state="retrying")
    blocker = occupy(queue, tmp_path)
    producer.enqueue("script", noting(file, "lesser"), priority=5)
    queue.act("retry", job)
    queue.act("cancel", blocker)
    assert noted(file, 3) == ["urgent", "urgent", "lesser"]


def test_a_priority_holds_through_a_delay(producer, queue, start_worker, file, tmp_path):
    start_worker(queue)
    job = producer.enqueue("script", noting(file, "urgent"), priority=9, delay=3600)
    queue.shown_with(job, state="scheduled")
    blocker = occupy(queue, tmp_path)
    producer.enqueue("script", noting(file, "lesser"), priority=5)
    queue.act("retry", job)
    queue.act("cancel", blocker)
    assert noted(file, 2) == ["urgent", "lesser"]


def test_a_workflows_child_starts_by_its_own_priority(served, queue, start_worker, file):
    urgent = {"ackline.priority": 50}
    queue.add("script", noting(file, "waiting"))
    for count, (text, own) in enumerate([("plain", {}), ("raised", {"priority": 3})], start=2):
        child = {"queue": queue.name, "type": "script", "payload": noting(file, text), **own}
        served.add("call", child, **urgent)
        until(f"the child {text}", lambda count=count: len(queue.entries()) == count)
    assert priorities(queue) == [None, None, "3"]
    start_worker(queue)
    assert noted(file, 3) == ["raised", "waiting", "plain"]


def test_a_follow_up_has_only_its_own_priority(served, queue):
    for own in ({}, {"priority": -3}):
        served.output(served.add("follow_up", {"queue": queue.name, **own}, **{"ackline.priority": 50}))
    until("both follow-ups", lambda: len(queue.entries()) == 2)
    assert priorities(queue) == [None, "-3"]
