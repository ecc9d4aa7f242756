"""Durable steps, sleeps, calls and signals. The cases without `engine` are about processes and queues."""

from collections import Counter

from rig.engines import output
from rig.payloads import AWKWARD, canonical
from rig.producers import Producer
from rig.queues import unique
from rig.waiting import until


def lines(file):
    return file.read_text().splitlines()


def test_a_retry_replays_stored_steps_even_if_their_names_repeat(engine, file):
    names = ["charge", "ship", "charge"]
    outcome = engine.outcome(engine.add("steps", {"names": names, "file": str(file), "fail": True}))
    assert (outcome["state"], outcome["attempts"]) == ("succeeded", 2)
    assert outcome["output"] == [{"name": name, "attempt": 1} for name in names]
    assert lines(file) == names


def test_a_killed_worker_repeats_at_most_the_step_that_was_cut_off(queue, start_worker, file):
    # There are enough steps for the kill to land among them.
    names, flags = [f"step-{number}" for number in range(300)], "--concurrency 1 --lease 1s --backoff 10ms"
    job = queue.add("steps", {"names": names, "file": str(file), "fail": False})
    worker = start_worker(queue, flags=flags)
    until("the third step to start", lambda: len(lines(file)) >= 3)
    worker.process.kill()
    start_worker(queue, flags=flags)
    assert [result["name"] for result in queue.output(job)] == names
    runs = Counter(lines(file))
    assert list(runs) == names
    assert runs.total() <= len(names) + 1


def test_a_sleep_passes_a_catch_all_and_spends_no_attempt(engine, file):
    outcome = engine.outcome(engine.add("nap", {"file": str(file), "seconds": 0.1}, max_attempts=1))
    assert (outcome["state"], outcome["output"], outcome["attempts"]) == ("succeeded", 1, 1)
    assert len(lines(file)) == 1


def test_a_sleeping_job_is_suspended_and_takes_no_slot(served, file):
    # The worker has two slots.
    jobs = [served.add("nap", {"file": str(file), "seconds": 3600}) for _ in range(2)]
    for job in jobs:
        served.shown_with(job, state="suspended")
    assert served.output(served.add("echo", "free")) == "free"
    for job in jobs:
        served.act("cancel", job)
        assert served.outcome(job)["state"] == "cancelled"
    assert len(lines(file)) == 2


def test_a_call_returns_the_output_unchanged(engine):
    job = engine.add("call", {"type": "echo", "payload": AWKWARD}, max_attempts=1)
    assert canonical(output(engine, job)) == canonical({"output": AWKWARD})


def test_a_call_waits_for_one_child_on_another_queue(served, queue, start_worker):
    job = served.add("call", {"type": "describe", "payload": None, "queue": queue.name})
    served.shown_with(job, state="suspended")
    assert [entry["type"] for entry in until("the child", queue.entries)] == ["describe"]
    start_worker(queue)
    assert served.output(job)["output"]["queue"] == queue.name


def test_a_failed_child_can_be_caught_and_otherwise_makes_its_parent_dead(engine):
    child = {"type": "give_up", "payload": {"message": "no such user"}}
    caught, uncaught = (engine.add("call", {**child, "catch": catch}) for catch in (True, False))
    caught = output(engine, caught)
    assert caught["failed"] == "dead"
    assert "no such user" in caught["error"]
    outcome = engine.outcome(uncaught)
    assert (outcome["state"], outcome["attempts"]) == ("dead", 1)
    assert "no such user" in outcome["error"]


def test_call_all_keeps_the_order_and_waits_for_every_child(engine):
    # The first child ends last.
    slow = {"type": "retry_in", "payload": {"seconds": 0.2}}
    echoes = [{"type": "echo", "payload": word} for word in ("a", "b", "c")]
    dead = {"type": "give_up", "payload": {"message": "no"}}
    lists = [slow, *echoes], [slow, dead], []
    fine, mixed, empty = (engine.add("call_all", {"jobs": jobs}) for jobs in lists)
    assert output(engine, fine) == [2, "a", "b", "c"]
    assert output(engine, mixed) == {"states": ["succeeded", "dead"]}
    assert output(engine, empty) == []


def test_signals_are_kept_in_order_and_each_ends_one_wait(engine):
    job = engine.add("signals", {"times": 2}, id=unique())
    engine.signal(job, "other", "ignored")
    engine.signal(job, "go", "first")
    engine.signal(job, "go", "second")
    assert [signal["payload"] for signal in output(engine, job)] == ["first", "second"]


def test_a_producer_signals_a_suspended_job(language, served):
    job = served.add("signals", {"times": 1, "seconds": 3600}, max_attempts=1)
    served.shown_with(job, state="suspended")
    assert Producer(language, served).signal(job, "go", AWKWARD) is None
    assert canonical(served.output(job)) == canonical([{"payload": AWKWARD}])


def test_each_wait_for_a_signal_times_out(engine):
    job = engine.add("signals", {"times": 2, "seconds": 0.1}, max_attempts=1)
    assert output(engine, job) == ["timeout", "timeout"]


def test_a_sleep_inside_a_step_makes_the_job_dead(engine):
    outcome = engine.outcome(engine.add("nested", {}, max_attempts=5))
    assert (outcome["state"], outcome["attempts"]) == ("dead", 1)
    assert "step" in outcome["error"]
