"""Errors, retries and snoozes."""

import re

import pytest

USUAL_CLASS = {"python": r"\w*(Error|Exception)", "node": r"\w*Error", "php": r"\w*Exception"}


def test_an_exception_is_retried_and_keeps_its_class_and_message(served, language):
    outcome = served.outcome(served.add("fail", {"message": "no más stock"}, max_attempts=2))
    assert (outcome["state"], outcome["attempts"]) == ("dead", 2)
    assert re.search(f"{USUAL_CLASS[language]}: no más stock", outcome["error"])


def test_an_error_keeps_its_causes(served):
    error = served.outcome(served.add("wrapped", max_attempts=1))["error"]
    headline, trace = error.split("\n\n", 1)
    assert headline.endswith(": outer")
    # With a class before it, a message is not just a quoted line of the program.
    for message in ("middle", "inner"):
        assert re.search(rf"(Error|Exception): {message}\b", trace), trace


def test_a_permanent_failure_is_not_retried(served):
    outcome = served.outcome(served.add("give_up", {"message": "no such user"}, max_attempts=5))
    assert (outcome["state"], outcome["attempts"]) == ("dead", 1)
    assert "no such user" in outcome["error"]


def test_retry_in_replaces_a_longer_backoff(queue, start_worker):
    start_worker(queue, flags="--concurrency 1 --backoff 1h --max-backoff 1h")
    assert queue.output(queue.add("retry_in", {"seconds": 0.05})) == 2


def test_retry_in_counts_in_seconds(served):
    job = served.add("retry_in", {"seconds": 3600})
    assert 3000 < served.seconds_until_due(job, "retrying") <= 3600


def test_a_snooze_keeps_the_checkpoint_and_spends_no_attempt(served):
    outcome = served.outcome(served.add("snooze", {"seconds": 0.05}, max_attempts=1))
    assert (outcome["state"], outcome["output"], outcome["attempts"]) == ("succeeded", {"step": 1}, 1)


def test_a_snooze_counts_in_seconds(served):
    job = served.add("snooze", {"seconds": 3600})
    assert 3000 < served.seconds_until_due(job, "retrying") <= 3600


def test_an_unknown_type_is_snoozed(served):
    # With one attempt, a failure would have made it dead.
    job = served.add("from_a_newer_release", max_attempts=1)
    assert served.shown_with(job, state="retrying")["attempts"] == 0


@pytest.mark.parametrize("job_type", ["fail", "wrapped", "script", "plain_script"])
def test_a_trace_has_only_the_applications_frames(served, job_type, file):
    script = {"file": str(file), "ops": [{"step": "pay", "value": "card", "fails": 9, "max_attempts": 1}]}
    payload = script if "script" in job_type else {"message": "no"}
    outcome = served.outcome(served.add(job_type, payload, max_attempts=1))
    trace = outcome["error"]
    assert trace.endswith(outcome["error_trace"])
    places = re.findall(r"node:\w+|/[\w./-]+\.(?:py|js|php)\b", trace)
    assert places, trace
    assert [place for place in places if "/conformance/" not in place] == [], trace
