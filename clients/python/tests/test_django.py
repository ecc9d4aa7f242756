"""Django's Tasks API, with real Django and the real worker."""

import asyncio
import contextvars
import importlib
import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
import redis
from conftest import APPS, Worker, eventually, free_port, redis_server

from ackline import EncodeError, NewJob, OutputError, PermanentError, Retry

django = pytest.importorskip("django", minversion="5.2")


@pytest.fixture(scope="module")
def worker(port, tmp_path_factory):
    folder = tmp_path_factory.mktemp("django")
    worker = Worker(port, folder)
    worker.queue = "default"
    worker.env["SHOP_DATABASE"] = str(folder / "shop.sqlite3")
    with worker.start("--django", "shop.settings"):
        yield worker


@pytest.fixture(scope="module")
def tasks(worker):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(APPS)
        patch.setenv("DJANGO_SETTINGS_MODULE", "shop.settings")
        for name in ("ACKLINE_REDIS", "SHOP_DATABASE"):
            patch.setenv(name, worker.env[name])
        django.setup()
        yield importlib.import_module("shop.tasks")


def finished(result):
    eventually(lambda: result.refresh() or result.is_finished)
    return result


def test_a_result_can_be_fetched_by_its_id(tasks):
    result = tasks.add.get_result(finished(tasks.add.enqueue(1, b=2)).id)
    assert (result.return_value, result.args, result.kwargs, result.attempts) == (3, [1], {"b": 2}, 1)
    assert result.enqueued_at <= result.started_at
    with pytest.raises(tasks.TaskResultDoesNotExist):
        tasks.add.get_result("unknown")


@pytest.mark.parametrize("optional", [[], ["+xrange", "+hget", "+xpending"]])
def test_the_documented_rights_are_enough(tasks, worker, connection, port, optional):
    rights = ["+xadd", "+get", "+hset", "+hgetall", "+pexpire", *optional]
    connection.execute_command("ACL", "SETUSER", "shop", "on", ">secret", "~ackline:*", "-@all", *rights)
    with redis.Redis("127.0.0.1", port, username="shop", password="secret") as limited:
        backend = type(tasks.add.get_backend())("default", {"OPTIONS": {"REDIS": limited}})
        id = backend.enqueue(tasks.add, [1, 2], {}).id
        eventually(lambda: backend.get_result(id).is_finished)
        assert backend.get_result(id).return_value == 3
        id = backend.enqueue(tasks.wait, [], {}).id
        eventually(lambda: backend.get_result(id).status == "RUNNING")
        worker.job("cancel", id)
        eventually(lambda: connection.delete(f"ackline:{{default}}:result:{id}"))
        assert backend.get_result(id).status == "FAILED"


def test_a_task_is_running_until_its_output_is_stored(tasks, connection, port):
    id = finished(tasks.add.enqueue(1, 2)).id
    connection.execute_command("ACL", "SETUSER", "reader", "on", ">secret", "~ackline:*", "-@all", "+get", "+hgetall")
    outcome = connection.getdel(f"ackline:{{default}}:result:{id}")
    with redis.Redis("127.0.0.1", port, username="reader", password="secret") as limited:
        backend = type(tasks.add.get_backend())("default", {"OPTIONS": {"REDIS": limited}})
        assert backend.get_result(id).status == "RUNNING"
        connection.set(f"ackline:{{default}}:result:{id}", outcome)
        assert backend.get_result(id).return_value == 3


def test_async_tasks(tasks):
    result = finished(asyncio.run(tasks.job_id.aenqueue()))
    assert result.return_value == result.id


def test_run_after(tasks):
    later = tasks.add.using(run_after=datetime.now(UTC) + timedelta(hours=1)).enqueue(1, 1)
    soon = datetime.now(UTC) + timedelta(milliseconds=200)
    assert finished(tasks.add.using(run_after=soon).enqueue(1, 1)).started_at >= soon
    assert tasks.add.get_result(later.id).status == "READY"


def test_higher_priorities_start_first(tasks, worker):
    blocker = tasks.wait.enqueue()
    eventually(lambda: blocker.refresh() or blocker.status == "RUNNING")
    task = tasks.own_priority
    ids = [each.enqueue().id for each in (task.using(priority=-5), task.using(priority=0), task)]
    assert [task.get_result(id).status for id in ids] == ["READY"] * 3
    worker.job("cancel", blocker.id)
    results = sorted((finished(task.get_result(id)) for id in ids), key=lambda result: result.started_at)
    assert [result.return_value for result in results] == [10, 0, -5]
    assert [task.get_result(id).task.priority for id in ids] == [-5, 0, 10]


def test_attempts_and_errors(tasks):
    result = finished(tasks.flaky.enqueue())
    assert result.return_value == [2, result.id]
    assert [error.exception_class for error in result.errors] == [Retry]
    result = finished(tasks.give_up.enqueue())
    assert (result.status, [error.exception_class for error in result.errors]) == ("FAILED", [PermanentError])


def test_what_would_not_arrive_is_refused(tasks):
    class Colour(django.db.models.TextChoices):
        RED = "red"

    with pytest.raises(TypeError, match="missing a required argument"):
        tasks.add.enqueue(1)
    for value, path in (({1: "a"}, "kwargs.b"), ([(1, 2)], "kwargs.b[0]"), ({"raw": b"a"}, "kwargs.b.raw")):
        with pytest.raises(EncodeError) as refusal:
            tasks.add.enqueue(1, b=value)
        assert refusal.value.path == path
    assert finished(tasks.add.enqueue(Colour.RED, "!")).return_value == "red!"


def test_an_unknown_argument_is_snoozed_and_a_missing_one_is_dead(worker, client):
    for call, name in (({"args": [1, 2], "kwargs": {"c": 3}}, "c"), ({"args": [1, 2, 3]}, "args[2]")):
        id = client.enqueue(NewJob("default", "shop.tasks.add", call, max_attempts=1))
        eventually(lambda id=id, name=name: f"does not know the argument {name}" in worker.job("show", id))
        assert client.outcome("default", id) is None
    assert "does not fit" in client.enqueue_and_wait(NewJob("default", "shop.tasks.add"), timeout=30).error


@pytest.mark.parametrize(("kind", "reason"), [("large", "max_output"), ("set", "output.tags")])
def test_a_return_value_that_was_not_stored_cannot_be_read(tasks, kind, reason):
    result = finished(tasks.unstorable.enqueue(kind))
    assert (result.status, result.attempts) == ("SUCCESSFUL", 1)
    assert result.id in repr(result)
    with pytest.raises(OutputError, match=reason):
        _ = result.return_value


def test_declared_options_hold(tasks):
    assert finished(tasks.limits.enqueue()).return_value == [2, 6]


def test_a_task_leaves_no_language_or_time_zone_but_keeps_its_caches(tasks):
    first, second = (finished(tasks.activate.enqueue()).return_value for _ in range(2))
    assert first == second
    assert first[0] == "en-us"


def test_a_forked_child_does_not_end_the_task(tasks):
    result = finished(tasks.fork.enqueue())
    assert (result.return_value, result.errors) == (3, [])


def test_a_plain_wrapper_around_an_async_task(tasks):
    assert finished(tasks.wrapped.enqueue(1)).return_value == 2


def test_a_backend_that_cannot_reach_redis_stops_the_start(worker):
    env = worker.env | {"ACKLINE_REDIS": f"redis://:hunter2@127.0.0.1:{free_port()}", "ACKLINE_SOCKET": "unused"}
    command = [sys.executable, "-m", "ackline", "--django", "shop.settings"]
    ended = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    assert ended.returncode == 1
    assert "cannot use Redis" in ended.stderr
    assert "hunter2" not in ended.stderr


@pytest.fixture
def apart(tasks, worker, tmp_path):
    """A backend and a worker with a Redis of their own, which has a password."""
    with redis_server(tmp_path, config='save ""') as port, redis.Redis("127.0.0.1", port) as connection:
        connection.config_set("requirepass", "hunter2")
        with redis.Redis("127.0.0.1", port, password="hunter2") as connection:
            own = Worker(port, tmp_path)
            own.queue = "default"
            own.env |= {"SHOP_DATABASE": worker.env["SHOP_DATABASE"], "ACKLINE_REDIS_PASSWORD": "hunter2"}
            yield type(tasks.add.get_backend())("default", {"OPTIONS": {"REDIS": connection}}), connection, own


def test_a_task_waits_until_its_record_can_be_written(tasks, apart):
    backend, connection, worker = apart
    id = backend.enqueue(tasks.flaky, [], {}).id
    key = f"ackline:django:{id}"
    connection.rename(key, "aside")
    connection.set(key, "not a hash")
    with worker.start("--django", "shop.settings"):
        eventually(lambda: "was not started" in worker.log.read_text())
        connection.rename("aside", key)
        eventually(lambda: backend.get_result(id).is_finished)
    result = backend.get_result(id)
    assert (result.return_value, result.attempts, len(result.errors)) == ([2, id], 2, 1)


def test_an_error_waits_until_it_can_be_recorded(tasks, worker, connection):
    result = tasks.spoil_record.enqueue()
    eventually(lambda: "waiting for Redis" in worker.log.read_text())
    connection.rename("aside", f"ackline:django:{result.id}")
    assert "in spoil_record" in finished(result).errors[0].traceback
    assert f"error:{result.attempts}".encode() in connection.hgetall(f"ackline:django:{result.id}")


def test_a_full_redis_drains_with_the_right_results(tasks, apart):
    backend, connection, worker = apart
    id = backend.enqueue(tasks.flaky, [], {}).id
    connection.config_set("maxmemory", 1)
    with worker.start("--django", "shop.settings"):
        eventually(lambda: backend.get_result(id).is_finished)
    result = backend.get_result(id)
    assert (result.status, result.attempts, len(result.errors)) == ("SUCCESSFUL", 2, 1)


def expire_outcome(connection, id):
    eventually(lambda: connection.delete(f"ackline:{{default}}:result:{id}"))


@pytest.mark.parametrize("has_entry_id", [True, False])
@pytest.mark.parametrize("delay", [0, 3600])
def test_a_task_that_is_cancelled_while_it_waits_stays_failed(tasks, apart, delay, has_entry_id):
    backend, connection, worker = apart
    id = backend.enqueue(tasks.add.using(run_after=datetime.now(UTC) + timedelta(seconds=delay)), [1, 2], {}).id
    if not has_entry_id:
        assert connection.hdel(f"ackline:django:{id}", "entry_id")
    assert backend.get_result(id).status == "READY"
    worker.job("show", id)
    assert backend.get_result(id).status == "READY"
    worker.job("cancel", id)
    expire_outcome(connection, id)
    result = backend.get_result(id)
    assert (result.status, len(result.errors)) == ("FAILED", 1)


@pytest.mark.parametrize("action", ["clear", "delete"])
def test_a_task_whose_queue_is_emptied_has_failed(tasks, apart, action):
    backend, _, worker = apart
    id = backend.enqueue(tasks.add, [1, 2], {}).id
    worker.command("queue", action, "default", "--yes")
    assert backend.get_result(id).status == "FAILED"


@pytest.mark.parametrize("how", ["fail", "crash"])
def test_a_dead_task_is_followed_through_a_late_retry(tasks, apart, tmp_path, how):
    backend, connection, worker = apart
    flag = tmp_path / "fixed"
    id, purged = (backend.enqueue(tasks.until_fixed, [str(flag), how], {}).id for _ in range(2))
    with worker.start("--django", "shop.settings"):
        eventually(lambda: connection.xlen("ackline:{default}:dead") == 2)
        eventually(lambda: not connection.keys("ackline:{default}:result:*"))
    result = backend.get_result(id)
    assert (result.status, result.attempts, bool(result.errors)) == ("FAILED", 2, True)
    flag.touch()
    worker.job("retry", id)
    worker.command("dead", "purge", "default", "--all", "--yes")
    assert connection.xlen("ackline:{default}:dead") == 0
    assert [backend.get_result(each).status for each in (id, purged)] == ["READY", "FAILED"]
    with worker.start("--django", "shop.settings"):
        result = eventually(lambda: (result := backend.get_result(id)).is_finished and result)
    assert (result.return_value, result.attempts, result.errors) == (1, 1, [])


def test_a_retry_that_waits_is_ready_until_it_is_cancelled(tasks, worker, connection):
    result = tasks.until_fixed.enqueue("/nonexistent", "wait")
    eventually(lambda: "retrying" in worker.job("show", result.id))
    assert tasks.until_fixed.get_result(result.id).status == "READY"
    worker.job("cancel", result.id)
    connection.delete(f"ackline:{{default}}:result:{result.id}")
    assert tasks.until_fixed.get_result(result.id).status == "FAILED"


def test_a_task_that_is_retried_while_its_outcome_is_stored_is_ready(tasks, apart):
    backend, _, worker = apart
    id = backend.enqueue(tasks.add, [1, "2"], {}).id
    worker.env["ACKLINE_MAX_ATTEMPTS"] = "1"
    with worker.start("--django", "shop.settings"):
        eventually(lambda: backend.get_result(id).status == "FAILED")
    worker.job("retry", id)
    assert backend.get_result(id).status == "READY"


@pytest.mark.parametrize("options", [{}, {"decode_responses": True, "protocol": 3}])
def test_a_later_attempt_is_running_with_any_client(tasks, worker, port, options):
    with redis.Redis("127.0.0.1", port, **options) as connection:
        backend = type(tasks.add.get_backend())("default", {"OPTIONS": {"REDIS": connection}})
        id = backend.enqueue(tasks.hang_on_retry, [], {}).id
        eventually(lambda: backend.get_result(id).attempts == 2)
        assert backend.get_result(id).status == "RUNNING"
        worker.job("cancel", id)
        eventually(lambda: backend.get_result(id).status == "FAILED")


@pytest.mark.parametrize("version", [2, 1000], ids=["unmigrated", "unknown"])
def test_a_task_does_not_seem_to_have_failed_in_another_layout(tasks, apart, version):
    backend, connection, _ = apart
    id = backend.enqueue(tasks.add, [1, 2], {}).id
    connection.hset("ackline:layout", "version", version)
    if version == 2:
        connection.hset("ackline:{default}:ids", id, "1798725938000-0")
    connection.delete("ackline:{default}")
    assert backend.get_result(id).status == "READY"


def test_a_task_whose_record_has_expired_gets_a_new_one(tasks, apart):
    backend, connection, worker = apart
    id = backend.enqueue(tasks.add, [1, 2], {}).id
    connection.delete(f"ackline:django:{id}")
    with worker.start("--django", "shop.settings"):
        eventually(lambda: connection.exists(f"ackline:{{default}}:result:{id}"))
    result = backend.get_result(id)
    assert (result.return_value, result.args) == (3, [1, 2])


def test_a_success_whose_outcome_is_gone_is_still_a_success(tasks, connection):
    result = finished(tasks.add.enqueue(1, 2))
    expire_outcome(connection, result.id)
    result = tasks.add.get_result(result.id)
    assert result.status == "SUCCESSFUL"
    with pytest.raises(OutputError, match="no longer stored"):
        _ = result.return_value


def test_a_record_that_does_not_say_how_its_run_has_ended(tasks, connection):
    result = finished(tasks.add.enqueue(1, 2))
    # Release 0.1.1 has stored none of these.
    assert connection.hdel(f"ackline:django:{result.id}", "entry_id", "succeeded", "finished_at") == 3
    assert tasks.add.get_result(result.id).return_value == 3
    expire_outcome(connection, result.id)
    with pytest.raises(tasks.TaskResultDoesNotExist):
        tasks.add.get_result(result.id)


def test_a_running_task_can_be_cancelled(tasks, worker):
    result = tasks.wait.enqueue()
    eventually(lambda: result.refresh() or result.status == "RUNNING")
    worker.job("cancel", result.id)
    assert finished(result).status == "FAILED"


def test_a_suspended_task_is_ready_and_has_no_error(tasks, worker, client):
    result = tasks.approve.enqueue()
    eventually(lambda: "suspended" in worker.job("show", result.id))
    assert tasks.approve.get_result(result.id).status == "READY"
    client.signal("default", result.id, "approval", "yes")
    assert (finished(result).return_value, result.attempts, result.errors) == ("yes", 1, [])


def test_a_stale_connection_does_not_reach_the_next_job(tasks):
    for _ in range(2):
        result = finished(tasks.break_connection.enqueue())
        assert (result.return_value, result.attempts) == ([1], 1)


def test_other_producers_can_run_tasks_and_nothing_else(worker, client):
    payload = json.dumps({"args": [1, 2]}).encode()
    assert client.enqueue_and_wait(NewJob("default", "shop.tasks.add", payload), timeout=30).output == 3
    assert "not a Django task" in client.enqueue_and_wait(NewJob("default", "operator.add", payload), timeout=30).error


def using(task, **options):
    return importlib.import_module("ackline.django").using(task, **options)


def test_a_task_can_have_an_id_a_key_and_a_timeout(tasks):
    task = using(tasks.describe, id="order-1", key="acme").using(priority=1)
    result = finished(using(task, timeout=600).enqueue())
    assert result.return_value == {"id": "order-1", "key": "acme", "minutes": 10, "tenant": None}
    assert task.get_result(result.id).task.priority == 1
    with pytest.raises(TypeError, match="unknown option 'timout'"):
        using(task, timout=1)


def test_a_duplicate_has_the_result_of_its_original_and_a_conflict_has_none(tasks):
    first = finished(using(tasks.add, id="sum-1").enqueue(1, 2))
    again = finished(using(tasks.add, id="sum-1").enqueue(1, 2))
    assert (again.id != first.id, again.return_value, again.attempts) == (True, 3, 0)
    for other in (using(tasks.describe, id="sum-1"), using(tasks.add, id="sum-1", key="globex")):
        assert finished(other.enqueue(5, 5)).status == "FAILED"
    assert tasks.add.get_result(first.id).return_value == 3


def test_a_timeout_fails_the_task(tasks):
    result = finished(using(tasks.wait, timeout=0.1, max_attempts=1).enqueue())
    assert result.status == "FAILED"


def test_middleware_runs_on_both_sides(tasks):
    context = contextvars.copy_context()
    context.run(tasks.tenant.set, "acme")
    results = [context.run(tasks.describe.enqueue), tasks.describe.enqueue()]
    assert [finished(result).return_value["tenant"] for result in results] == ["acme", None]


def test_middleware_keeps_its_connection_and_its_error_is_the_tasks(tasks):
    from ackline.django import using

    results = []
    for tenant in ("atomic", "uncommitted"):
        context = contextvars.copy_context()
        context.run(tasks.tenant.set, tenant)
        results.append(finished(context.run(using(tasks.query, max_attempts=1).enqueue)))
    assert results[0].return_value == [1, True]
    assert [error.exception_class for error in results[1].errors] == [OSError]


def test_a_timeout_stops_an_async_task(tasks):
    from ackline.django import using

    result = finished(using(tasks.hang, timeout=0.3, max_attempts=1).enqueue())
    job = tasks.hang.get_backend().admin.job("default", result.id)
    assert (job.outcome.error_class, [line.message for line in job.log]) == ("Cancelled", ["finally"])


@pytest.mark.parametrize(("error", "attempts"), [("ConnectionError", 3), ("KeyError", 1)])
def test_a_retry_policy_and_the_jobs_log(tasks, error, attempts):
    result = finished(tasks.picky.enqueue(error))
    assert (result.status, result.attempts) == ("FAILED", attempts)
    line = tasks.picky.get_backend().admin.job("default", result.id).log[0]
    assert (line.level, line.message) == ("warn", f"about to raise {error}")


def test_using_gives_a_job_tags(tasks):
    result = finished(using(tasks.add, tags=["order:77"]).enqueue(1, 2))
    admin = tasks.add.get_backend().admin
    assert [job.id for job in admin.jobs(tasks.add.queue_name, tag="order:77")] == [result.id]
