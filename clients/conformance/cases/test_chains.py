"""Follow-ups, and the callbacks of batches."""

import json

from rig.queues import unique

PAYLOAD = {"name": "Zoë", "object": {}, "array": []}


def follow_up(queue, fail=False):
    return {"queue": queue.name, "id": unique(), "payload": PAYLOAD, "fail": fail}


def test_a_follow_up_runs_after_a_success(served):
    child = follow_up(served)
    served.output(served.add("follow_up", child))
    assert served.output(child["id"]) == PAYLOAD


def test_a_follow_up_is_added_to_another_queue_once(served, queue):
    child = follow_up(queue)
    served.output(served.add("follow_up", child))
    [entry] = queue.entries()
    assert (entry["type"], entry["id"], json.loads(entry["payload"])) == ("echo", child["id"], PAYLOAD)


def test_a_failed_job_adds_no_follow_up_and_leaves_none_to_later_jobs(served, queue):
    outcome = served.outcome(served.add("follow_up", follow_up(queue, fail=True), max_attempts=2))
    assert (outcome["state"], outcome["attempts"]) == ("dead", 2)
    for job in [served.add("echo") for _ in range(10)]:
        served.output(job)
    assert queue.entries() == []


def test_a_callback_is_told_the_totals_of_its_batch(served):
    name = unique()
    served.add("echo", batch=name)
    served.add("echo", batch=name)
    served.add("give_up", {"message": "no"}, batch=name)
    seen = served.output(served.add("describe", after_batch=name))
    assert seen["finished_batch"] == {"name": name, "succeeded": 2, "dead": 1, "cancelled": 0, "expired": 0}
