"""A job whose output cannot be stored has still succeeded, and nobody reads a part of that output."""

import pytest

from rig.producers import Producer

OVER_MAX_OUTPUT = {"bytes": 2_000_000}
UNSTORABLE = pytest.mark.parametrize(
    ("job_type", "payload"), [("large", OVER_MAX_OUTPUT), ("unencodable", None)], ids=["large", "unencodable"]
)


@UNSTORABLE
def test_the_job_succeeds_once_without_its_output(served, job_type, payload):
    outcome = served.outcome(served.add(job_type, payload, max_attempts=3))
    assert (outcome["state"], outcome["attempts"], outcome["output_truncated"]) == ("succeeded", 1, True)
    # Compared apart, since pytest would print all of a cut output.
    is_null = outcome["output"] is None
    assert is_null
    assert outcome["output_error"]


@UNSTORABLE
def test_reading_the_output_raises_and_says_why(language, served, job_type, payload):
    producer = Producer(language, served)
    awaited = producer.enqueue_and_wait(job_type, payload)
    why = served.outcome(awaited["id"])["output_error"]
    for outcome in (awaited, producer.wait(awaited["id"])):
        assert (outcome["state"], outcome["output_truncated"]) == ("succeeded", True)
        assert "output" not in outcome
        assert why in outcome["output_unreadable"]


def test_an_output_within_the_limit_is_read_whole(language, served):
    outcome = Producer(language, served).enqueue_and_wait("large", {"bytes": 1000})
    assert (outcome["output"], outcome["output_truncated"]) == (["x" * 1000], False)


def test_cut_text_in_a_stored_outcome_is_not_read_as_the_output(language, queue):
    # Earlier releases stored the start of a large output.
    stored = (
        '{"id":"cut","state":"succeeded","type":"large","output":"[\\"xxxx","output_truncated":true,'
        '"error":null,"attempts":1,"worker":"w","duration_ms":4,"finished_at":"2026-12-25T09:30:00.120Z"}'
    )
    queue.redis.client.set(f"{queue.key}:result:cut", stored)
    outcome = Producer(language, queue).wait("cut")
    assert (outcome["state"], "output" in outcome) == ("succeeded", False)
    assert outcome["output_unreadable"]


@UNSTORABLE
def test_a_workflow_does_not_go_on_without_a_childs_output(served, job_type, payload):
    outcome = served.outcome(served.add("call", {"type": job_type, "payload": payload}, max_attempts=1))
    assert outcome["state"] == "dead"
    assert "output" in outcome["error"]
