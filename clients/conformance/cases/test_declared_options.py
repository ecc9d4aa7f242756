"""The options that a handler declares hold for every producer."""

from rig.producers import Producer


def limits(seen):
    """The attempts, and the timeout to the nearest ten minutes."""
    return seen["max_attempts"], round(seen["seconds_left"] / 600) * 10


def test_they_hold_for_a_plain_xadd(served):
    assert limits(served.output(served.add("declared"))) == (2, 60)


def test_they_hold_for_a_producer_that_does_not_know_the_handler(language, served):
    assert limits(Producer(language, served).enqueue_and_wait("declared")["output"]) == (2, 60)


def test_they_override_the_workers_settings_for_their_type_only(queue, start_worker):
    start_worker(queue, flags="--concurrency 1 --max-attempts 9 --timeout 20m")
    assert limits(queue.output(queue.add("declared"))) == (2, 60)
    assert limits(queue.output(queue.add("describe"))) == (9, 20)


def test_a_jobs_own_field_overrides_them(served):
    assert limits(served.output(served.add("declared", max_attempts=7))) == (7, 60)
    assert limits(served.output(served.add("declared", timeout="2h"))) == (2, 120)


def test_the_handlers_table_overrides_them_and_a_field_overrides_the_table(queue, start_worker, tmp_path):
    # The worker runs in this folder.
    (tmp_path / "ackline.toml").write_text(
        '[worker]\ntimeout = "20m"\n\n[handlers.declared]\nmax_attempts = 4\n'
    )
    start_worker(queue)
    assert limits(queue.output(queue.add("declared"))) == (4, 60)
    assert limits(queue.output(queue.add("declared", max_attempts=7))) == (7, 60)
