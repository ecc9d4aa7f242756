"""Debouncing, replacing a job, and disabling a key."""

import json

import pytest

from rig.producers import Producer, Refused
from rig.queues import unique
from rig.waiting import until


def test_the_options_become_fields(language, queue):
    producer, meta = Producer(language, queue), {"replace": "mine"}
    producer.enqueue("echo", 1, id="a", debounce=1.5, max_wait=60, replace=False)
    producer.enqueue("echo", 1, id="a", replace=True, meta=meta)
    job = {"type": "echo", "payload": "1", "id": "a"}
    assert queue.entries() == [
        {**job, "ackline.debounce": "1500ms", "ackline.max_wait": "60000ms"},
        {**job, "ackline.replace": "true", **meta},
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"debounce": 1}, "debounce needs an id"),
        ({"replace": True}, "replace needs an id"),
        ({"id": "a", "replace": True, "after_batch": "b"}, "replace cannot go with after_?batch"),
        ({"id": "a", "max_wait": 1}, "max_?wait needs debounce"),
    ],
    ids=["debounce", "replace", "after-batch", "max-wait"],
)
def test_options_that_do_not_go_together_are_refused(language, queue, options, message):
    with pytest.raises(Refused, match=f"(?i){message}"):
        Producer(language, queue).enqueue("echo", **options)
    assert queue.entries() == []


def test_a_debounced_job_runs_once_with_the_last_payload(language, served, tmp_path):
    producer, job, name = Producer(language, served), unique(), unique()
    first, last = ({"file": str(tmp_path / file), "seconds": 0} for file in ("first", "last"))
    producer.enqueue("block", first, id=job, debounce=3600, reply_to=name)
    assert producer.enqueue_and_wait("block", last, id=job, debounce=0.05)["state"] == "succeeded"
    [(_, reply)] = until("the reply", lambda: served.redis.client.xrange(f"{served.key}:reply:{name}"))
    assert json.loads(reply["result"])["state"] == "succeeded"
    assert {file.name: file.read_text().count("\n") for file in tmp_path.iterdir()} == {"last": 1}


def test_a_delayed_job_is_replaced(language, served):
    job = served.add("echo", "old", id=unique(), delay="1h")
    served.shown_with(job, state="scheduled")
    Producer(language, served).enqueue("echo", "new", id=job, replace=True)
    assert served.output(job) == "new"


@pytest.mark.parametrize("options", [{"debounce": 0.05}, {"replace": True}], ids=["debounce", "replace"])
def test_waiting_does_not_return_an_earlier_jobs_outcome(language, served, options):
    job = served.add("echo", "old", id=unique())
    assert served.output(job) == "old"
    assert Producer(language, served).enqueue_and_wait("echo", "new", id=job, **options)["output"] == "new"


def test_a_handler_disables_its_key(served):
    key = unique()
    job = served.add("disable", {"message": "no más endpoint"}, key=key, max_attempts=1)
    reason = until("the key to be disabled", lambda: served.shown_key(key).get("disabled"))
    # A trace would come after the message.
    assert reason.endswith(": no más endpoint")
    assert served.shown_with(job, state="held")["attempts"] == 0


def test_disabling_makes_a_job_without_a_key_dead(served):
    outcome = served.outcome(served.add("disable", {"message": "gone"}, max_attempts=5))
    assert (outcome["state"], outcome["attempts"]) == ("dead", 1)
    assert outcome["error"].endswith(": gone")
