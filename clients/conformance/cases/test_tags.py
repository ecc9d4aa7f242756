"""Tags, searching for jobs, and pausing a type."""

import time

import pytest

from rig.producers import Producer, Refused
from rig.waiting import until


@pytest.fixture
def producer(language, queue):
    return Producer(language, queue)


def test_tags_become_one_field_with_each_tag_once(producer, queue):
    most = [*"012345678", "é" * 128]
    for tags in (["order:77", " a b ", "order:77"], [], most + most):
        producer.enqueue("echo", tags=tags)
    assert [entry.get("ackline.tags") for entry in queue.entries()] == ["order:77,a b", None, ",".join(most)]


@pytest.mark.parametrize(
    ("tags", "message"),
    [
        (["a,b"], "tag cannot hold a comma"),
        ([" "], "1 to 256 bytes"),
        (["é" * 129], "1 to 256 bytes"),
        (["a\n"], "control characters"),
        ([7], "tag must be a str"),
        ("order:77", "tags.* must be"),
        (list("abcdefghijk"), "at most 10 tags, not 11"),
    ],
)
def test_bad_tags_are_refused(producer, queue, tags, message):
    with pytest.raises(Refused, match=message):
        producer.enqueue("echo", tags=tags)
    assert queue.entries() == []


def test_an_outcome_has_its_tags_which_are_not_meta(served, language):
    producer = Producer(language, served)
    outcome = producer.enqueue_and_wait("describe", tags=["order:77", "user:5"])
    assert outcome["tags"] == ["order:77", "user:5"]
    assert not outcome["output"]["meta"]
    assert producer.enqueue_and_wait("echo")["tags"] == []


@pytest.mark.parametrize(("job_type", "payload"), [("echo", 1), ("call", {"type": "echo", "payload": 1})])
def test_a_kits_outcome_has_its_tags(kit, job_type, payload):
    assert kit.outcome(kit.add(job_type, payload, tags=["a", "b"]))["tags"] == ["a", "b"]
    assert kit.outcome(kit.add(job_type, payload))["tags"] == []


def test_a_follow_up_has_its_own_tags(served):
    served.outcome(served.add("follow_up", {"id": "tagged-next", "payload": 1, "tags": ["next"]}))
    assert served.outcome("tagged-next")["tags"] == ["next"]


def test_a_child_has_its_own_tags(served, language):
    producer = Producer(language, served)
    producer.enqueue_and_wait("call", {"type": "echo", "payload": 1, "tags": ["child"]}, tags=["parent"])
    assert [job["tags"] for job in producer.admin("search", {"tag": "child"})] == [["child"]]


def test_a_search_looks_in_every_state_unless_it_names_one(producer):
    def found(options, **times):
        return {job["id"] for job in producer.admin("search", options, **times)}

    waiting = producer.enqueue("echo", {"to": "Ada & co"}, tags=["a+b"])
    cancelled = producer.enqueue("echo", 1, tags=["a+b", "c"])
    producer.admin("cancel", {"id": cancelled})
    summary = {"id": waiting, "tags": ["a+b"], "payload_preview": '{"to":"Ada & co"}'}
    assert producer.admin("search", {"search": "ada & CO"}) == [summary]
    assert found({"tag": "a+b"}) == found({"state": "all"}) == {waiting, cancelled}
    assert found({"tag": "a+b", "state": "waiting"}) == {waiting}
    before, after = time.time() - 600, time.time() + 600
    assert found({}, since=before, until=after) == {waiting, cancelled}
    assert found({}, since=after) == found({}, until=before) == set()


def test_a_schedule_gives_its_jobs_tags(served, language):
    admin = Producer(language, served).admin
    admin("set_schedule", {"id": "tagged"}, type="echo", payload=1, tags=["tick", "tock"], every=1)
    jobs = until("a run of the schedule", lambda: admin("search", {"tag": "tick"}))
    admin("remove_schedule", {"id": "tagged"})
    assert jobs[0]["tags"] == ["tick", "tock"]


def test_a_paused_type_waits_while_others_run(producer, queue, start_worker):
    start_worker(queue)
    queue.outcome(queue.add("echo"))
    producer.admin("pause_type", type="echo")
    job = queue.add("echo", 1)
    queue.shown_with(job, state="scheduled")
    assert queue.outcome(queue.add("describe"))["state"] == "succeeded"
    assert producer.admin("counts")["scheduled"] == 1
    producer.admin("resume_type", type="echo")
    assert queue.output(job) == 1
