"""Django's Tasks API, with real Django and the real worker."""

import asyncio
import importlib
import json
from datetime import UTC, datetime, timedelta

import pytest
import redis
from conftest import APPS, Worker, eventually

from ackline import NewJob, PermanentError, Retry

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
    assert "does not fit" in finished(tasks.add.enqueue(1)).errors[0].traceback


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
