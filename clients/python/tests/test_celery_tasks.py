"""An unchanged Celery application under the real worker: what a task and its caller use."""

import itertools
import json
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest
from bakeries import opened, unique
from celery import chain, chord, group
from celery.exceptions import ChordError, NotRegistered, TaskRevokedError, TimeLimitExceeded, WorkerLostError
from conftest import eventually
from kombu.exceptions import ContentDisallowed

from ackline import NewJob


@pytest.fixture(scope="module")
def bakery(port, tmp_path_factory):
    with opened(port, tmp_path_factory.mktemp("celery")) as bakery, bakery.work():
        yield bakery


@pytest.fixture
def tasks(bakery):
    return bakery.tasks


def get(result):
    return result.get(timeout=30)


def test_a_task_is_a_job_with_its_id_its_name_and_readable_arguments(bakery, tasks):
    result = tasks.add.apply_async((1,), {"y": 2}, countdown=3600, key="acme", priority=3)
    job = eventually(lambda: (job := bakery.info(result)) and job.state == "scheduled" and job)
    assert (job.type, job.key, job.priority, job.payload[:2]) == ("bakery.celery.add", "acme", -3, [[1], {"y": 2}])
    bakery.admin.retry(bakery.queue, result.id)
    assert get(result) == bakery.outcome(result).output == 3
    assert tasks.read(f"signals:{result.id}") == ["task_received", "task_prerun", "task_postrun"]


@pytest.mark.parametrize(
    ("options", "value"),
    [
        ({}, [Decimal("1.10"), date(2030, 1, 2), 2**70, "naïve\n"]),
        ({"serializer": "pickle"}, {(1, 2): {b"\xff"}}),
        ({"serializer": "msgpack"}, [b"\xff", 1.5]),
        ({"compression": "gzip"}, {"a": None}),
    ],
)
def test_arguments_arrive_as_their_serializer_has_it(tasks, options, value):
    assert get(tasks.shown.apply_async([value], **options)) == repr(value)


def test_a_serializer_that_is_not_allowed_fails_the_task(bakery, tasks):
    from kombu.serialization import register

    register("other", json.dumps, json.loads, "application/x-other", "utf-8")
    result = tasks.add.apply_async((1, 2), serializer="other")
    with pytest.raises(ContentDisallowed):
        get(result)
    assert bakery.outcome(result).state == "dead"


def test_a_failure_is_not_retried_and_calls_errbacks(bakery, tasks):
    name = unique()
    result = tasks.fail.apply_async(link_error=tasks.note_failure.s(name))
    with pytest.raises(KeyError, match="flour"):
        get(result)
    outcome = bakery.outcome(result)
    assert (outcome.state, outcome.attempts, outcome.error_class) == ("dead", 1, "KeyError")
    assert "in fail" in outcome.error_trace
    assert tasks.read(name) == tasks.read(f"hooks:{result.id}") == ["KeyError"]


def test_retries_with_new_arguments_are_one_job(bakery, tasks):
    result = tasks.count_up.delay(0, 20)
    assert get(result) == [20, 20]
    outcome = bakery.outcome(result)
    assert (outcome.state, outcome.attempts) == ("succeeded", 21)
    assert tasks.read(f"hooks:{result.id}") == ["retry"] * 20 + ["success"]


def test_a_retry_on_another_queue_is_a_job_there(bakery, tasks):
    result = tasks.count_up.apply_async((0, 1), {"queue": f"{bakery.queue}-oven"}, key="acme")
    assert get(result) == [1, 1]
    assert bakery.outcome(result).state == "cancelled"
    assert bakery.admin.job(f"{bakery.queue}-oven", result.id).key == "acme"


def test_tags_hold_through_retries(bakery, tasks):
    same = tasks.count_up.apply_async((0, 2), tags=("order:1", 7))
    moved = tasks.count_up.apply_async((0, 1), {"queue": f"{bakery.queue}-oven"}, tags=["order:2"])
    outcome = bakery.outcome(same)
    assert (outcome.state, outcome.attempts, outcome.tags) == ("succeeded", 3, ["order:1", "7"])
    assert get(moved) == [1, 1]
    eventually(lambda: [job.id for job in bakery.admin.jobs(f"{bakery.queue}-oven", tag="order:2")] == [moved.id])
    with pytest.raises(ValueError, match="comma"):
        tasks.add.apply_async((1, 2), tags=["a,b"])


def test_a_trace_starts_at_the_task(bakery, tasks):
    trace = bakery.outcome(tasks.fail.delay()).error_trace
    assert [line.split()[-1] for line in trace.splitlines() if line.startswith("  File ")] == ["fail"], trace


def test_a_retry_is_sent_even_if_the_task_goes_on(tasks):
    result = tasks.retry_and_go_on.delay()
    eventually(lambda: len(tasks.read(f"tries:{result.id}")) == 2)


@pytest.mark.parametrize(("how", "options"), [("sleep", {"time_limit": 1}), ("crash", {"at_most_once": True})])
def test_a_retry_is_sent_even_if_the_task_goes_on_and_is_killed(tasks, how, options):
    id = tasks.retry_and_hang.apply_async([how], **options).id
    eventually(lambda: tasks.app.backend.get_task_meta(id, cache=False)["result"] == "retried")


def test_a_retry_from_the_dead_list_starts_over_and_updates_the_result(bakery, tasks):
    name = unique()
    result = tasks.until_fixed.delay(name)
    for tries in (3, 6):
        assert (bakery.outcome(result).state, len(tasks.read(f"tries:{name}"))) == ("dead", tries)
        assert bakery.app.AsyncResult(result.id).state == "FAILURE"
        if tries == 6:
            tasks.write(f"fixed:{name}")
        bakery.admin.retry(bakery.queue, result.id)
    assert bakery.outcome(result).state == "succeeded"
    assert bakery.app.backend.get_task_meta(result.id, cache=False)["result"] == "baked"


def test_a_rejected_task_is_delivered_again(tasks):
    assert get(tasks.requeue_once.delay()) == "again"


def test_canvas(tasks):
    add = tasks.add
    assert get(chain(add.s(1, 2), add.s(3), add.s(4)).delay()) == 10
    assert get(group(add.s(n, n) for n in range(30)).delay()) == [2 * n for n in range(30)]
    assert get(chord([add.s(n, 1) for n in range(30)], tasks.total.s() | add.s(1)).delay()) == 466
    assert get(add.chunks(zip(range(5), range(5), strict=True), 2).delay()) == [[0, 2], [4, 6], [8]]
    assert get((tasks.replaced.s() | add.s(100)).delay()) == 115
    with pytest.raises((ChordError, KeyError)):
        get(chord([add.s(1, 1), tasks.fail.s()], tasks.total.s()).delay())


def test_every_task_runs_although_its_id_is_taken(tasks):
    name = unique()
    tasks.wait_for.apply_async([name], task_id=name)
    for value in "abc":
        tasks.note.apply_async([name, value], task_id=name)
    eventually(lambda: len(tasks.read(name)) == 3)
    tasks.write(f"go:{name}")
    for value in "def":
        tasks.note.apply_async([name, value], task_id=name)
    eventually(lambda: sorted(tasks.read(name)) == list("abcdef"))


def test_routing(bakery, tasks):
    assert get(tasks.routed.delay()) == "oven.#"
    topics = f"{bakery.queue}-topics"
    assert get(tasks.add.apply_async((1, 2), exchange=topics, exchange_type="topic", routing_key="oven.hot")) == 3
    with pytest.raises(LookupError, match="no queue is bound"):
        tasks.add.apply_async((1, 2), exchange=topics, exchange_type="topic", routing_key="fridge")


def test_a_lower_number_is_more_urgent(port, tmp_path):
    with opened(port, tmp_path) as bakery:
        results = [bakery.tasks.note.apply_async(("order", each), priority=each) for each in (9, 3, 0, 6)]
        with bakery.work(concurrency=1):
            assert [get(result) for result in results] == [9, 3, 0, 6]
        assert bakery.tasks.read("order") == ["0", "3", "6", "9"]


def test_an_eta_and_an_expiry(bakery, tasks):
    eta = datetime.now(UTC) + timedelta(seconds=0.5)
    result = tasks.add.apply_async((1, 2), eta=eta)
    assert bakery.outcome(result).finished_at >= eta
    late = tasks.add.apply_async((1, 2), countdown=0.3, expires=0.1)
    with pytest.raises(TaskRevokedError, match="expired"):
        get(late)


def test_update_state_and_no_time_limit(bakery, tasks):
    name = unique()
    result = tasks.wait_for.delay(name)
    eventually(lambda: result.state == "PROGRESS")
    assert result.info == {"for": name}
    tasks.write(f"go:{name}")
    assert get(result) == "done"


def test_a_soft_time_limit(tasks):
    assert get(tasks.wait_for.apply_async([unique()], soft_time_limit=0.2)) == "soft"


@pytest.mark.parametrize("stubborn", [False, True])
def test_a_hard_time_limit(bakery, tasks, stubborn):
    name = unique()
    result = tasks.wait_for.apply_async([name, stubborn], time_limit=0.5)
    with pytest.raises(TimeLimitExceeded):
        get(result)
    outcome = bakery.outcome(result)
    assert (outcome.state, outcome.attempts, outcome.error[:9]) == ("dead", 1, "timed out")
    assert len(tasks.read(f"tries:{name}")) == 1


def test_a_task_that_kills_its_process_runs_again_and_fails_the_third_time(bakery, tasks):
    names = [unique(), unique()]
    survivor, lost = (tasks.crash.delay(name, times) for name, times in zip(names, (2, 99), strict=True))
    assert get(survivor) == "survived"
    with pytest.raises(WorkerLostError, match="signal 9"):
        get(lost)
    assert bakery.outcome(lost).state == "dead"
    assert [len(tasks.read(f"tries:{name}")) for name in names] == [3, 3]


def test_a_killed_workers_task_runs_again_unless_it_is_at_most_once(port, tmp_path):
    with opened(port, tmp_path) as bakery:
        tasks = bakery.tasks
        with bakery.work(concurrency=3):
            again, once = tasks.wait_for.delay("a"), tasks.charge.delay("b")
            once_by_call = tasks.wait_for.apply_async(["c"], at_most_once=True)
            eventually(lambda: all(tasks.read(f"tries:{name}") for name in "abc"))
            bakery.process.kill()
            bakery.process.wait()
        tasks.write("go:a")
        with bakery.work():
            assert get(again) == "done"
            for result in (once, once_by_call):
                with pytest.raises(WorkerLostError, match="at_most_once"):
                    get(result)
                assert bakery.outcome(result).state == "dead"
        assert [len(tasks.read(f"tries:{name}")) for name in "abc"] == [2, 1, 1]


def test_at_most_once_goes_before_retry_on_worker_lost(bakery, tasks):
    result = tasks.crash_once.delay(name := unique())
    with pytest.raises(WorkerLostError):
        get(result)
    assert len(tasks.read(f"tries:{name}")) == 1


@pytest.mark.parametrize("task", ["careless", "careless_in_context"])
def test_a_task_that_catches_its_hard_time_limit_has_not_succeeded(tasks, task):
    with pytest.raises(TimeLimitExceeded):
        get(getattr(tasks, task).apply_async([unique()], time_limit=0.3))


def test_a_deploy_gives_no_wrong_result(port, tmp_path):
    with opened(port, tmp_path) as bakery:
        tasks, last = bakery.tasks, bakery.tasks.add.s(5, 5).set(countdown=3600)
        with bakery.work(concurrency=4, flags=["--grace=2s"]):
            careless = tasks.careless.delay("a")
            members = [tasks.count_runs.s("b"), tasks.count_runs.s("c") | tasks.add.s(100), last]
            last_id = last.freeze().id
            result = chord(members, tasks.shown.s()).delay()
            eventually(lambda: all(map(tasks.read, ["tries:a", "lingers:b", "lingers:c"])))
        with bakery.work():
            assert get(careless) == "whole"
            eventually(lambda: not any(any(bakery.admin.jobs(bakery.queue, each)) for each in ("waiting", "running")))
            bakery.admin.retry(bakery.queue, last_id)
            assert get(result) == "[1, 101, 10]"
        assert tasks.read("tries:b") == tasks.read("tries:c") == ["x"]


def test_a_task_that_a_deploy_has_cut_off_is_redelivered(port, tmp_path):
    with opened(port, tmp_path) as bakery:
        tasks = bakery.tasks
        with bakery.work(flags=["--grace=3s"]):
            results = [tasks.outlast_a_deploy.delay("a", False), tasks.outlast_a_deploy.delay("b", True)]
            eventually(lambda: all(map(tasks.read, ["deliveries:a", "deliveries:b"])))
        with bakery.work():
            assert [get(result) for result in results] == [None, None]
        assert tasks.read("deliveries:a") == tasks.read("deliveries:b") == ["False", "True"]


def test_members_of_two_chords_run_although_they_share_their_ids(port, tmp_path):
    with opened(port, tmp_path) as bakery:
        add, ids = bakery.tasks.add, [unique(), unique()]
        members = [[add.s(n, 0).set(task_id=ids[0]), add.s(n, 0).set(task_id=ids[1]) | add.s(10)] for n in (1, 2)]
        results = [chord(each, bakery.tasks.shown.s()).delay() for each in members]
        with bakery.work(concurrency=1):
            assert [get(result) for result in results] == ["[1, 11]", "[2, 12]"]


def test_a_rate_limit_holds_across_workers_and_holds_up_no_other_task(bakery, tasks, tmp_path):
    name, log, process = unique(), bakery.log, bakery.process
    bakery.log = tmp_path / "second.log"
    with bakery.work():
        began = float(tasks.notes.time()[0])
        results = [tasks.limited.delay(name) for _ in range(25)]
        assert get(tasks.add.delay(1, 2)) == 3
        assert [get(result) for result in results] == [None] * 25
    bakery.log, bakery.process = log, process
    # A start can be late, and never early.
    assert all(time >= began + index / 10 for index, time in enumerate(sorted(map(float, tasks.read(name)))))
    assert any(job.history for job in map(bakery.info, results))


def test_an_unknown_task_fails_and_is_kept(bakery):
    result = bakery.app.send_task("bakery.gone")
    with pytest.raises(NotRegistered):
        get(result)
    assert bakery.outcome(result).state == "dead"


def test_any_producer_can_add_a_task(bakery, client):
    job = NewJob(bakery.queue, "bakery.celery.add", {"args": [1], "kwargs": {"y": 2}})
    assert client.enqueue_and_wait(job, timeout=30).output == 3
    outcome = client.enqueue_and_wait(NewJob(bakery.queue, "bakery.celery.add", {"x": 1}), timeout=30)
    assert (outcome.state, "must be" in outcome.error) == ("dead", True)


def test_what_a_task_logs_is_in_its_jobs_log(bakery, tasks):
    bakery.outcome(result := tasks.chatty.delay())
    lines = [(line.level, line.message) for line in bakery.info(result).log]
    assert lines == [("info", "kneading 3 loaves"), ("error", "out of salt")]


def test_the_signals_of_a_worker_and_its_processes(port, tmp_path):
    with opened(port, tmp_path, worker_max_tasks_per_child=2) as bakery:
        with bakery.work(concurrency=1):
            pids = [get(bakery.tasks.pid.delay()) for _ in range(4)]
        assert [len(list(same)) for _, same in itertools.groupby(pids)] == [2, 2]
        seen = bakery.tasks.read("signals:None")
    assert seen[:3] == ["worker_init", "worker_ready", "worker_process_init"]
    assert seen.count("worker_init") == seen.count("worker_shutdown") == 1
    assert seen.count("worker_process_shutdown") >= 2


def test_arguments_that_the_worker_would_refuse_are_refused_at_once(tasks):
    with pytest.raises(ValueError, match="max_payload"):
        tasks.add.delay("x" * (17 << 20), "")
    with pytest.raises(ValueError, match="max_payload"):
        tasks.add.apply_async((1, 2), headers={"large": "x" * (9 << 20)})
    with pytest.raises(ValueError, match="2199"):
        tasks.add.apply_async((1, 2), eta=datetime(9999, 1, 1, tzinfo=UTC))
