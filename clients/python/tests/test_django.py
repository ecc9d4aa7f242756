"""Django's Tasks API, with real Django and the real worker."""

import asyncio
import importlib
import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
import redis
from conftest import APPS, Worker, eventually, free_port, redis_server

from ackline import EncodeError, NewJob, OutputError, PermanentError, Retry

django = pytest.importorskip("django", minversion="6.0")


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
    with pytest.raises(django.tasks.exceptions.TaskResultDoesNotExist):
        tasks.add.get_result("unknown")


def test_the_documented_rights_are_enough(tasks, connection, port):
    rights = ["+xadd", "+get", "+hset", "+hgetall", "+pexpire"]
    connection.execute_command("ACL", "SETUSER", "shop", "on", ">secret", "~ackline:*", "-@all", *rights)
    with redis.Redis("127.0.0.1", port, username="shop", password="secret") as limited:
        backend = type(tasks.add.get_backend())("default", {"OPTIONS": {"REDIS": limited}})
        id = backend.enqueue(tasks.add, [1, 2], {}).id
        eventually(lambda: backend.get_result(id).is_finished)
        assert backend.get_result(id).return_value == 3


def test_async_tasks(tasks):
    result = finished(asyncio.run(tasks.job_id.aenqueue()))
    assert result.return_value == result.id


def test_run_after(tasks):
    later = tasks.add.using(run_after=datetime.now(UTC) + timedelta(hours=1)).enqueue(1, 1)
    soon = datetime.now(UTC) + timedelta(milliseconds=200)
    assert finished(tasks.add.using(run_after=soon).enqueue(1, 1)).started_at >= soon
    assert tasks.add.get_result(later.id).status == "READY"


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
