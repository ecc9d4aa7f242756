"""Retry policies, middleware, logging, timeouts, and managing jobs from code."""

import importlib
import sys
from datetime import UTC, datetime, timedelta

import pytest
import redis
from conftest import APPS, BINARY, Worker, eventually, free_port, running

import ackline
import ackline.testing


@pytest.fixture(scope="module")
def worker(port, tmp_path_factory):
    worker = Worker(port, tmp_path_factory.mktemp("policies"))
    worker.env["POLICIES_QUEUE"] = worker.queue
    with worker.start("policies", concurrency=2):
        yield worker


@pytest.fixture(scope="module")
def tasks(worker):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(APPS)
        for name in ("ACKLINE_REDIS", "POLICIES_QUEUE"):
            patch.setenv(name, worker.env[name])
        sys.modules.pop("policies", None)
        tasks = importlib.import_module("policies")
    yield tasks
    tasks.app.admin.close()


@pytest.fixture
def call(tasks):
    return lambda job: tasks.app.client.enqueue_and_wait(job, timeout=30)


@pytest.fixture
def admin(tasks):
    return tasks.app.admin


@pytest.mark.parametrize(("name", "attempts"), [("ConnectionError", 3), ("ConnectionRefusedError", 1), ("KeyError", 1)])
def test_only_the_chosen_exceptions_are_retried(tasks, call, name, attempts):
    outcome = call(tasks.picky.prepare(name))
    assert (outcome.state, outcome.attempts, outcome.error_class) == ("dead", attempts, name)
    assert "in picky" in outcome.error_trace
    with ackline.testing.capture(tasks.app) as jobs:
        assert jobs.run(tasks.picky.prepare(name)).state == ("dead" if attempts == 1 else "failed")


def test_a_function_can_choose_the_delay(tasks, admin, worker):
    id = tasks.patient.enqueue()
    job = eventually(lambda: (job := admin.job(worker.queue, id)).state == "retrying" and job)
    assert timedelta(minutes=59) < job.due_at - job.history[0].at < timedelta(minutes=61)
    assert [line.message for line in job.log] == ["middleware saw KeyError"]


@pytest.mark.parametrize("name", ["whose", "whose_async", "whose_child"])
def test_middleware_carries_a_tenant_into_the_task(tasks, call, name):
    job = getattr(tasks, name).prepare()
    token = tasks.tenant.set("acme")
    try:
        outcome = call(job)
        [id] = tasks.app.client.enqueue_many([job])
        with ackline.testing.capture(tasks.app) as jobs:
            tasks.app.client.enqueue(job)
            assert [run.output for run in jobs.drain()] == ["acme"]
    finally:
        tasks.tenant.reset(token)
    assert (outcome.key, outcome.output) == ("acme", "acme")
    assert tasks.app.client.wait(job.queue, id, timeout=30).output == "acme"
    assert call(job).output is None


def test_middleware_can_refuse_a_job_and_fail_a_run(tasks, call):
    with pytest.raises(PermissionError):
        tasks.app.client.enqueue_many([tasks.picky.prepare("forbidden")])
    outcome = call(tasks.whose.using(meta={"commit": "fails"}).prepare())
    assert (outcome.state, outcome.error_message) == ("dead", "the commit failed")


def test_logging_reaches_the_jobs_log_with_its_level(tasks, call, admin, worker):
    info, error = admin.job(worker.queue, call(tasks.chatty.prepare()).id).log
    assert (info.level, info.message, error.level) == ("info", "kneading 3 loaves", "error")
    assert "KeyError: 'salt'" in error.message
    eventually(lambda: worker.log.read_text().count("kneading 3 loaves") == 1)


@pytest.mark.parametrize("how", ["sleeps", "spins", "cooperates"])
def test_a_timeout_lets_finally_run_to_its_end(tasks, call, tmp_path, how):
    outcome = call(tasks.hang.prepare(str(tmp_path / "finally"), how))
    assert (outcome.state, outcome.error_class, outcome.error[:9]) == ("dead", "Cancelled", "timed out")
    assert (tmp_path / "finally").exists()


def test_an_interrupted_task_has_not_succeeded_and_its_process_is_replaced(client, port, tmp_path):
    with Worker(port, tmp_path).start("policies") as worker:
        jobs = [ackline.NewJob(worker.queue, type, {}) for type in ("pid", "careless", "pid")]
        before, careless, after = (client.enqueue_and_wait(job, timeout=30) for job in jobs)
    assert (careless.state, careless.error[:9]) == ("dead", "timed out")
    assert before.output != after.output


def test_what_a_formatter_behind_a_queue_hides_is_not_in_the_jobs_log(tasks, call, admin, worker):
    [line] = admin.job(worker.queue, call(tasks.log_through_a_queue.prepare()).id).log
    assert line.message == "the password is ***"


def test_a_timeout_also_interrupts_a_thread(client, port, tmp_path):
    with Worker(port, tmp_path).start("policies", "--slots=2") as worker:
        job = ackline.NewJob(worker.queue, "hang", {"file": str(tmp_path / "finally"), "how": "spins"})
        assert client.enqueue_and_wait(job, timeout=30).error_class == "Cancelled"
    assert (tmp_path / "finally").exists()


def test_a_running_job_is_shown_and_cancelled(tasks, admin, worker):
    id = tasks.report.using(id="a/b c", key="acme").enqueue()
    job = eventually(lambda: (job := admin.job(worker.queue, id)).progress and job)
    assert (job.state, job.progress, job.key, job.outcome) == ("running", {"page": 1}, "acme", None)
    assert [each.id for each in admin.jobs(worker.queue, "running", key="acme")] == [id]
    assert admin.cancel(worker.queue, id) == "stopping"
    eventually(lambda: admin.job(worker.queue, id).state == "cancelled")
    assert admin.job(worker.queue, "unknown") is None
    with pytest.raises(ackline.NotFound):
        admin.cancel(worker.queue, "unknown")


def test_a_dead_job_is_retried_and_deleted(tasks, call, admin, worker):
    first = call(tasks.picky.using(key="undead").prepare("KeyError"))
    assert admin.retry_dead(worker.queue, key="undead") == 1
    job = eventually(lambda: (job := admin.job(worker.queue, first.id)).state == "dead" and job)
    assert (job.outcome.finished_at > first.finished_at, job.payload) == (True, {"name": "KeyError"})
    admin.delete(worker.queue, first.id)
    assert list(admin.jobs(worker.queue, "dead", key="undead")) == []


def test_lists_counts_pauses_and_limits(tasks, admin):
    ids = tasks.app.client.enqueue_many(tasks.whose.using(queue="idle", key="k").prepare() for _ in range(450))
    assert [each.id for each in admin.jobs("idle", "waiting")] == ids
    admin.pause("idle")
    admin.pause("idle", key="k")
    admin.set_limits("idle", limit=3)
    queue = admin.queue("idle")
    assert (queue.counts.waiting, queue.paused, queue.limits["limit"]) == (450, True, 3)
    assert [(each.key, each.paused) for each in admin.keys("idle")] == [("k", True)]
    admin.resume("idle", key="k")
    assert not admin.key("idle", "k").paused
    assert (admin.clear("idle"), admin.counts("idle").waiting) == (450, 0)
    with pytest.raises(ackline.AdminError, match="limt"):
        admin.set_limits("idle", limt=3)


def test_schedules(tasks, admin, worker):
    job = tasks.whose.using(key="ticks", meta={"tenant": "cron"}).prepare()
    stored = admin.set_schedule("often", job, every=1)
    assert stored.next_runs[0] < datetime.now(UTC) + timedelta(seconds=2)
    done = eventually(lambda: next(admin.jobs(worker.queue, "succeeded", key="ticks"), None))
    assert admin.job(worker.queue, done.id).outcome.output == "cron"
    admin.pause_schedule(worker.queue, "often")
    assert [(each.name, each.paused) for each in admin.schedules(worker.queue)] == [("often", True)]
    admin.remove_schedule(worker.queue, "often")
    assert list(admin.schedules(worker.queue)) == []


def test_it_follows_a_client_to_its_database_and_login_and_outlives_its_child(port, connection, monkeypatch):
    monkeypatch.setenv("ACKLINE_REDIS", "redis://127.0.0.1:1")
    connection.execute_command("ACL", "SETUSER", "op@s", "on", ">p@ss /:", "~*", "+@all")
    with redis.Redis("127.0.0.1", port, db=5, username="op@s", password="p@ss /:") as own:
        app = ackline.App(own, prefix="other")
        app.client.enqueue(ackline.NewJob("q", "a"))
        for _ in range(2):
            assert app.admin.counts("q").waiting == 1
            app.admin.close()


def test_it_can_use_the_api_of_a_server(worker, tmp_path):
    port, env = free_port(), worker.env | {"ACKLINE_API_TOKEN": "right"}
    with running([BINARY, "serve", f"--listen=127.0.0.1:{port}"], log := tmp_path / "serve.log", env=env):
        eventually(lambda: "listening" in log.read_text())
        assert ackline.Admin.from_url(f"http://127.0.0.1:{port}", "right").queue(worker.queue).workers == 1
        with pytest.raises(ackline.AdminError, match="not valid"):
            ackline.Admin.from_url(f"http://127.0.0.1:{port}", "wrong").queues()
