"""A job's own backoff, timeout and at_most_once."""

from rig.producers import Producer


def test_a_backoff_counts_in_seconds_and_is_capped(served, language):
    producer = Producer(language, served)
    job = producer.enqueue("fail", {"message": "no"}, backoff=7200, max_backoff=3600)
    assert 1700 < served.seconds_until_due(job, "retrying") <= 3600


def test_a_job_can_have_no_timeout(served, language):
    outcome = Producer(language, served).enqueue_and_wait("declared", timeout="none")
    seconds = outcome["output"]["seconds_left"]
    assert seconds is None or seconds > 365 * 86400


def test_a_crash_ends_a_job_that_runs_at_most_once(queue, language, start_worker):
    start_worker(queue)
    outcome = Producer(language, queue).enqueue_and_wait("crash", at_most_once=True, max_attempts=5)
    assert (outcome["state"], outcome["attempts"]) == ("dead", 1)


def test_an_outcome_has_the_parts_of_its_error(served, language):
    outcome = Producer(language, served).enqueue_and_wait("fail", {"message": "no más"}, max_attempts=1)
    assert outcome["error_message"] == "no más"
    assert outcome["error"].startswith(f"{outcome['error_class']}: no más")
    assert outcome["error_trace"] in outcome["error"]
