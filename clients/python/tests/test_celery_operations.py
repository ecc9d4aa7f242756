"""Celery's remote control, beat, the move from its own queues, and the checks at a worker's start."""

import contextlib
import json
import subprocess
import sys
from unittest import mock

import pytest
from bakeries import opened, unique
from celery import Celery, chord
from celery.exceptions import ChordError, ImproperlyConfigured, TaskRevokedError
from conftest import eventually, free_port, redis_server, running

from ackline import AdminError

TRANSPORT = "ackline.celery:Transport"


@pytest.fixture(scope="module")
def bakery(port, tmp_path_factory):
    with opened(port, tmp_path_factory.mktemp("celery")) as bakery, bakery.work():
        yield bakery


@pytest.fixture
def tasks(bakery):
    return bakery.tasks


def started(tasks, name, **options):
    result = tasks.wait_for.apply_async([name], options)
    eventually(lambda: tasks.read(f"tries:{name}"))
    return result


def test_a_scheduled_task_is_revoked_at_once(bakery, tasks):
    result = tasks.add.apply_async((1, 2), countdown=86400)
    result.revoke()
    assert result.state == "REVOKED"
    assert bakery.outcome(result).state == "cancelled"
    assert set(tasks.read(f"signals:{result.id}")) == {"task_revoked"}


def test_a_task_can_be_revoked_before_it_is_sent(bakery, tasks):
    name = unique()
    signature = tasks.note.s(name)
    signature.freeze().revoke()
    assert bakery.outcome(signature.delay()).state == "cancelled"
    assert tasks.read(name) == []


def test_a_revoke_holds_for_as_long_as_the_task_waits(bakery, tasks, monkeypatch):
    monkeypatch.setattr("celery.worker.state.REVOKE_EXPIRES", 0)
    name = unique()
    replaced, stamped = tasks.postpone.delay(name, 3600), tasks.note.s(name).set(countdown=3600)
    stamped.stamp(order=name)
    stamped = stamped.delay()

    def waiting():
        jobs = [bakery.admin.job(bakery.queue, each.id) for each in bakery.admin.jobs(bakery.queue, "scheduled")]
        return [job.id for job in jobs if job.payload[0] == [name]]

    eventually(lambda: len(waiting()) == 2)
    replaced.revoke()
    bakery.app.control.revoke_by_stamped_headers({"order": name})
    for id in waiting():
        with contextlib.suppress(AdminError):
            bakery.admin.retry(bakery.queue, id)
        assert bakery.outcome(bakery.app.AsyncResult(id)).state == "cancelled"
    assert (stamped.state, tasks.read(name)) == ("REVOKED", [])


def test_without_terminate_a_running_task_goes_on(tasks):
    result = started(tasks, name := unique())
    result.revoke()
    tasks.write(f"go:{name}")
    assert result.get(timeout=30) == "done"


@pytest.mark.parametrize("stubborn", [False, True])
def test_terminate_stops_a_running_task(bakery, tasks, stubborn):
    result = started(tasks, unique(), stubborn=stubborn)
    result.revoke(terminate=True)
    with pytest.raises(TaskRevokedError, match="terminated"):
        result.get(timeout=30)
    assert bakery.outcome(result).state == "cancelled"
    assert "task_revoked" in tasks.read(f"signals:{result.id}")


def test_terminate_with_the_rpc_backend(port, tmp_path):
    with opened(port, tmp_path, result_backend="rpc://") as bakery, bakery.work(concurrency=1):
        result = bakery.tasks.charge.delay("a")
        eventually(lambda: bakery.tasks.read("tries:a"))
        result.revoke(terminate=True)
        with pytest.raises(TaskRevokedError, match="terminated"):
            result.get(timeout=30)
        assert bakery.tasks.add.delay(1, 2).get(timeout=30) == 3


def test_a_strategy_is_not_ignored_silently(port, tmp_path):
    annotations = {"bakery.celery.add": {"Strategy": "celery_batches:strategy"}}
    with opened(port, tmp_path, task_annotations=annotations) as bakery, bakery.work():
        eventually(lambda: "the Strategy of bakery.celery.add has no effect" in bakery.log.read_text())


def test_terminate_with_sigusr1_is_a_soft_time_limit(tasks):
    result = started(tasks, unique())
    result.revoke(terminate=True, signal="SIGUSR1")
    assert result.get(timeout=30) == "soft"


def test_a_cancel_by_an_operator_revokes_the_task_and_fails_its_chord(bakery, tasks):
    member = tasks.add.s(1, 2).set(countdown=3600)
    frozen = member.freeze()
    result = chord([tasks.add.s(1, 1), member], tasks.total.s()).delay()
    bakery.job("cancel", frozen.id)
    with pytest.raises((ChordError, TaskRevokedError)):
        result.get(timeout=30)
    assert frozen.state == "REVOKED"


def test_inspect(bakery, tasks):
    inspect = bakery.app.control.inspect(timeout=0.1)
    running_task, later = started(tasks, name := unique()), tasks.add.apply_async((4, 5), countdown=3600)
    [(node, reply)] = inspect.ping().items()
    assert (node.startswith("celery@"), reply) == (True, {"ok": "pong"})
    assert [(each["id"], each["args"]) for each in inspect.active()[node]] == [(running_task.id, [name])]
    eventually(lambda: later.id in [each["request"]["id"] for each in inspect.scheduled()[node]])
    assert {each["name"] for each in inspect.active_queues()[node]} >= {bakery.queue}
    tasks.write(f"go:{name}")
    assert bakery.app.control.purge() == 1


@pytest.mark.parametrize(
    "command", [lambda it: it.inspect().stats(), lambda it: it.rate_limit("a", "1/s"), lambda it: it.shutdown()]
)
def test_what_is_not_supported_says_so(bakery, command):
    with pytest.raises(NotImplementedError, match="Ackline does not support Celery's command"):
        command(bakery.app.control)


def test_plain_entries_run_as_schedules(port, tmp_path):
    with opened(port, tmp_path) as bakery:
        with bakery.work("--beat"):
            eventually(lambda: len(bakery.tasks.read("beat")) >= 2)
        timings = {(each.cron, each.timezone, each.every_ms) for each in bakery.admin.schedules(bakery.queue)}
        assert timings == {(None, None, 1000), ("30 7,19 * * 1", "Europe/Berlin", None)}
        bakery.env["BAKERY_SETTINGS"] = json.dumps({"beat_schedule": {}})
        with bakery.work("--beat"):
            eventually(lambda: not list(bakery.admin.schedules(bakery.queue)))


def test_an_application_of_the_same_name_keeps_its_schedules(port, tmp_path):
    with opened(port, tmp_path) as first, opened(port, tmp_path) as second:
        for bakery in (first, second):
            with bakery.work("--beat"):
                eventually(lambda bakery=bakery: bakery.tasks.read("beat"))
        assert [len(list(each.admin.schedules(each.queue))) for each in (first, second)] == [2, 2]


def test_celery_beat_keeps_working(port, tmp_path):
    with opened(port, tmp_path) as bakery, bakery.work():
        beat = [sys.executable, "-m", "celery", "-A", "bakery", "beat"]
        with running(beat, tmp_path / "beat.log", env=bakery.env, cwd=tmp_path):
            eventually(lambda: bakery.tasks.read("beat"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"broker_transport": None}, "needs the setting broker_transport"),
        ({"broker_url": "{url}/3"}, "is not on the Redis and database"),
        ({"broker_transport_options": {"global_keyprefix": "shop_"}}, "--prefix shop_:ackline"),
        ({"beat_schedule": {"odd": {"task": "a", "schedule": 5, "options": {"link": "b"}}}}, "odd: it has the option"),
        ({"beat_schedule": {"odd": {"task": "careless_in_context", "schedule": 5}}}, "an apply_async of its own"),
    ],
)
def test_a_worker_that_would_not_get_the_tasks_does_not_start(port, tmp_path, settings, message):
    with opened(port, tmp_path) as bakery:
        bakery.env["BAKERY_SETTINGS"] = json.dumps(settings).replace("{url}", bakery.url)
        with bakery.work("--beat"):
            eventually(lambda: message in bakery.log.read_text())


def twice(number):
    return 2 * number


def test_an_applications_own_tests_need_no_change():
    from celery.contrib.testing.worker import start_worker

    app = Celery("tested", backend="cache+memory://", broker_transport=TRANSPORT, set_as_current=False)
    double = app.task(twice, shared=False)
    with mock.patch.object(double, "apply_async") as apply_async:
        double.delay(1)
    apply_async.assert_called_once_with((1,), {})
    with pytest.raises(ImproperlyConfigured, match="must start with redis://"):
        double.delay(1)
    app.conf.task_always_eager = True
    assert double.delay(2).get() == 4

    app = Celery("tested", broker="memory://", backend="cache+memory://", broker_transport=TRANSPORT)
    double = app.task(twice, shared=False)
    with start_worker(app, perform_ping_check=False):
        assert double.delay(3).get(timeout=30) == 6


def test_tasks_still_go_to_ackline_after_a_failover_to_another_sentinel(port, connection, tmp_path):
    with redis_server(tmp_path, "--sentinel", config=f"sentinel monitor jobs 127.0.0.1 {port} 1") as sentinel:
        urls = [f"sentinel://127.0.0.1:{each}" for each in (free_port(), sentinel)]
        app = Celery("a", broker=";".join(urls), broker_transport=TRANSPORT, set_as_current=False)
        app.conf.broker_transport_options = {"master_name": "jobs"}
        queue = app.conf.task_default_queue = unique()
        with app.connection_for_write() as broker:
            app.send_task("a", queue=queue, connection=broker)
            broker.switch(urls[1])
            app.send_task("a", queue=queue, connection=broker)
        assert (connection.xlen(f"ackline:{{{queue}}}"), connection.llen(queue)) == (2, 0)
        assert app.control.purge() == 2


def move(bakery, *options):
    command = [sys.executable, "-m", "ackline.celery", "move", "bakery", *options]
    env = bakery.env | {"BAKERY_SETTINGS": "{}"}
    return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def test_celerys_worker_starts_with_the_setting_and_revoked_tasks_stay_revoked(tmp_path):
    with redis_server(tmp_path, config='save ""') as port, opened(port, tmp_path) as bakery:
        before = Celery(broker=bakery.url, backend=bakery.url, set_as_current=False)
        _, later, _ = (
            before.send_task("bakery.celery.note", ["revoked", value], queue=queue, countdown=3600, ignore_result=True)
            for value, queue in (("", bakery.queue), ("", f"{bakery.queue}-oven"), ("x" * (9 << 20), "large"))
        )
        log, redis = tmp_path / "celery.log", bakery.tasks.notes
        celery = [sys.executable, "-m", "celery", "-A", "bakery", "worker", "--pool=solo", "-Q", bakery.queue, "-linfo"]
        with running(celery, log, env=bakery.env):
            eventually(lambda: redis.hlen("unacked"))
            own = bakery.app.AsyncResult(unique())
            eventually(lambda: own.revoke() or f"revoked: {own.id}" in log.read_text())
            later.revoke()
            eventually(lambda: later.state == "REVOKED")
        with move(bakery, "--queue", f"large,{bakery.queue}-oven") as command:
            printed = command.communicate(timeout=30)[0]
        assert (command.returncode, "max_payload" in printed, redis.llen("large")) == (1, True, 1)
        with bakery.work():
            queue = f"{bakery.queue}-oven"
            eventually(lambda: (job := bakery.admin.job(queue, later.id)) and job.state == "scheduled")
            bakery.admin.retry(queue, later.id)
            assert eventually(lambda: bakery.admin.job(queue, later.id).outcome).state == "cancelled"
        before.close()


def test_waiting_and_delayed_tasks_are_moved_once_even_if_the_command_is_killed(tmp_path):
    with redis_server(tmp_path, config='save ""') as port, opened(port, tmp_path, broker_transport=None) as bakery:
        tasks, redis, stream = bakery.tasks, bakery.tasks.notes, f"ackline:{{{bakery.queue}}}"
        delayed = tasks.add.apply_async((1, 2), countdown=3600)
        celery = [sys.executable, "-m", "celery", "-A", "bakery", "worker", "--pool=solo", "--without-mingle"]
        with running(celery, tmp_path / "celery.log", env=bakery.env) as worker:
            eventually(lambda: redis.hlen("unacked") and bakery.app.control.ping(timeout=0.2))
            assert "Celery's workers hold them" in move(bakery).communicate(timeout=30)[0]
            worker.kill()
        for number in range(1500):
            tasks.note.apply_async(("moved", number), priority=number % 10, ignore_result=True)
        redis.rpush(bakery.queue, "not a task")
        tasks.add.apply_async((1, 2), queue="elsewhere")

        with move(bakery) as cut_off:
            eventually(lambda: redis.xlen(stream))
            cut_off.kill()
        with move(bakery) as again:
            printed = again.communicate(timeout=30)[0]
        assert (again.returncode, "cannot be read" in printed, "add --queue elsewhere" in printed) == (1, True, True)
        assert (redis.xlen(stream), redis.lrange(bakery.queue, 0, -1)) == (1501, ["not a task"])

        bakery.env["BAKERY_SETTINGS"] = "{}"
        with bakery.work():
            # Each part has its own deadline, since a busy machine may need long for all of them.
            for count in range(50, 1501, 50):
                eventually(lambda count=count: redis.llen(f"{bakery.queue}:moved") >= count)
            assert bakery.info(delayed).state == "scheduled"
        assert sorted(map(int, tasks.read("moved"))) == list(range(1500))
