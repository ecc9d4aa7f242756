"""Looking at jobs, queues, keys and schedules from code, and acting on them."""

import pytest

from rig.producers import Producer, Refused
from rig.waiting import until

# Each of these characters means something in a URL.
AWKWARD = "a/b?c#d%2F é"


def test_a_running_job_has_its_progress_and_can_be_cancelled(served, language, file):
    admin, job = Producer(language, served).admin, served.add("wait", {"file": str(file)}, key="acme")
    served.shown_with(job, progress={"waiting": True})
    shown = admin("job", {"id": job})
    assert (shown["state"], shown["type"], shown["key"]) == ("running", "wait", "acme")
    assert shown["progress"] == {"waiting": True}
    assert admin("cancel", {"id": job}) == "stopping"
    assert served.outcome(job)["state"] == "cancelled"


def test_a_dead_job_has_its_errors_class_and_can_be_retried(queue, language, start_worker):
    admin, worker = Producer(language, queue).admin, start_worker(queue)
    job = queue.add("fail", {"message": "no stock"}, id=AWKWARD, max_attempts=1)
    error_class = queue.outcome(job)["error_class"]
    worker.process.terminate()
    worker.process.wait()
    assert admin("job", {"id": job})["error_class"] == error_class
    assert admin("jobs", state="dead") == [job]
    admin("retry", {"id": job})
    assert admin("job", {"id": job})["state"] == "waiting"
    admin("delete", {"id": job})
    assert admin("job", {"id": job}) is None
    with pytest.raises(Refused):
        admin("retry", {"id": job})


def test_lists_have_every_page_and_clearing_a_key_spares_the_others(queue, language):
    admin = Producer(language, queue).admin
    jobs = [queue.add("echo", key=AWKWARD if n % 2 else "globex") for n in range(450)]
    assert admin("jobs", {"key": AWKWARD}, state="waiting") == jobs[1::2]
    assert admin("clear", {"key": AWKWARD}) == 225
    assert admin("cancel", {"id": jobs[0]}) == "cancelled"
    others = dict.fromkeys(["running", "scheduled", "retrying", "held", "suspended", "dead"], 0)
    assert admin("counts") == {"waiting": 224, **others}


def test_a_paused_key_is_held_until_it_is_resumed(served, language):
    admin = Producer(language, served).admin
    admin("pause", {"key": "paused"})
    job = served.add("echo", 1, key="paused")
    served.shown_with(job, state="held")
    admin("resume", {"key": "paused"})
    assert served.output(job) == 1


def test_a_schedule_adds_jobs_until_it_is_removed(served, language, file):
    admin = Producer(language, served).admin
    admin("set_schedule", {"id": "tick"}, type="block", payload={"file": str(file), "seconds": 0}, every=1)
    assert admin("schedules") == ["tick"]
    until("a run of the schedule", file.read_text)
    admin("remove_schedule", {"id": "tick"})
    assert admin("schedules") == []
