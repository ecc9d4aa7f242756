"""What a handler is told about its job, and what it can report."""

from rig.queues import unique

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"


def test_a_handler_sees_the_fields_of_its_job(served):
    job = served.add(
        "describe",
        id=f"zoë-{unique()}",
        key="acme",
        max_attempts=7,
        timeout="1h",
        batch="album",
        traceparent=f"00-{TRACE}-00f067aa0ba902b7-01",
        region="Île-de-France",
    )
    seen = served.output(job)
    assert 3000 < seen.pop("seconds_left") <= 3600
    assert seen.pop("traceparent").startswith(f"00-{TRACE}-")
    assert seen.pop("idempotency_key")
    assert seen.pop("pid") > 0
    assert seen == {
        "id": job,
        "type": "describe",
        "queue": served.name,
        "attempt": 1,
        "max_attempts": 7,
        "key": "acme",
        "meta": {"region": "Île-de-France"},
        "batch": "album",
        "finished_batch": None,
    }


def test_absent_fields_are_null_and_meta_is_an_object(served):
    seen = served.output(served.add("describe"))
    assert [seen[name] for name in ("key", "batch", "traceparent", "meta")] == [None, None, None, {}]


def test_each_job_has_its_own_idempotency_key(served):
    first, second = (served.output(served.add("describe")) for _ in range(2))
    assert first["idempotency_key"] != second["idempotency_key"]


def test_logs_and_prints_reach_the_log_of_the_worker(served, worker):
    message = f"Zoë {unique()}"
    job = served.add("log", {"message": message})
    assert served.output(job) is None
    line = worker.logged(f"logged {message}")
    assert line["level"] == "WARN"
    assert job in str(line)
    worker.logged(f"printed {message}")
